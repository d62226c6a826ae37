import os
import zipfile

import pytest

from hexrig.errors import InputError
from hexrig.values.sdks import SDK_WHEELS
from hexrig_cli.lab.sdk_archives import SDK_MARK, runtime_libraries, sdk_folder
from hexrig_cli.lab.toolchain_files import sdk_for_runtime
from tests.archives import AARCH64, ANDROID_LIBRARIES, X86_64, add_link, runtime_archive, zipped
from tests.servers.files import serving

TOP = "qairt/2.37.0.250724"
SDK = {f"{TOP}/{SDK_MARK}": X86_64, f"{TOP}/sdk.yaml": "version: 2.37.0\n"}


def test_zip_is_unpacked_once_with_its_modes_and_links_whether_it_is_a_path_or_an_address(tmp_path):
    (tmp_path / "sdk.zip").write_bytes(zipped(SDK))
    with zipfile.ZipFile(tmp_path / "sdk.zip", "a") as archive:
        archive.write("/bin/true", f"{TOP}/bin/tool")
        add_link(archive, f"{TOP}/bin/link", "../sdk.yaml")
    root = sdk_folder(str(tmp_path / "sdk.zip"), tmp_path / "sdks")
    assert (os.access(root / "bin/tool", os.X_OK), (root / "bin/link").read_text()) == (True, "version: 2.37.0\n")
    (root / "mark").touch()
    with serving(tmp_path) as address:
        assert (sdk_folder(f"{address}/moved/sdk.zip", tmp_path / "sdks") / "mark").exists()
    assert len([each for each in (tmp_path / "sdks").iterdir() if each.is_dir()]) == 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"<html>Sign in</html>", "sdk.zip is no readable zip archive"),
        (zipped(SDK).replace(b"version: 2", b"version: 3"), "Bad CRC-32"),
        (runtime_archive(), f"a full QNN SDK has one {SDK_MARK}, and sdk.zip has 0"),
        (zipped(SDK | {f"other/{SDK_MARK}": ""}), "sdk.zip has 2"),
        (zipped(SDK | {"../stray": ""}), "../stray, which lies outside it"),
        (zipped(SDK | {f"{TOP}/{SDK_MARK}": AARCH64}), "is built for aarch64, but workers need x86-64"),
        (zipped(SDK | {f"{TOP}/lib/aarch64-android/libQnnHtp.so": X86_64}), "but a phone needs one for aarch64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_zip_is_refused(toolchain, tmp_path, content, words):
    (tmp_path / "sdk.zip").write_bytes(content)
    status, printed = toolchain("add", "--sdk-root", "sdk.zip")
    assert (status, words in printed) == (2, True), printed


def test_link_that_leads_outside_is_refused_and_nothing_stays(tmp_path):
    (tmp_path / "sdk.zip").write_bytes(zipped(SDK))
    with zipfile.ZipFile(tmp_path / "sdk.zip", "a") as archive:
        add_link(archive, "link", "../../sdk.zip")
    with pytest.raises(InputError, match="link leads outside it"):
        sdk_folder(str(tmp_path / "sdk.zip"), tmp_path / "sdks")
    assert not any(each.is_dir() for each in (tmp_path / "sdks").iterdir())


@pytest.mark.parametrize(
    ("path", "expected", "words"),
    [("sdk.zip", 2, "answered 404 for sdk.zip"), ("cut/sdk.zip", 3, "sdk.zip could not be downloaded")],
)
def test_failed_download_says_whose_fault_it_is_and_shows_no_secret(toolchain, tmp_path, path, expected, words):
    with serving(tmp_path) as address:
        status, printed = toolchain("add", "--sdk-root", f"{address}/{path}?key=secret")
    assert (status, words in printed, "secret" in printed) == (expected, True, False), printed


def test_runtime_archive_gives_only_the_libraries_that_phones_need(tmp_path):
    (tmp_path / "a.aar").write_bytes(runtime_archive(ANDROID_LIBRARIES | {"libQnnGpu.so": AARCH64}))
    libraries = runtime_libraries(str(tmp_path / "a.aar"), tmp_path / "out")
    assert {name: path.read_bytes() for name, path in libraries.items()} == ANDROID_LIBRARIES


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--android-libraries missing.aar", "there is no file missing.aar"),
        ("--android-libraries sdk.zip", "is no qnn-runtime archive"),
        ("--android-libraries sdk.zip --sdk-root sdk.zip", "not both"),
    ],
)
def test_bad_runtime_archive_is_refused(toolchain, tmp_path, arguments, words):
    (tmp_path / "sdk.zip").write_bytes(zipped(SDK))
    status, printed = toolchain("add", *arguments.split())
    assert (status, words in printed) == (2, True), printed


@pytest.mark.parametrize(
    ("archive", "given", "version", "warns"),
    [
        ("qnn-runtime-2.51.0.aar", None, "2.51.0", False),
        ("qnn-runtime-2.47.0/qnn-runtime-2.51.0.aar", "2.51", "2.51.0", False),
        ("qnn-runtime-2.49.0.aar", None, "2.49.40", True),
        ("libraries.aar", "2.47", "2.47.0", True),
    ],
)
def test_runtime_archive_goes_with_the_sdk_of_its_series(archive, given, version, warns):
    found, warning = sdk_for_runtime(archive, given, SDK_WHEELS)
    assert (found, warning is not None) == (version, warns)


@pytest.mark.parametrize(
    ("archive", "given", "words"),
    [
        ("qnn-runtime-2.47.0.aar", "2.51.0", "do not go with SDK 2.51.0"),
        ("qnn-runtime-2.30.0.aar", None, "unknown SDK '2.30'"),
        ("libraries.aar", None, "name its SDK with --sdk"),
    ],
)
def test_runtime_archive_of_another_series_is_refused(archive, given, words):
    with pytest.raises(InputError, match=words):
        sdk_for_runtime(archive, given, SDK_WHEELS)
