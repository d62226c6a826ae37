import bz2
import gzip
import io
import lzma
import random
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hexrig.errors import InputError
from hexrig.inputs import log_file
from hexrig.inputs.log_file import read_logs

TEXT = "<E> Graph forward failed in execution with err 1100 (größer)\n" * 3
LOG = TEXT.encode()
NOISE = random.Random(0).randbytes(5000)


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("run.log")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


PACKINGS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda data: zipped({"logs/": b"", "logs/run.log": data, "__MACOSX/logs/._run.log": b"Mac OS X"}),
    "tar": tarred,
    "tar.gz": lambda data: gzip.compress(tarred(data)),
    "gzip in zip": lambda data: zipped({"run.log.gz": gzip.compress(data)}),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_packed_log_is_the_same_as_unpacked(packing, encoding):
    assert [log.text for log in read_logs(PACKINGS[packing](TEXT.encode(encoding)), "log")] == [TEXT]


def test_archive_gives_each_log_by_name_and_passes_over_other_files():
    archive = zipped({"a.txt": LOG, "screen.png": NOISE, "empty": b"", "more.zip": zipped({"b.txt": b"fine"})})
    assert read_logs(archive, "log") == [("a.txt", TEXT), ("more.zip/b.txt", "fine")]


@pytest.mark.parametrize(
    "data", [b"", b" \r\n\n", "".encode("utf-16"), b"\xef\xbb\xbf", gzip.compress(b"", mtime=0), zipped({})]
)
def test_empty_file_is_refused(data):
    with pytest.raises(InputError, match="log is empty"):
        read_logs(data, "run.log")


NOT_TEXT = {
    "noise": NOISE,
    "zeros": bytes(4096),
    "zipped noise": zipped({"weights": NOISE}),
    "executable": Path(sys.executable).read_bytes()[:100_000],
    "tensor": np.random.default_rng(0).standard_normal(1000).astype("float32").tobytes(),
    "integers": np.arange(1000).tobytes(),
    "program": b"\x20\0\0\0ET12" + b"forward aten::add.out" + bytes(500),
    "pdf": b"%PDF-1.4\n1 0 obj <</Type /Catalog>> endobj",
}


@pytest.mark.parametrize("name", NOT_TEXT)
def test_file_that_is_not_text_is_refused(name):
    with pytest.raises(InputError, match="holds no text"):
        read_logs(NOT_TEXT[name], "log")


@pytest.mark.parametrize(
    "data", [TEXT.encode("cp1252"), bytes(50_000) + LOG, LOG + NOISE[:40] + LOG, b"\x1b[31m" + LOG, b"BZh: " + LOG]
)
def test_log_with_stray_bytes_is_still_read(data):
    assert "err 1100" in read_logs(data, "log")[0].text


@pytest.mark.parametrize("packing", ["gzip", "bzip2", "xz", "zip", "tar.gz"])
def test_archive_that_is_cut_short_is_refused(packing):
    with pytest.raises(InputError, match="can't be unpacked"):
        read_logs(PACKINGS[packing](LOG)[:-12], "log")


@pytest.mark.parametrize("packing", PACKINGS)
def test_archive_over_the_limit_is_refused(packing, monkeypatch):
    monkeypatch.setattr(log_file, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="more than 1 MB"):
        read_logs(PACKINGS[packing](LOG * 10_000), "log")
