"""The QNN SDKs that can be fetched, and what is known to work with them."""

import re
from collections.abc import Iterable
from importlib import metadata
from typing import NamedTuple

from hexrig.errors import InputError, unknown_value


class SdkWheel(NamedTuple):
    """A release of Qualcomm's `onnxruntime-qnn`, which carries the SDK's x86-64 compiler and emulator."""

    version: str
    sha256: str
    works_with: str
    """The ExecuTorch release that has been run with it. Only advice: every pair still proves itself."""


SDK_WHEELS = {
    "2.47.0": SdkWheel("2.3.0", "087bb672ca0cabd3c7fed07084478fe78658cfa09fae1cb013099d7b2289dc72", "1.6.0"),
    "2.48.40": SdkWheel("2.4.0", "4c0061ac12d0936f98fe252a24099e6db6fffa62c14fa9c725e001a4147471ee", "1.6.0"),
    "2.49.40": SdkWheel("2.5.0", "6a6a8db1e36584b4ac2e5ba356f4943b1916303b7f1fd44e27f4ca056f145dfe", "1.4.1"),
    "2.50.40": SdkWheel("2.6.0", "33d8f910031b22b08792d706121caee5b4094b3262c0b31e1c2dab8124268897", "1.6.0"),
    "2.51.0": SdkWheel("2.7.0", "c56c01562b8534fe8980cfea4601408d950c065f8251fb862ce82101c52c9849", "1.6.0"),
}
# It takes the QNN provider of each of these wheels. A newer one refuses that of SDK 2.47.0.
ONNX_RUNTIME_VERSION = "1.26.0"
DEFAULT_EXECUTORCH = "1.6.0"
RELEASE = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")

# An SDK's folder has the day, and its logs go on with the time and a number.
_WITH_BUILD_DATE = re.compile(rf"({RELEASE.pattern})\.[0-9]{{6,}}(_[0-9]+)?")


def version_order(version: str) -> tuple[int, ...]:
    """Gives a key that sorts versions by their numbers, so that 2.9 comes before 2.10."""
    return tuple(int(part) for part in re.findall(r"[0-9]+", version))


def version_as_text(value: object) -> object:
    """Refuses a version that was written as a number, since 2.50 has by then become 2.5."""
    if isinstance(value, float):
        raise InputError(f"write the version as text, in quotes: the number {value} could be {value}0")
    return value


def bare_version(text: str) -> str:
    """Gives a typed version without a `v` before it or an SDK's build date after it: v2.51.0.260101 is 2.51.0."""
    version = re.sub(r"^v(?=[0-9])", "", text.strip().lower())
    return dated[1] if (dated := _WITH_BUILD_DATE.fullmatch(version)) else version


def resolve_sdk(text: str, known: Iterable[str]) -> str:
    """Finds the known version that `text` means: itself, `latest`, or an unambiguous start such as `2.51`."""
    versions = sorted(set(known), key=version_order)
    wanted = bare_version(text)
    if wanted == "latest":
        return versions[-1]
    matches = [version for version in versions if f"{version}.".startswith(f"{wanted}.")]
    if len(matches) > 1:
        raise InputError(f"SDK {text!r} could be any of {', '.join(matches)}")
    if not matches:
        advice = "`hexrig toolchain add --sdk-root DIR` adds your own"
        raise InputError(f"{unknown_value('SDK', text, versions)}; {advice}")
    return matches[0]


def installed_release() -> str | None:
    """Gives the ExecuTorch release in this interpreter, if it came from an index and is no checkout or own wheel."""
    try:
        installed = metadata.distribution("executorch")
    except metadata.PackageNotFoundError:
        return None
    version = installed.version.partition("+")[0]
    return version if RELEASE.fullmatch(version) and not installed.read_text("direct_url.json") else None


def default_build_name() -> str:
    """Gives the installed ExecuTorch release, or else the one that hexrig is tested with."""
    return installed_release() or DEFAULT_EXECUTORCH
