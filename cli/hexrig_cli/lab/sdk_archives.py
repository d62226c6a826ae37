"""Fetches and unpacks Qualcomm's archives: a full SDK's zip, and `qnn-runtime` with the Android libraries alone."""

import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import httpx

from hexrig.errors import InputError, LabError
from hexrig.runtime.cache import cached
from hexrig.runtime.settings import load_settings
from hexrig.runtime.transport import blob_of
from hexrig.toolchain import HOST_LIBRARIES
from hexrig_cli.lab.toolchain_files import SDK_ANDROID_FILES
from hexrig_cli.output.terminal import say

SILENCE_TIMEOUT_S = 60
SDK_MARK = f"{HOST_LIBRARIES}/libQnnHtp.so"
RUNTIME_LIBRARIES = "jni/arm64-v8a"


def sdk_folder(source: str, unpack_to: Path | None = None) -> Path:
    """Gives the folder that `--sdk-root` means. A zip is unpacked once, below `unpack_to` or else in the cache."""
    if not _is_address(source) and not Path(source).expanduser().is_file():
        return Path(source).expanduser()
    parent = (unpack_to or load_settings().cache / "full-sdks").expanduser().absolute()
    with _opened(source, "--sdk-root", parent) as (path, archive):
        marks = [name for name in archive.namelist() if f"/{name}".endswith(f"/{SDK_MARK}")]
        if len(marks) != 1:
            raise InputError(f"a full QNN SDK has one {SDK_MARK}, and {_name(source)} has {len(marks)}", "--sdk-root")
        if strays := [name for name in archive.namelist() if name.startswith("/") or ".." in name.split("/")]:
            raise InputError(f"{_name(source)} has {strays[0]}, which lies outside it", "--sdk-root")
        entry = cached(parent / blob_of(path).digest[:16], lambda entry: _unpack(archive, entry))
        return entry / marks[0].removesuffix(SDK_MARK)


def runtime_libraries(source: str, folder: Path) -> dict[str, Path]:
    """Unpacks the libraries that phones need from a `qnn-runtime` archive into a folder, and gives them by name."""
    with _opened(source, "--android-libraries", folder) as (_, archive):
        members = {name: f"{RUNTIME_LIBRARIES}/{name}" for name in SDK_ANDROID_FILES}
        if members["libQnnHtp.so"] not in (present := set(archive.namelist())):
            lacks = f"it lacks {members['libQnnHtp.so']}"
            raise InputError(f"{_name(source)} is no qnn-runtime archive: {lacks}", "--android-libraries")
        return {name: Path(archive.extract(member, folder)) for name, member in members.items() if member in present}


def _name(source: str) -> str:
    """Gives an archive's file name. The rest of an address may hold a secret."""
    return PurePosixPath(urlsplit(source).path if _is_address(source) else source).name or "the archive"


def _is_address(source: str) -> bool:
    return source.startswith(("http://", "https://"))


@contextmanager
def _opened(source: str, option: str, scratch: Path) -> Iterator[tuple[Path, zipfile.ZipFile]]:
    """Opens an archive, after downloading it into `scratch` if it is an address. An SDK may not fit into /tmp."""
    if not _is_address(source) and not Path(source).expanduser().is_file():
        raise InputError(f"there is no file {source}", option)
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=scratch) as folder:
            path = _download(source, Path(folder, "archive"), option) if _is_address(source) else Path(source)
            with zipfile.ZipFile(path := path.expanduser()) as archive:
                yield path, archive
    # zipfile raises RuntimeError for a password, and for a compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{_name(source)} is no readable zip archive: {error}", option) from error
    except OSError as error:
        raise LabError(f"{_name(source)} could not be unpacked in {scratch}: {error}") from error


def _download(address: str, path: Path, option: str) -> Path:
    try:
        with httpx.stream("GET", address, follow_redirects=True, timeout=SILENCE_TIMEOUT_S) as response:
            answer = f"the server answered {response.status_code} for {_name(address)}"
            if not response.is_success:
                raise InputError(answer, option) if response.is_client_error else LabError(answer)
            say(f"Downloading {_name(address)}", stderr=True)
            with path.open("wb") as file:
                file.writelines(response.iter_bytes())
    except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
        raise InputError(f"it is no valid address: {error}", option) from error
    except httpx.HTTPError as error:
        raise LabError(f"{_name(address)} could not be downloaded: {error}") from error
    return path


def _unpack(archive: zipfile.ZipFile, root: Path) -> None:
    """Unpacks an archive with its links and its programs' modes, both of which zipfile drops."""
    if (size := sum(member.file_size for member in archive.infolist())) > shutil.disk_usage(root).free:
        raise LabError(f"the SDK takes {size // 10**6} MB, which {root.parent} does not have free")
    links = {}
    for member in archive.infolist():
        path, mode = Path(archive.extract(member, root)), member.external_attr >> 16
        if stat.S_ISLNK(mode):
            links[path] = path.read_text(errors="replace")
        elif mode & stat.S_IXUSR:
            path.chmod(0o755)
    # Links are made last, so that nothing is written through one.
    for path, target in links.items():
        path.unlink()
        path.symlink_to(target)
    for path in links:
        if not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
            raise InputError(f"the archive's link {path.relative_to(root)} leads outside it", "--sdk-root")
