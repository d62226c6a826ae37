"""Qualcomm's archives, from a web server to a proven toolchain."""

import hashlib
import zipfile

import pytest

from hexrig.toolchain import BACKEND, HOST_LIBRARIES, OWN_RUNNER, sdk_android_files
from tests.adb_lab.fixtures import SDK_VERSION
from tests.archives import AARCH64, ANDROID_LIBRARIES, runtime_archive
from tests.end_to_end.fixtures import running_lab
from tests.servers.files import serving

pytestmark = pytest.mark.real

TOP = f"qairt/{SDK_VERSION}.260101"


def write_full_sdk(path, wheel_sdk):
    """Its compiler and emulator are the wheel's."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{TOP}/sdk.yaml", f"version: {SDK_VERSION}\n")
        for folder, place in {
            HOST_LIBRARIES: HOST_LIBRARIES,
            "onnxruntime_qnn.libs": "lib/onnxruntime_qnn.libs",
        }.items():
            for library in (wheel_sdk / folder).glob("*.so*"):
                archive.write(library, f"{TOP}/{place}/{library.name}")
        for name, place in sdk_android_files(75).items():
            archive.writestr(f"{TOP}/{place}", ANDROID_LIBRARIES[name] + b"of the full SDK")


def test_runtime_archive_joins_a_fetched_sdk_and_a_full_sdks_zip_replaces_it(tmp_path, wheel_sdk):
    write_full_sdk(tmp_path / "sdk.zip", wheel_sdk)
    (tmp_path / f"qnn-runtime-{SDK_VERSION}.aar").write_bytes(runtime_archive())
    for name in (OWN_RUNNER, BACKEND):
        (tmp_path / name).write_bytes(AARCH64)

    def add(*arguments, ending=b""):
        done = lab.hexrig("toolchain", "add", *arguments)
        assert (done.returncode, "virtual" in done.stderr) == (0, False), done.stdout + done.stderr
        (sdk,) = (each for each in lab.client.inventory().sdks if each.android_files)
        digests = {name: hashlib.sha256(content + ending).hexdigest() for name, content in ANDROID_LIBRARIES.items()}
        assert (sdk.version, {name: blob.digest for name, blob in sdk.android_files.items()}) == (SDK_VERSION, digests)
        return sdk.root

    with serving(tmp_path) as address, running_lab(tmp_path / "lab") as lab:
        assert (
            add("--android-libraries", f"{address}/qnn-runtime-{SDK_VERSION}.aar", "--android-build", tmp_path) is None
        )
        assert lab.client.inventory().builds[0].runner == OWN_RUNNER
        root = add("--sdk-root", f"{address}/sdk.zip", "--unpack-to", tmp_path / "sdks", ending=b"of the full SDK")
        assert (root.startswith(str(tmp_path / "sdks")), root.endswith(TOP)) == (True, True)
