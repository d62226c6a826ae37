"""Faults of a worker's host and of stored files. Each asserts that the lab got the blame, and that the lab recovers."""

import shutil
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from hexrig.findings import Triage, TriageRequest
from hexrig.toolchain import HOST_LIBRARIES
from tests.adb_lab.fixtures import SDK_VERSION
from tests.chaos.host_scene import OUTPUT_MB, HostScene, convolution
from tests.damage import Damage
from tests.end_to_end.fixtures import case
from tests.waiting import wait_for

PLAIN_CASE = convolution("plain")
TOO_STRICT = 'expect = {"min_sqnr_float_db": 120}'
STOPPED_TIMEOUT_S = 20


@contextmanager
def _held_at(scene: HostScene, stage: str, **job: object) -> Iterator[tuple[str, psutil.Process]]:
    with scene.gate(stage):
        yield scene.lab.submit(scene.gated(), **job), scene.waiting_process()


def _has_ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _check_recovery(scene: HostScene, job: str, words: str | None) -> None:
    (result,) = scene.lab.results(job)
    scene.check_answer(result)
    faults = scene.faults_of(result)
    assert words is None or any(words in fault for fault in faults), faults


def kill(scene: HostScene, stage: str, number: signal.Signals, plain: bool) -> None:
    job_options = {"timeout_s": STOPPED_TIMEOUT_S} if number is signal.SIGSTOP else {}
    with _held_at(scene, stage, plain=plain, **job_options) as (job, process):
        process.send_signal(number)
    # The plain path takes over from a fast path that died, within the same attempt.
    is_retried = plain or stage not in ("quantize", "lower")
    _check_recovery(scene, job, "from outside" if is_retried else None)


def kill_ancestor(scene: HostScene, stage: str, generations: int) -> None:
    """From the waiting process's parent up to the warm process, which leads their session."""
    with _held_at(scene, stage, plain=True) as (job, process):
        ancestors = [each for each in process.parents() if "warm" in each.cmdline()]
        ancestors[min(generations, len(ancestors)) - 1].kill()
        wait_for(lambda: _has_ended(process), "its descendants' end")
    _check_recovery(scene, job, "")


def kill_flatc(scene: HostScene) -> None:
    with _held_at(scene, "lower", plain=True) as (job, process):
        pass
    while not _kill_child_named(process, "flatc"):
        assert process.is_running(), "flatc was never caught"
    _check_recovery(scene, job, "flatc")


def _kill_child_named(process: psutil.Process, name: str) -> bool:
    try:
        for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            if (child := psutil.Process(int(pid))).name() == name:
                child.kill()
                return True
    except (psutil.Error, OSError):
        pass
    return False


def limit_open_files(scene: HostScene, stage: str) -> None:
    with _held_at(scene, stage, plain=True) as (job, process):
        process.rlimit(psutil.RLIMIT_NOFILE, (3, 3))
    _check_recovery(scene, job, "Too many open files")


def fill_temporary_folder(scene: HostScene, stage: str, left_bytes: int, inodes: bool, plain: bool) -> None:
    with ExitStack() as full:
        with _held_at(scene, stage, plain=plain) as (job, _):
            full.enter_context(scene.filled("tmp", left_bytes, inodes))
        (result,) = scene.lab.results(job)
    # What the failed attempt frees can be enough for the next.
    if result.verdict == "infra_error":
        scene.check_labs_fault(result, "No space left on device")
    else:
        _check_recovery(scene, job, "No space left on device")
    scene.check_answer(scene.run(scene.gated()))


def leave_little_room(scene: HostScene, left_bytes: int) -> None:
    """With any room, the answer is the right one or none, and what is then reused is right."""
    with scene.filled("tmp", left_bytes):
        result = scene.run(PLAIN_CASE, fresh=True)
    if result.verdict == "infra_error":
        scene.check_labs_fault(result, "No space left on device")
    else:
        scene.check_answer(result)
    scene.check_answer(scene.run(PLAIN_CASE))


def write_past_the_limit(scene: HostScene, files: int) -> None:
    """The case's own fault, also where it fills the disk before the watchdog has looked."""
    flood = f"for at in range({files}): open(str(at), 'wb').write(bytes({8 * OUTPUT_MB // files} * 2**20))"
    result = scene.run(case("flood", "return x * x", before=flood))
    assert (result.verdict, scene.faults_of(result)) == ("invalid", []), result.summary


def fill_home(scene: HostScene, stage: str, inodes: bool) -> None:
    for artifact in scene.artifacts():
        artifact.unlink()
    with ExitStack() as full:
        with _held_at(scene, stage) as (job, process):
            full.enter_context(scene.filled("home", inodes=inodes))
        wait_for(lambda: _has_ended(process), "the batch's end")
    _check_recovery(scene, job, None)


def damage_stored_files(scene: HostScene, damage: Damage, fresh: bool) -> None:
    scene.run(PLAIN_CASE)
    for artifact in scene.artifacts():
        damage(artifact)
    result = scene.run(PLAIN_CASE, fresh=fresh)
    scene.check_answer(result)
    assert not result.reused
    assert scene.run(PLAIN_CASE).reused, "good copies did not take the place of the bad"


def damage_files_before_the_run(scene: HostScene, damage: Damage) -> None:
    """The program runs well, and its references are damaged by the time that it is judged."""
    for artifact in scene.artifacts():
        artifact.unlink()
    with scene.gate("execute"):
        job = scene.lab.submit(scene.gated())
        scene.waiting_process()
        wait_for(scene.has_tensors, "the compile step's report")
        for artifact in scene.artifacts():
            damage(artifact)
    _check_recovery(scene, job, "artifact")


def _sdk(scene: HostScene) -> Path:
    return scene.disk("cache") / "sdks" / SDK_VERSION


def damage_sdk(scene: HostScene, damage: Damage, library: str) -> None:
    damage(_sdk(scene) / HOST_LIBRARIES / library)
    result = scene.run(scene.gated())
    scene.check_answer(result)
    assert not scene.faults_of(result)


def remove_sdk_in_use(scene: HostScene, stage: str) -> None:
    with _held_at(scene, stage, plain=True) as (job, _):
        shutil.rmtree((_sdk(scene) / HOST_LIBRARIES).parent.parent / "onnxruntime_qnn")
    _check_recovery(scene, job, None)


def fill_cache(scene: HostScene) -> None:
    shutil.rmtree(_sdk(scene))
    with scene.filled("cache", left_bytes=2**20):
        scene.check_labs_fault(scene.run(scene.gated()), "No space left on device")
    scene.check_answer(scene.run(scene.gated()))


def study(scene: HostScene, stage: str, strike: str) -> None:
    """Triages a mismatch, after a triage without faults at the same precision."""
    precision = "8a8w" if stage == "quantize" else "fp16"
    if precision not in scene.answers:
        scene.answers[precision] = _findings(_triage(scene, precision, None, strike))
    triage = _triage(scene, precision, stage, strike)
    if strike == "fill":
        assert "The lab failed" in (triage.reason or ""), triage.reason
        assert triage.reduced is None
    else:
        assert _findings(triage) == scene.answers[precision]


def _triage(scene: HostScene, precision: str, stage: str | None, strike: str) -> Triage:
    client, result = scene.lab.client, scene.run(scene.gated("too-strict", TOO_STRICT), precisions=[precision])
    with ExitStack() as full:
        with ExitStack() as gate:
            if stage:
                gate.enter_context(scene.gate(f"study-{stage}"))
            started = client.start_triage(result.id, TriageRequest(remedies=False))
            if stage and strike == "kill":
                scene.waiting_process().kill()
            elif stage:
                scene.waiting_process()
                full.enter_context(scene.filled("tmp"))
        wait_for(lambda: _is_studied(client.triage(started.id)), "the study")
    triage = client.triage(started.id)
    if not triage.state.has_ended:
        client.cancel_triage(started.id)
    # The worker has one slot. Until that is free, a cancelled experiment could stop at the next fault's gate.
    scene.check_answer(scene.run(PLAIN_CASE, fresh=True))
    return triage


def _is_studied(triage: Triage) -> bool:
    return bool(triage.reason or triage.reduced_note or (triage.reduced and triage.reduced.is_minimal))


def _findings(triage: Triage) -> object:
    return triage.location, triage.reduced and triage.reduced.nodes, triage.reduced_note
