"""The distribution's adb, adbd, mksh and toybox: unpacked, never installed, as adbd's package opens a root shell."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from hexrig.record import digest_of
from hexrig.runtime.cache import cached

PACKAGES = ("adb", "adbd", "mksh", "toybox")
# Debian 12's own release has no adbd.
BACKPORTS_BY_RELEASE = {"bookworm": "bookworm-backports"}
COMPONENTS_BY_DISTRIBUTION = {"debian": "main", "ubuntu": "main universe"}

ADB = "usr/lib/android-sdk/platform-tools/adb"
ADBD = "usr/lib/android-sdk/platform-tools/adbd"
MKSH = "bin/mksh"
TOYBOX = "bin/toybox"


def fetch_packages(cache: Path) -> Path:
    """Gives the folder that the packages are unpacked in, with those of their libraries that the machine lacks."""
    return cached(cache / "adb-lab" / digest_of([_distribution_and_release(), PACKAGES])[:12], _unpack_into)


def library_path(packages: Path) -> str:
    libraries = packages / "usr/lib/x86_64-linux-gnu"
    return f"{libraries}:{libraries / 'android'}"


def _distribution_and_release() -> tuple[str, str]:
    """Names this machine's distribution and release, or those of the Ubuntu that it is derived from."""
    system = platform.freedesktop_os_release()
    if release := system.get("UBUNTU_CODENAME"):
        return "ubuntu", release
    if system["ID"] != "debian":
        raise RuntimeError(f"the adb lab takes adbd from Debian or Ubuntu, and this is {system['PRETTY_NAME']}")
    return "debian", system["VERSION_CODENAME"]


def _unpack_into(root: Path) -> None:
    distribution, release = _distribution_and_release()
    backports = BACKPORTS_BY_RELEASE.get(release)
    apt = root / "apt"
    for folder in ("lists/partial", "cache", "debs", "sources.d"):
        (apt / folder).mkdir(parents=True)
    source = f"deb [signed-by=/usr/share/keyrings/{distribution}-archive-keyring.gpg] {_mirror(release)}"
    components = COMPONENTS_BY_DISTRIBUTION[distribution]
    sources = (f"{source} {suite} {components}\n" for suite in (release, backports) if suite)
    (apt / "sources.list").write_text("".join(sources))
    # The machine's proxy settings and installed packages still count. Its sources, its lists and its hooks do not.
    (apt / "apt.conf").write_text(f"""
        Dir::Etc::SourceList "{apt}/sources.list";
        Dir::Etc::SourceParts "{apt}/sources.d";
        Dir::State::Lists "{apt}/lists";
        Dir::Cache "{apt}/cache";
        Dir::Cache::pkgcache "pkgcache.bin";
        Acquire::Languages "none";
        #clear APT::Update::Pre-Invoke;
        #clear APT::Update::Post-Invoke;
        #clear APT::Update::Post-Invoke-Success;
    """)
    apt_get: tuple[str | Path, ...] = ("apt-get", "--config-file", apt / "apt.conf")
    _run(*apt_get, "--error-on=any", "update")
    apt_get += ("--target-release", backports) if backports else ()
    # Libraries have other names in each release, so apt says which are missing.
    plan = _run(*apt_get, "--simulate", "--no-install-recommends", "install", *PACKAGES)
    libraries = re.findall(r"^Inst ((?:android-)?lib\S+)", plan, re.MULTILINE)
    _run(*apt_get, "download", *PACKAGES, *libraries, cwd=apt / "debs")
    for package in (apt / "debs").glob("*.deb"):
        _run("dpkg-deb", "-x", package, root)
    shutil.rmtree(apt)
    # Later releases have moved /bin into /usr.
    (root / "bin").mkdir(exist_ok=True)
    for moved in (name for name in (MKSH, TOYBOX) if not (root / name).exists()):
        (root / moved).symlink_to(f"../usr/{moved}")


def _mirror(release: str) -> str:
    """Finds the distribution's own archive among the machine's sources. Unlike a vendor's, it has updates."""
    targets = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
    sources = [line.split() for line in targets.splitlines()]
    mirrors = [mirror for wanted in (f"{release}-updates", release) for suite, mirror in sources if suite == wanted]
    if not mirrors:
        raise RuntimeError(f"the adb lab needs the release {release} among this machine's apt sources")
    return mirrors[0]


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})
    if result.returncode != 0:
        raise RuntimeError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout
