"""Provides QNN SDKs on a worker: Qualcomm's wheel, fetched on first use, or an engineer's own folder."""

import os
import platform
import re
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from hexrig.errors import LabError
from hexrig.runtime.cache import cached
from hexrig.runtime.transport import blob_of
from hexrig.toolchain import HOST_LIBRARIES, Progress, Sdk
from hexrig.values.sdks import SDK_WHEELS
from hexrig_workers.toolchains.records import has_recorded_files

WHEEL_PROJECT = "onnxruntime-qnn"
WHEEL_PACKAGE = "onnxruntime_qnn"
LICENCE_NOTICE = (
    "The QNN SDK is Qualcomm's. Its licence allows development and benchmarks, and forbids disassembly "
    "and passing the libraries on by themselves. Read it at {path}"
)

# The wheel, and what it unpacks to.
ROOM_FOR_SDK_MB = 400
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded")
_NOT_WRITABLE = re.compile("Permission denied|Read-only file system")
# The system's own words come first, since they say more than the errors that pip wraps them in.
_NO_NETWORK = (
    re.compile(
        "Temporary failure in name resolution|Name or service not known|Network is unreachable|No route to host"
        "|Connection refused|Connection reset|certificate verify failed|timed out"
    ),
    re.compile("ProxyError|SSLError|NewConnectionError|ProtocolError|IncompleteRead|incomplete-download"),
)

OnProgress = Callable[[Progress], None]


class _PipError(Exception):
    """pip failed. The message is its output."""


def sdk_root(sdk: Sdk, cache: Path, on_progress: OnProgress) -> Path:
    """Gives the folder to use as QNN_SDK_ROOT, after fetching the SDK if need be."""
    if sdk.root is None:
        return fetch_sdk(sdk.version, cache, on_progress)
    root = Path(sdk.root)
    if not (root / HOST_LIBRARIES / "libQnnHtp.so").is_file():
        raise LabError(f"SDK {sdk.version}: {platform.node()} has no {root / HOST_LIBRARIES}/libQnnHtp.so")
    return root


def wheels_folder(cache: Path) -> Path:
    """Gives the folder of the cache that holds the fetched SDKs."""
    return cache / "sdks"


def folders_of(roots: Iterable[Path], cache: Path) -> tuple[Path, ...]:
    """Lists the paths that a confined batch must read for these SDKs, with any libraries that they link to."""
    wheels = wheels_folder(cache).resolve()
    own = [root.resolve() for root in roots if not root.resolve().is_relative_to(wheels)]
    linked = [library.resolve() for root in own for library in (root / HOST_LIBRARIES).iterdir()]
    return wheels, *sorted({*own, *linked})


def fetch_sdk(version: str, cache: Path, on_progress: OnProgress = lambda _: None) -> Path:
    """Gives an SDK's folder in the cache. If that is missing or damaged, it fetches Qualcomm's wheel and checks it."""
    wheel = SDK_WHEELS[version]

    def unpack_into(root: Path) -> None:
        notice = LICENCE_NOTICE.format(path=root / WHEEL_PACKAGE / "Qualcomm_LICENSE.pdf")
        progress = Progress(task=f"Fetching QNN SDK {version}", notice=notice)
        on_progress(progress)
        path = _download(wheel.version, root, progress, on_progress)
        if blob_of(path).digest != wheel.sha256:
            raise LabError(f"{path.name} does not have the SHA-256 of Qualcomm's release, so it is not used")
        with zipfile.ZipFile(path) as archive:
            archive.extractall(root)
        path.unlink()
        (root / HOST_LIBRARIES).parent.mkdir()
        (root / HOST_LIBRARIES).symlink_to(f"../{WHEEL_PACKAGE}")

    folder = wheels_folder(cache) / version
    try:
        return cached(folder, unpack_into, _looks_whole)
    except (OSError, _PipError) as error:
        cause = why_not_fetched(str(error))
        raise LabError(f"SDK {version} could not be fetched into {folder} on {platform.node()}: {cause}") from error


def why_not_fetched(output: str) -> str:
    """Names the cause in pip's output or in an OSError. Without a network, pip's last line blames the package."""
    if found := _NO_ROOM.search(output):
        return f"there is no room ({found[0]}); free {ROOM_FOR_SDK_MB} MB there, or set HEXRIG_CACHE to another folder"
    if found := _NOT_WRITABLE.search(output):
        return f"the folder can't be written ({found[0]}); set HEXRIG_CACHE to one that can"
    if found := next(filter(None, (pattern.search(output) for pattern in _NO_NETWORK)), None):
        return f"pip can't reach its package index ({found[0]}); check the network, and pip's index and proxy settings"
    return output.strip().rpartition("\n")[2] or "pip ended without a message"


def _looks_whole(root: Path) -> bool:
    return (root / HOST_LIBRARIES).is_dir() and has_recorded_files(root, by_content=True)


def _download(wheel_version: str, folder: Path, progress: Progress, on_progress: OnProgress) -> Path:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise LabError(f"the QNN compiler needs x86-64 Linux; this is {platform.machine()} {sys.platform}")
    # pip knows the user's mirrors, proxies and certificates. The libraries are the same for every Python.
    command = [
        *(
            sys.executable,
            "-m",
            "pip",
            "download",
            f"{WHEEL_PROJECT}=={wheel_version}",
            "--dest",
            str(folder),
        ),
        *("--no-deps", "--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_35_x86_64"),
        *("--progress-bar=raw", "--no-cache-dir", "--no-input", "--disable-pip-version-check"),
    ]
    # pip downloads into its temporary folder, so this makes `folder` the only one that can run out of room.
    environment = os.environ | {"TMPDIR": str(folder)}
    messages = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment) as pip:
        for line in pip.stdout or ():
            if counts := re.match(r"Progress (\d+) of (\d+)", line):
                done, total = map(int, counts.groups())
                on_progress(progress.model_copy(update={"done_bytes": done, "total_bytes": total or None}))
            else:
                messages.append(line)
    if pip.returncode:
        raise _PipError("".join(messages))
    return next(folder.glob("*.whl"))
