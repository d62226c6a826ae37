"""Debian's adb, adbd, mksh and toybox: unpacked, never installed, as adbd's package opens a root shell."""

import os
import shutil
import subprocess
from pathlib import Path

from hexrig.record import digest_of
from hexrig.runtime.cache import cached

RELEASE = "bookworm"
BACKPORTS = f"{RELEASE}-backports"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
PACKAGES = (
    "adb",
    "adbd",
    "android-libbase",
    "android-libboringssl",
    "android-libcutils",
    "android-liblog",
    "android-libziparchive",
    "libbrotli1",
    "libprotobuf32",
    "libusb-1.0-0",
    "mksh",
    "toybox",
)

ADB = "usr/lib/android-sdk/platform-tools/adb"
ADBD = "usr/lib/android-sdk/platform-tools/adbd"
MKSH = "bin/mksh"
TOYBOX = "bin/toybox"


def fetch_packages(cache: Path) -> Path:
    """The folder that the packages are unpacked in."""
    return cached(cache / "adb-lab" / digest_of([RELEASE, PACKAGES])[:12], _unpack_into)


def library_path(packages: Path) -> str:
    libraries = packages / "usr/lib/x86_64-linux-gnu"
    return f"{libraries}:{libraries / 'android'}"


def _unpack_into(root: Path) -> None:
    apt = root / "apt"
    for folder in ("lists/partial", "cache", "debs", "sources.d"):
        (apt / folder).mkdir(parents=True)
    mirror = _mirror()
    sources = (f"deb [signed-by={KEYRING}] {mirror} {suite} main\n" for suite in (RELEASE, BACKPORTS))
    (apt / "sources.list").write_text("".join(sources))
    (apt / "status").touch()
    # The machine's proxy settings still apply. Its sources, its state and its hooks do not.
    (apt / "apt.conf").write_text(f"""
        Dir::Etc::SourceList "{apt}/sources.list";
        Dir::Etc::SourceParts "{apt}/sources.d";
        Dir::State::Lists "{apt}/lists";
        Dir::State::status "{apt}/status";
        Dir::Cache "{apt}/cache";
        Acquire::Languages "none";
        #clear APT::Update::Pre-Invoke;
        #clear APT::Update::Post-Invoke;
        #clear APT::Update::Post-Invoke-Success;
    """)
    apt_get = ("apt-get", "--config-file", apt / "apt.conf")
    _run(*apt_get, "--error-on=any", "update")
    _run(*apt_get, "--target-release", BACKPORTS, "download", *PACKAGES, cwd=apt / "debs")
    for package in (apt / "debs").glob("*.deb"):
        _run("dpkg-deb", "-x", package, root)
    shutil.rmtree(apt)


def _mirror() -> str:
    targets = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
    mirrors = [line.split()[1] for line in targets.splitlines() if line.startswith(f"{RELEASE} ")]
    if not mirrors:
        raise RuntimeError(f"the adb lab needs Debian {RELEASE} among this machine's apt sources")
    return mirrors[0]


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})
    if result.returncode != 0:
        raise RuntimeError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout
