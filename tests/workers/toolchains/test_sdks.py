import errno
import os
import shutil

import pytest

from hexrig.errors import LabError
from hexrig.runtime.cache import FILE_LIST
from hexrig.runtime.transport import blob_of
from hexrig.toolchain import Sdk
from hexrig.values.sdks import SDK_WHEELS
from hexrig_workers.processes.warm_environment import build_environment
from hexrig_workers.toolchains.sdks import fetch_sdk, sdk_root, why_not_fetched
from tests.damage import remove, zero_some_bytes
from tests.servers.programs import CACHE


@pytest.mark.real
def test_first_fetch_shows_progress_and_the_licence_and_the_second_nothing(tmp_path):
    first, second = [], []
    root = fetch_sdk("2.51.0", tmp_path, first.append)
    assert fetch_sdk("2.51.0", tmp_path, second.append) == root
    assert (root / "lib/x86_64-linux-clang/libQnnHtp.so").is_file()
    assert (first[-1].done_bytes, second) == (first[-1].total_bytes, [])
    assert first[-1].total_bytes > 50_000_000
    assert first[0].notice.endswith(str(next(root.glob("*/Qualcomm_LICENSE.pdf"))))


@pytest.mark.real
@pytest.mark.parametrize("damage", [None, zero_some_bytes, remove])
def test_sdk_that_release_0_1_0_cached_is_fetched_again_only_if_it_is_damaged(tmp_path, damage):
    root = shutil.copytree(fetch_sdk("2.51.0", CACHE), tmp_path / "sdks/2.51.0", symlinks=True)
    (root / FILE_LIST).unlink()
    library = root / "lib/x86_64-linux-clang/libQnnHtp.so"
    whole, progress = blob_of(library), []
    if damage:
        damage(library)
    fetch_sdk("2.51.0", tmp_path, progress.append)
    assert (blob_of(library), bool(progress)) == (whole, bool(damage))


@pytest.mark.real
def test_wheel_with_another_hash_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setitem(SDK_WHEELS, "2.51.0", SDK_WHEELS["2.51.0"]._replace(sha256="0" * 64))
    with pytest.raises(LabError, match="SHA-256"):
        fetch_sdk("2.51.0", tmp_path)
    assert not (tmp_path / "sdks" / "2.51.0").exists()


def test_folder_that_this_worker_lacks_is_the_labs_fault(tmp_path):
    with pytest.raises(LabError, match=r"libQnnHtp\.so"):
        sdk_root(Sdk(version="2.37.0", root=str(tmp_path)), tmp_path, print)


def test_builds_processes_get_no_secret_and_never_the_users_own_sdk():
    own = {"HEXRIG_TOKEN": "secret", "HF_TOKEN": "secret", "AWS_SECRET_ACCESS_KEY": "secret", "HF_HUB_OFFLINE": "1"}
    environment = build_environment(own | {"QNN_SDK_ROOT": "/mine", "LD_LIBRARY_PATH": "/mine/lib"})
    assert "secret" not in environment.values()
    assert (environment["HF_HUB_OFFLINE"], environment["QNN_SDK_ROOT"]) == ("1", "qnn-sdk")
    assert environment["LD_LIBRARY_PATH"] == "qnn-sdk/lib/x86_64-linux-clang:/mine/lib"


def test_cause_of_a_failed_download_is_found_above_pips_last_line():
    retry = "WARNING: Retrying after NewConnectionError(': [Errno -3] Temporary failure in name resolution')\n"
    last = "ERROR: No matching distribution found for onnxruntime-qnn==2.7.0"
    assert "can't reach its package index (Temporary failure in name resolution)" in why_not_fetched(retry + last)
    assert why_not_fetched(f"Looking in indexes\n{last}\n") == last


def test_full_disk_is_named_with_the_sdks_folder(tmp_path, monkeypatch):
    def fill_disk(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("hexrig_workers.toolchains.sdks._download", fill_disk)
    with pytest.raises(LabError, match=f"into {tmp_path}/sdks/2.51.0 on .*: there is no room .* set HEXRIG_CACHE"):
        fetch_sdk("2.51.0", tmp_path)
