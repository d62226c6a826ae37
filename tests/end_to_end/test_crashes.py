"""Whatever kills a cell is that cell's result, and costs no other."""

import psutil
import pytest

from hexrig.observation import Cause
from hexrig.record import digest_of
from tests.end_to_end.fixtures import case
from tests.waiting import wait_for

pytestmark = pytest.mark.real

PR_SET_NAME = 15
SEGFAULT = "ctypes.string_at(0)"
HANG = "time.sleep(3600)"
HOG = "hoard = [b'x' * 2**27 for _ in range(24)]; time.sleep(3600)"
# It strikes only in a process that has loaded SDK 2.47.0, when the patched method is called.
SABOTAGE = """
import ctypes, os, time
from executorch.backends.qualcomm.python.PyQnnManagerAdaptor import QnnManager
from executorch.runtime import Method
real = {target}
def sabotaged(*arguments):
    if "2.47.0" in os.environ["QNN_SDK_ROOT"]:
        {action}
    return real(*arguments)
{target} = sabotaged
"""


@pytest.mark.parametrize("plain", [False, True], ids=["shared", "plain"])
@pytest.mark.parametrize(
    ("target", "action", "verdict", "stage", "cause", "words"),
    [
        ("QnnManager.Compile", SEGFAULT, "compile_error", "lower", Cause.SIGNAL, "SIGSEGV"),
        ("QnnManager.Compile", HOG, "compile_error", "lower", Cause.MEMORY, "memory"),
        ("Method.execute", "os.abort()", "run_error", "execute", Cause.SIGNAL, "SIGABRT"),
        ("Method.execute", "os._exit(0)", "run_error", "execute", Cause.EXIT, "status 0"),
    ],
    ids=["segfault", "memory", "abort", "exit"],
)
def test_death_costs_one_cell(lab, plain, target, action, verdict, stage, cause, words):
    sabotaged = case("sabotaged", "return x * x", before=SABOTAGE.format(target=target, action=action))
    # With a second case the job is not cut finer, so both SDKs are in one batch.
    job = {"precisions": ["fp16"], "sdks": ["2.47.0", "2.51.0"], "plain": plain, "memory_mb": 1500}
    dead, neighbour, *_ = lab.run(sabotaged, "op/mul/same-shape", **job)
    assert (dead.verdict, dead.stage, neighbour.verdict) == (verdict, stage, "pass")
    assert lab.attempts(dead)[-1].observation.failure.cause is cause
    assert words in dead.summary


def test_hang_is_ended_at_the_limit(lab):
    """A batch's last cell runs in the process that lowered for all of them."""
    sabotaged = case("hangs", "return x * x", before=SABOTAGE.format(target="Method.execute", action=HANG))
    job = {"precisions": ["fp16"], "sdks": ["2.51.0", "2.47.0"], "timeout_s": 15}
    neighbour, dead, *_ = lab.run(sabotaged, "op/mul/same-shape", **job)
    assert (dead.verdict, dead.stage, neighbour.verdict) == ("run_error", "execute", "pass")
    assert lab.attempts(dead)[-1].observation.failure.cause is Cause.TIMEOUT


def test_broken_case_is_invalid_and_says_where(lab):
    results = lab.run(
        case("import", "return x", before="import no_such_module"),
        case("shapes", "return x @ x"),
        case("exits", "return x", before="raise SystemExit(0)"),
        case("segfaults", SEGFAULT, before="import ctypes"),
        {"id": "empty", "source": ""},
        case("no-tensor", "return 3"),
        {"id": "unknown-op", "op": "aten.mull.Tensor"},
        {"id": "file-op", "op": "aten.from_file", "args": ["weights.bin"]},
    )
    assert {result.verdict for result in results} == {"invalid"}
    reasons = ["no_such_module", "cannot be multiplied", "SystemExit", "SIGSEGV", "define Model", "return a tensor"]
    for result, reason in zip(results, [*reasons, "mul", "not an op on tensors"], strict=True):
        assert reason in result.summary
    assert 'File "import.py", line 2' in results[0].traceback
    assert "return x @ x" in results[1].traceback


def test_module_that_does_not_export_is_a_compile_error(lab):
    (result,) = lab.run(case("branches", "return x if x.sum() > 0 else -x"))
    assert (result.verdict, result.stage) == ("compile_error", "export")


def stuck_case(folder):
    """It hangs until the file `go` exists. Confined, it can tell where it is only by its process's name."""
    wait = f"""
import ctypes, pathlib, time
ctypes.CDLL(None).prctl({PR_SET_NAME}, {_name_for(folder).encode()!r})
while not pathlib.Path({str(folder)!r}, "go").exists():
    time.sleep(0.05)
"""
    return case("stuck", "return x * x", before=wait)


def _name_for(folder):
    return digest_of(str(folder))[:12]


def stuck_process(folder, besides=None):
    def find():
        named = (each for each in psutil.process_iter(["name"]) if each.info["name"] == _name_for(folder))
        return next((each for each in named if each != besides), None)

    return wait_for(find, "the case")


def test_cancelling_ends_the_cells_process(lab, tmp_path):
    job = lab.submit(stuck_case(tmp_path))
    process = stuck_process(tmp_path)
    lab.client.cancel(job)
    wait_for(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE, "its end")
    assert lab.client.results(job) == []


def test_killed_batch_is_the_labs_fault_and_is_retried(lab, tmp_path):
    job = lab.submit(stuck_case(tmp_path), precisions=["fp16"])
    stuck_process(tmp_path).parent().kill()
    (tmp_path / "go").touch()
    (result,) = lab.results(job)
    assert result.verdict == "pass"
    assert [attempt.outcome for attempt in lab.attempts(result)] == ["lab_fault", "observed", "observed"]
