"""Attempts through a real adb server and adbd, with shell scripts for runners."""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from hexrig.errors import LeaseLostError
from hexrig.judging.lab_faults import diagnostics_of
from hexrig.latency import LatencyRequest
from hexrig.observation import Cause, Executor, Stage
from hexrig.toolchain import OWN_RUNNER, RUNNER
from hexrig_agent.adb import PhoneError
from hexrig_agent.scripts import CELLS, TOOLCHAINS
from hexrig_agent.station import survey
from hexrig_agent.toolchains import Toolchains
from hexrig_agent.transfer import HostFile
from tests.adb_lab.lab import AdbLab
from tests.device_agent.bench import Bench, Outcome
from tests.device_agent.orders import ECHO, HANG, SAMPLES
from tests.waiting import wait_for

pytestmark = pytest.mark.real

SHORT_PATIENCE_S = 2.0


@pytest.fixture
def bench(adb_lab: AdbLab, tmp_path: Path) -> Bench:
    return Bench(adb_lab, adb_lab.add_phone(), tmp_path)


@pytest.fixture
def impatient(adb_lab: AdbLab, tmp_path: Path) -> Bench:
    return Bench(adb_lab, adb_lab.add_phone(), tmp_path, SHORT_PATIENCE_S)


@pytest.fixture
def hang() -> Iterator[Callable[[Bench], Future[Outcome]]]:
    """Starts an attempt whose runner never ends, and returns once that is running."""
    pool = ThreadPoolExecutor()

    def start(bench: Bench) -> Future[Outcome]:
        future = pool.submit(bench.run_script, HANG)
        wait_for(lambda: bench.phone.is_running("sleep"), "the runner runs")
        return future

    yield start
    pool.shutdown(wait=False)


def blame(outcome: Outcome) -> tuple[Stage, Cause]:
    assert outcome.observation.outputs == ()
    return outcome.observation.failure.stage, outcome.observation.failure.cause


def installed(bench: Bench) -> dict[str, int]:
    """When each toolchain file was last written or renamed."""
    paths = bench.phone.path(TOOLCHAINS).glob("*/[!.]*")
    return {path.name: path.stat().st_ctime_ns for path in paths if path.suffix != ".farf"}


def test_outputs_come_back_in_order_from_a_virtual_target(bench: Bench) -> None:
    outcome = bench.run_script(ECHO)
    observation = outcome.observation
    assert (observation.failure, observation.executor) == (None, Executor.VIRTUAL)
    assert observation.serial == bench.phone.serial
    assert [[outcome.read(tensor.data) for tensor in row] for row in observation.outputs] == [
        [array.tobytes() for array in row] for row in SAMPLES
    ]
    assert "--model_path=program.pte" in outcome.log
    assert not any(bench.phone.path(CELLS).iterdir())


def test_phone_without_a_soc_property_is_known_by_its_soc_id(bench: Bench) -> None:
    bench.phone.set_soc("")
    bench.phone.path("/sys/devices/soc0").mkdir(parents=True)
    bench.phone.path("/sys/devices/soc0/soc_id").write_text("457\n")
    assert survey(bench.link).soc == "SM8450"


def test_device_needs_a_real_node_and_not_a_file_of_its_name(bench: Bench) -> None:
    bench.phone.set_command("uname", "echo aarch64")
    node = bench.phone.path("/dev/fastrpc-cdsp")
    node.touch()
    assert survey(bench.link).executor is Executor.VIRTUAL
    node.unlink()
    node.symlink_to("null")
    assert survey(bench.link).executor is Executor.DEVICE


def test_large_program_arrives_whole(bench: Bench) -> None:
    execution = bench.store.execution(program=os.urandom(32 * 1024 * 1024))
    outcome = bench.run(bench.store.order(bench.store.toolchain(f"sha256sum program.pte; {ECHO}"), execution))
    assert execution.program.digest in outcome.log


def test_file_that_cannot_be_pulled_is_named(bench: Bench, tmp_path: Path) -> None:
    with pytest.raises(PhoneError, match=r"absent: .*No such file"):
        bench.link.pull("/etc", {"passwd": 1, "absent": 1}, tmp_path)
    assert (tmp_path / "passwd").read_bytes() == bench.phone.path("/etc/passwd").read_bytes()


def test_toolchain_is_not_pushed_again_even_by_a_new_agent(bench: Bench) -> None:
    bench.run_script(ECHO)
    first = installed(bench)
    assert set(first) == {RUNNER, "libQnnHtp.so"}
    assert bench.run_script(ECHO).observation.failure is None
    bench.toolchains = Toolchains()
    assert bench.run_script(ECHO).observation.failure is None
    assert installed(bench) == first


def test_toolchain_file_that_was_deleted_is_pushed_again(bench: Bench) -> None:
    bench.run_script(ECHO)
    next(bench.phone.path(TOOLCHAINS).glob(f"*/{RUNNER}")).unlink()
    assert bench.run_script(ECHO).observation.failure is None


def test_damaged_toolchain_is_mended_after_one_failure(bench: Bench) -> None:
    bench.run_script(ECHO)
    next(bench.phone.path(TOOLCHAINS).glob(f"*/{RUNNER}")).write_text("")
    assert blame(bench.run_script(ECHO)) == (Stage.EXECUTE, Cause.LAB)
    assert bench.run_script(ECHO).observation.failure is None


def test_file_that_arrives_short_never_gets_its_name(bench: Bench) -> None:
    toolchain = bench.store.toolchain(ECHO)
    toolchain["libQnnHtp.so"] = HostFile(toolchain["libQnnHtp.so"].blob, bench.store.put(b"ht").path)
    outcome = bench.run(bench.store.order(toolchain))
    assert blame(outcome) == (Stage.SETUP, Cause.LAB)
    assert "libQnnHtp.so arrived damaged" in outcome.observation.failure.message
    assert installed(bench) == {}


def test_odd_names_stay_text(bench: Bench) -> None:
    names = ["a b.so", "$(touch pwned).so", "`touch pwned`;'\".so", "-rf", "*", "lib,é.so"]
    toolchain = bench.store.toolchain(ECHO) | {name: bench.store.put(name.encode()) for name in names}
    for _ in range(2):
        assert bench.run(bench.store.order(toolchain)).observation.failure is None
    assert set(installed(bench)) == set(toolchain)
    assert not list(bench.phone.path("/").rglob("pwned"))


@pytest.mark.parametrize(
    ("script", "cause", "words"),
    [
        ("exit 1", Cause.EXIT, "exited with 1"),
        ("exit 124", Cause.EXIT, "exited with 124"),
        ("kill -ABRT $$", Cause.SIGNAL, "SIGABRT"),
        ("kill -SEGV $$", Cause.SIGNAL, "SIGSEGV"),
        ("kill -KILL $$", Cause.SIGNAL, "SIGKILL"),
        ("exit 0", Cause.LAB, "left no output_0_0.raw"),
        (f"{ECHO}rm outputs/output_1_0.raw", Cause.LAB, "left no output_1_0.raw"),
        (f"{ECHO}truncate -s 5 outputs/output_1_0.raw", Cause.LAB, "5 of 16 bytes"),
    ],
    ids=["exit", "exit-124", "abort", "segfault", "killed", "no-outputs", "one-missing", "truncated"],
)
def test_failed_run_has_its_cause_and_its_log(bench: Bench, script: str, cause: Cause, words: str) -> None:
    outcome = bench.run_script(f"echo last words >&2; {script}")
    assert blame(outcome) == (Stage.EXECUTE, cause)
    assert words in outcome.observation.failure.message
    assert "last words" in outcome.log
    assert not outcome.observation.lost_phone


def test_logcat_is_added_only_on_failure(bench: Bench) -> None:
    bench.phone.set_command("logcat", 'echo "logcat $*"')
    assert "logcat" not in bench.run_script(ECHO).log
    pid, own, of_dsp = bench.run_script("echo $$; exit 1").log.splitlines()
    assert re.fullmatch(rf"logcat -d -v threadtime -t \d+\.000 --pid={pid}", own)
    assert re.fullmatch(r"logcat -d -v threadtime -t \d+\.000 -s adsprpc cdsprpcd", of_dsp)


def test_crash_that_the_dsps_daemon_logs_explains_a_failure(bench: Bench) -> None:
    line = "01-02 03:04:05.678   900   901 V adsprpc : ######## Process on cDSP CRASHED!!!!!!! ########"
    bench.phone.set_command("logcat", f'case "$*" in *--pid=*) ;; *adsprpc*) echo "{line}";; esac')
    outcome = bench.run_script("kill -ABRT $$")
    assert diagnostics_of(outcome.observation, outcome.read)[0].kind == "dsp_restart"


def test_dsps_logs_are_turned_on_beside_the_runner(bench: Bench) -> None:
    assert bench.run_script(f'cat "$0.farf"; {ECHO}').log.startswith("0x0C\n")


def test_own_runner_is_taken_where_a_build_has_both(bench: Bench) -> None:
    toolchain = bench.store.toolchain(ECHO) | bench.store.toolchain('echo "own $*"', OWN_RUNNER)
    outcome = bench.run(bench.store.order(toolchain))
    assert (outcome.log, blame(outcome)) == ("own manifest.json results.json\n", (Stage.EXECUTE, Cause.LAB))


def test_virtual_target_is_not_timed(bench: Bench) -> None:
    order = replace(bench.store.order(bench.store.toolchain(ECHO)), latency=LatencyRequest())
    observation = bench.run(order).observation
    assert (observation.failure, observation.timed_run) == (None, None)


def test_times_are_read_from_logcat_where_the_runner_prints_none(bench: Bench) -> None:
    bench.identity = bench.identity.model_copy(update={"executor": Executor.DEVICE})
    bench.phone.set_command("logcat", 'case "$*" in *--pid=*) echo 1 inference took 2.0 ms;; esac')
    request = LatencyRequest(performance_mode="balanced")
    outcome = bench.run(replace(bench.store.order(bench.store.toolchain(ECHO)), latency=request))
    flags, logcat = outcome.read(outcome.observation.timed_run.log).decode().splitlines()
    assert (flags.split()[-1], logcat) == ("--htp_performance_mode=8", "1 inference took 2.0 ms")


def test_runner_that_hangs_is_killed_at_its_timeout(bench: Bench) -> None:
    outcome = bench.run_script(f"trap '' TERM HUP; {HANG}", timeout_s=1)
    assert blame(outcome) == (Stage.EXECUTE, Cause.TIMEOUT)
    assert "before the hang" in outcome.log
    wait_for(lambda: not bench.phone.is_running("sleep"), "the runner is gone")


def test_quiet_run_may_outlast_the_patience_for_adb(impatient: Bench) -> None:
    assert impatient.run_script(f"sleep {1.5 * SHORT_PATIENCE_S}; {ECHO}").observation.failure is None


def test_lost_lease_stops_the_runner(bench: Bench, hang: Callable) -> None:
    attempt = hang(bench)
    bench.link.cancelled.set()
    with pytest.raises(LeaseLostError):
        attempt.result()
    wait_for(lambda: not bench.phone.is_running("sleep"), "the runner is gone")
    assert not any(bench.phone.path(CELLS).iterdir())


def test_adbd_killed_in_a_run_is_a_lab_fault(bench: Bench, hang: Callable) -> None:
    attempt = hang(bench)
    bench.phone.kill()
    assert blame(attempt.result()) == (Stage.EXECUTE, Cause.LAB)
    assert attempt.result().observation.lost_phone


def test_adbd_frozen_in_a_run_is_a_lab_fault_and_leaves_nothing_to_the_next_cell(
    impatient: Bench, hang: Callable
) -> None:
    attempt = hang(impatient)
    impatient.phone.freeze()
    outcome = attempt.result()
    assert blame(outcome) == (Stage.EXECUTE, Cause.LAB)
    assert "a probe while running the program" in outcome.observation.failure.message

    impatient.phone.thaw()
    outcome = impatient.run_script(f"ls {CELLS} | wc -l; {ECHO}")
    assert outcome.log.split()[0] == "1"
    wait_for(lambda: not impatient.phone.is_running("sleep"), "the first runner is gone")


def test_stale_pid_of_another_process_is_left_alone(bench: Bench) -> None:
    # Pid 2 is adbd's.
    bench.phone.path(f"{CELLS}/old").mkdir(parents=True)
    bench.phone.path(f"{CELLS}/old/pid").write_text("2\n")
    assert bench.run_script(ECHO).observation.failure is None


def test_frozen_adbd_does_not_hang_a_transfer(impatient: Bench, tmp_path: Path) -> None:
    impatient.phone.freeze()
    with pytest.raises(PhoneError, match="no answer"):
        impatient.link.push({"file": impatient.store.put(b"data").path}, "/data/local/tmp")
    with pytest.raises(PhoneError, match="no answer"):
        impatient.link.pull("/etc", {"passwd": 1}, tmp_path)
