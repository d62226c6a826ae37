"""An engineer's own ExecuTorch, and releases that are installed on first use."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.real

SITE_PACKAGES = Path(sysconfig.get_path("purelib"))


def own_environment(folder):
    """An environment with a copy of ExecuTorch that can be edited, and the rest of this one behind it."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    for entry in SITE_PACKAGES.iterdir():
        if entry.name == "executorch":
            shutil.copytree(entry, packages / entry.name)
        elif "hexrig" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    return packages / "executorch"


def test_checkout_that_changed_is_another_build_and_takes_the_plain_path(lab, tmp_path):
    package = own_environment(tmp_path / "env")
    added = lab.hexrig("toolchain", "add", "--python", tmp_path / "env", "--name", "mine", "--sdk", "2.51.0")
    assert (added.returncode, "ready" in added.stdout) == (0, True), added.stderr

    def run():
        (result,) = lab.run("op/mul/same-shape", builds=["mine"], precisions=["fp16"])
        return result.verdict, result.reused, lab.attempts(result)[0].observation.shared_lowering

    assert [run(), run()] == [("pass", False, True), ("pass", True, True)]
    builder = package / "backends/qualcomm/builders/op_mul.py"
    builder.write_text(builder.read_text().replace("OpElementWiseMultiply.op_name", '"ElementWiseAdd"'))
    assert run() == ("mismatch", False, False)


def test_environment_without_executorch_says_so(lab, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    added = lab.hexrig("toolchain", "add", "--python", tmp_path / "bare", "--name", "bare")
    assert (added.returncode, "ExecuTorch is not installed" in added.stdout) == (3, True)


def test_other_release_is_installed_on_first_use_and_works_with_its_sdk(lab):
    (result,) = lab.run("op/conv2d/3x3-padded", builds=["1.4.1"], sdks=["2.49.40"])
    assert (result.verdict, result.executorch) == ("pass", "1.4.1")
    assert result.sdk_build_id.startswith("v2.49.40.")
