"""How the runner fails: never with the status 0, and at the stage that says whose fault it was."""

import signal
import subprocess

import numpy as np
import pytest

from tests.runner.building import host_runner
from tests.runner.running import Runner, call, program_file

pytestmark = pytest.mark.real


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path, host_runner())


def test_unknown_method_is_not_replaced_by_another(runner):
    ran = runner.run(call("decode", runner.tensor([1, 2, 3])))
    assert (ran.failure, ran.results["calls"]) == ((1, "load_method", 0), [])
    assert "no method decode, only bfloat16, both, " in ran.results["error"]["message"]


@pytest.mark.parametrize(
    ("method", "shapes", "dtype"),
    [
        ("forward", [], "float32"),
        ("forward", [(3,), (3,)], "float32"),
        ("forward", [(3,)], "int32"),
        ("forward", [(2,)], "float32"),
        ("forward", [(4,)], "float32"),
        ("forward", [(3, 1)], "float32"),
        ("dynamic", [(5, 2)], "float32"),
        ("channels_last", [(1, 2, 3, 4)], "float32"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(runner, method, shapes, dtype):
    ran = runner.run(call(method, *(runner.tensor(np.ones(shape), dtype) for shape in shapes)))
    assert ran.failure == (1, "input", 0)


def test_failed_call_keeps_the_earlier_calls_and_ends_the_run(runner):
    x = runner.tensor([1, 2, 3])
    ran = runner.run(*(call("pick", x, runner.tensor([at], "int64")) for at in (2, 3, 0)))
    assert (ran.failure, len(ran.results["calls"])) == ((1, "execute", 1), 1)
    assert ran.results["error"]["code"] != 0
    assert [path.name for path in ran.folder.iterdir()] == ["output_0_0.raw"]


@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
def test_cut_program_is_the_programs_fault(runner, tmp_path, kept):
    whole = program_file("cpu").read_bytes()
    (tmp_path / "cut.pte").write_bytes(whole[: int(kept * len(whole))])
    assert runner.run(call("no_inputs"), program=tmp_path / "cut.pte").failure == (1, "load_program", None)


@pytest.mark.parametrize("name", ["missing.pte", "."])
def test_program_that_is_no_file_is_the_hosts_fault(runner, tmp_path, name):
    assert runner.run(call("no_inputs"), program=tmp_path / name).failure == (3, "read", None)


@pytest.mark.parametrize("change", [{"file": "missing"}, {"file": "."}, {"sizes": [2]}, {"sizes": [4]}])
def test_input_file_that_is_missing_or_of_another_size_is_the_hosts_fault(runner, change):
    assert runner.run(call("forward", runner.tensor([1, 2, 3]) | change)).failure == (3, "read", 0)


def test_host_without_shared_memory_is_not_the_programs_fault(runner):
    x = runner.tensor([1, 2, 3])
    assert runner.run(call("forward", x, x), program="unplanned", shared_buffers=True).failure == (2, "manifest", 0)


@pytest.mark.parametrize(("name", "at"), [("output_0_0.raw", 0), ("profile.etdp", None), ("intermediates.bin", None)])
def test_full_disk_is_the_hosts_fault(runner, tmp_path, name, at):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).symlink_to("/dev/full")
    assert runner.run(call("no_inputs"), intermediate_bytes=1 << 16).failure == (3, "write", at)


@pytest.mark.parametrize(("folder", "at"), [("missing/out", None), ("manifest.json", 0)])
def test_folder_that_cannot_be_written_is_the_hosts_fault(runner, folder, at):
    assert runner.run(call("no_inputs"), folder=folder).failure == (3, "write", at)


def test_results_that_cannot_be_written_fail_the_run_and_leave_no_earlier_ones(runner, tmp_path):
    assert runner.run(call("no_inputs")).status == 0
    (tmp_path / "results.json.partial").symlink_to("/dev/full")
    ran = runner.run(call("no_inputs"))
    assert (ran.status, ran.results, "No space left" in ran.log) == (3, None, True)


@pytest.mark.parametrize("crash", [signal.SIGSEGV, signal.SIGABRT, signal.SIGTRAP])
@pytest.mark.parametrize("stage", ["read", "execute"])
def test_crash_names_its_stage_and_call_and_keeps_its_signal(runner, tmp_path, stage, crash):
    """A library that is loaded first raises the signal as the runner opens an input, or makes its second call."""
    hooks = {
        "read": 'void* fopen(const char* path, const char* mode) { if (!strcmp(path, "input_0.raw")) raise(CRASH);'
        ' return ((void* (*)(const char*, const char*))dlsym(RTLD_NEXT, "fopen"))(path, mode); }',
        "execute": "int _ZN10executorch7runtime6Method7executeEv(void*) { static int runs;"
        " return runs++ ? raise(CRASH) : 0; }",
    }
    includes = "".join(f"#include <{name}.h>\n" for name in ("dlfcn", "signal", "string"))
    compile_hook = ["g++", "-shared", "-fPIC", f"-DCRASH={crash.value}", "-o", tmp_path / "hook.so", "-x", "c++", "-"]
    subprocess.run(compile_hook, input=f'{includes}extern "C" {hooks[stage]}', text=True, check=True)
    runner.environment["LD_PRELOAD"] = str(tmp_path / "hook.so")
    assert runner.run(call("no_inputs"), call("forward", runner.tensor([1, 2, 3]))).failure == (-crash, stage, 1)
