"""An engineer's own ExecuTorch, and releases that are installed on first use."""

import json
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path, PurePosixPath

import pytest

from hexrig.access import TokenRequest
from hexrig.toolchain import BUILD_ANDROID_FILES
from hexrig_workers.toolchains.linked_environments import patched_environment
from tests.cli.patches.repositories import commit, repository
from tests.end_to_end.fixtures import hexrig

pytestmark = pytest.mark.real

SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
# Not mul, with which a toolchain proves itself.
SUB = PurePosixPath("backends/qualcomm/builders/op_sub.py")
SUB_CASE = {"id": "my/sub", "op": "aten.sub.Tensor", "args": [{"shape": [4, 64]}, {"shape": [4, 64]}]}


def case_file(folder):
    (folder / "cases.json").write_text(json.dumps([SUB_CASE]))
    return folder / "cases.json"


def sub_builder(adds=False):
    source = (SITE_PACKAGES / "executorch" / SUB).read_text()
    return source.replace("OpElementWiseSubtract.op_name", '"ElementWiseAdd"') if adds else source


def test_checkout_that_changed_is_another_build_and_compiles_only_what_it_changed(lab, tmp_path):
    patched_environment(Path(sys.executable), tmp_path / "env", {SUB: sub_builder().encode() + b"# mine\n"})
    added = lab.hexrig("toolchain", "add", "--python", tmp_path / "env", "--name", "mine", "--sdk", "2.51.0")
    assert (added.returncode, "ready" in added.stdout) == (0, True), added.stderr

    def run(**fields):
        cases = [SUB_CASE, SUB_CASE | {"id": "my/add", "op": "aten.add.Tensor"}]
        results = lab.run(*cases, builds=["mine"], precisions=["fp16"], **fields)
        assert {result.path for result in results} == {"fast"}
        # A cell of the sample is always compiled.
        return [(result.verdict, result.reused or result.id % 199 == 0) for result in results]

    run(fresh=True)
    assert run() == [("pass", True), ("pass", True)]
    (next(tmp_path.glob("env/lib/*/site-packages/executorch")) / SUB).write_text(sub_builder(adds=True))
    changed, unchanged = run()
    assert (changed[0], unchanged) == ("mismatch", ("pass", True))


def test_environment_without_executorch_says_so(lab, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    added = lab.hexrig("toolchain", "add", "--python", tmp_path / "bare", "--name", "bare")
    assert (added.returncode, "ExecuTorch is not installed" in added.stdout) == (3, True)


def test_other_release_is_installed_on_first_use_and_works_with_its_sdk(lab):
    (result,) = lab.run("op/conv2d/3x3-padded", builds=["1.4.1"], sdks=["2.49.40"])
    assert (result.verdict, result.executorch) == ("pass", "1.4.1")
    assert result.sdk_build_id.startswith("v2.49.40.")


def test_before_after_shows_the_fix_in_a_checkout(lab, tmp_path):
    root = repository(tmp_path / "executorch", {SUB: sub_builder(adds=True)})
    commit(root, {SUB: sub_builder(), "backends/qualcomm/runtime/QnnManager.cpp": "// a change"}, branch="fix")
    done = lab.hexrig(
        "before-after", case_file(tmp_path), "report/mean-dim-none", "--patched", root, "--precision", "fp16"
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("### Before and after: 1 fixed, 1 same\n")
    (row,) = [line.split(" | ") for line in done.stdout.splitlines() if "`my/sub`" in line]
    assert [each.partition(",")[0] for each in row[2:5]] == ["mismatch", "pass", "fixed"]
    assert ("QnnManager.cpp" in done.stdout, "not on a phone" in done.stdout) == (True, True)
    assert str(tmp_path) not in done.stdout


def patched_wheel(folder):
    """The installed release, with a fault."""
    (info,) = SITE_PACKAGES.glob("executorch-*.dist-info")
    files = [path for path in (SITE_PACKAGES / "executorch").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    wheel = folder / f"{info.stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path in sorted([*files, info / "METADATA", info / "WHEEL"]):
            name = str(path.relative_to(SITE_PACKAGES))
            entry = zipfile.ZipInfo(name)
            entry.external_attr = path.stat().st_mode << 16
            archive.writestr(entry, sub_builder(adds=True) if name == f"executorch/{SUB}" else path.read_bytes())
        archive.writestr(zipfile.ZipInfo(f"{info.name}/RECORD"), "")
    return wheel


def test_ci_uploads_a_wheel_with_a_stale_runner_and_before_after_finds_its_fault(lab, tmp_path):
    token = lab.client.create_token(TokenRequest(name="ci", scopes=["submit_code"])).secret
    for name in BUILD_ANDROID_FILES:
        (tmp_path / name).write_text("never run")

    def as_ci(*arguments):
        return hexrig(*arguments, HEXRIG_URL=lab.url, HEXRIG_TOKEN=token)

    runner = ["--android-build", tmp_path, "--android-commit", "0123abc"]
    added = as_ci("toolchain", "add", "--executorch", patched_wheel(tmp_path), "--name", "pr-1", *runner)
    assert (added.returncode, "is from the commit 0123abc" in added.stdout) == (0, True), added.stdout + added.stderr
    done = as_ci("before-after", case_file(tmp_path), "--patched", "pr-1", "--precision", "fp16")
    assert (done.returncode, done.stdout.partition("\n")[0]) == (1, "### Before and after: 1 regressed"), done.stderr
    assert "is from the commit 0123abc" in done.stdout
