import sys
from pathlib import Path

import pytest

from hexrig.toolchain import BACKEND, OWN_RUNNER, RUNNER
from hexrig_cli.lab.binaries import check_for_phones, cpu_of
from tests.archives import AARCH64, ANDROID_LIBRARIES, HEXAGON, X86_64, elf, runtime_archive


def written(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return {name: folder / name for name in files}


def test_cpu_of_a_real_binary_is_read():
    assert cpu_of(Path(sys.executable)) == "x86-64"


def test_right_files_pass_without_a_word(tmp_path):
    assert check_for_phones(written(tmp_path, ANDROID_LIBRARIES | {RUNNER: AARCH64, BACKEND: AARCH64}), "") is None


@pytest.mark.parametrize(
    ("runner", "backend", "words"),
    [
        (X86_64, X86_64, f"{RUNNER} is built for x86-64, but a phone needs one for aarch64; {BACKEND} is built for"),
        (AARCH64, elf(40), f"--android-build: {BACKEND} is built for 32-bit Arm"),
        (elf(243), AARCH64, "the ELF machine 243"),
        (AARCH64, b"", f"{BACKEND} is no ELF binary"),
        (AARCH64[:10], AARCH64, f"{RUNNER} is no ELF binary"),
    ],
)
def test_build_for_another_cpu_is_refused(toolchain, tmp_path, runner, backend, words):
    written(tmp_path, {RUNNER: runner, BACKEND: backend})
    status, printed = toolchain("add", "--android-build", ".")
    assert (status, words in printed, list(tmp_path.glob("home/*.db"))) == (2, True, []), printed


@pytest.mark.parametrize(("name", "wrong"), [("libQnnHtpV75Skel.so", AARCH64), ("libQnnHtpV75Stub.so", HEXAGON)])
def test_only_the_skel_is_for_the_dsp(toolchain, tmp_path, name, wrong):
    (tmp_path / "a.aar").write_bytes(runtime_archive(ANDROID_LIBRARIES | {name: wrong}))
    status, printed = toolchain("add", "--android-libraries", "a.aar", "--sdk", "2.51.0")
    assert (status, f"--android-libraries: {name} is built for" in printed) == (2, True), printed


def test_virtual_phones_files_pass_with_a_warning(tmp_path):
    warning = check_for_phones(written(tmp_path, {BACKEND: b"A placeholder.", OWN_RUNNER: X86_64}), "")
    assert f"only a virtual phone can use these files: {OWN_RUNNER} is built for x86-64" in warning
