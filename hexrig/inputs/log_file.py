"""Reads a log that a user brings: plain, compressed, or an archive of several, as CI systems and phones give them."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from hexrig.errors import InputError
from hexrig.judging.diagnosis import decode_log

MAX_UNPACKED_BYTES = 512 * 2**20
MAX_FILES = 10_000
MAX_NESTING = 4
# A damaged log has a few such characters, and one in a legacy encoding some more. Compressed data is half of them.
MAX_UNREADABLE_SHARE = 0.3
_UNREADABLE = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_STREAMS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    **{b"BZh%d" % level: bz2.BZ2File for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.LZMAFile,
}
# These may be mostly text or zeros, so that counting characters would let them through.
_OTHER_FORMATS = re.compile(
    rb"\x7fELF|%PDF-|\x93NUMPY|SQLite format 3|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|....ET\d\d", re.DOTALL
)
_TAR_MARK = slice(257, 262)
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


class LogFile(NamedTuple):
    """One log's text, with its name inside its archive, or None if it is the file itself."""

    member: str | None
    text: str


def read_logs(data: bytes, name: str) -> list[LogFile]:
    """Gives the logs in a file. Raises InputError if it has no text, or is a damaged or oversized archive.

    The format is told from the content, since standard input has no name. An archive's other files are passed over.
    """
    try:
        files = list(_Unpacker(name).files_in(data, None, depth=0))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{name} can't be unpacked: {error}") from error
    if logs := [LogFile(member, text) for member, content in files if (text := _text_of(content))]:
        return logs
    if any(decode_log(content).strip().strip("\ufeff") for _, content in files):
        raise InputError(f"{name} holds no text, so it is no log. Archives may be gzip, bzip2, xz, zip or tar")
    raise InputError(f"{name} is empty. Was stderr saved too?")


def _text_of(content: bytes) -> str | None:
    text = decode_log(content)
    # A crash, or a log that was rotated in place, leaves runs of zeros in a real log.
    shown = text.replace("\0", "").replace("\ufeff", "").strip()
    if not shown or _OTHER_FORMATS.match(content):
        return None
    return text if _UNREADABLE.subn("", shown)[1] <= MAX_UNREADABLE_SHARE * len(shown) else None


class _Unpacker:
    def __init__(self, name: str) -> None:
        self._name = name
        self._left_bytes = MAX_UNPACKED_BYTES
        self._left_files = MAX_FILES

    def files_in(self, data: bytes, member: str | None, depth: int) -> Iterator[tuple[str | None, bytes]]:
        if depth > MAX_NESTING:
            raise InputError(f"{self._name} is packed more than {MAX_NESTING} times over; unpack it first")
        if stream := next((each for mark, each in _STREAMS.items() if data.startswith(mark)), None):
            yield from self.files_in(self._read(stream(io.BytesIO(data))), member, depth + 1)
        elif data.startswith((b"PK\3\4", b"PK\5\6")) or data[_TAR_MARK] == b"ustar":
            for inner, file in _members(data):
                yield from self.files_in(self._read(file), f"{member}/{inner}" if member else inner, depth + 1)
        else:
            yield member, data

    def _read(self, file: IO[bytes] | io.BufferedIOBase) -> bytes:
        with file:
            data = file.read(self._left_bytes + 1)
        self._left_bytes -= len(data)
        self._left_files -= 1
        if self._left_bytes < 0 or self._left_files < 0:
            limit = f"{MAX_UNPACKED_BYTES // 2**20} MB or {MAX_FILES:,} files"
            raise InputError(f"{self._name} unpacks to more than {limit}; unpack it, and give the part that matters")
        return data


def _members(data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    if data[_TAR_MARK] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
            yield from ((each.name, file) for each in tar if each.isfile() and (file := tar.extractfile(each)))
    else:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # macOS adds a file of attributes for each file.
            wanted = (each for each in archive.infolist() if not (each.is_dir() or "__MACOSX/" in each.filename))
            yield from ((each.filename, archive.open(each)) for each in wanted)
