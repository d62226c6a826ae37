"""Does the work of a batch's first process, which confines itself and hands the task to a child.

It never loads the case, so it survives to report what killed the child.
"""

import mmap
import os
import resource
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
import torchao

from hexrig_pipeline.case.cases import Case
from hexrig_pipeline.compile.plain import compile_plainly
from hexrig_pipeline.compile.score_step import score_runs
from hexrig_pipeline.compile.stages import Stages, load_for_compiling
from hexrig_pipeline.compile.subject import Subject
from hexrig_pipeline.compile.traits import note_kept
from hexrig_pipeline.fast.cross_check import compile_and_check
from hexrig_pipeline.fast.shortcuts import lowering_shortcuts
from hexrig_pipeline.hunting.drawing import draw
from hexrig_pipeline.messages.requests import (
    CaseTask,
    CompileTask,
    Execution,
    FrontEndTask,
    RankTask,
    Request,
    StudyTask,
    TrialTask,
)
from hexrig_pipeline.process.case_files import case_files
from hexrig_pipeline.process.hub import hub
from hexrig_pipeline.process.memory import cell_memory
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.emulate import emulate
from hexrig_pipeline.qnn.program_scripts import read_script
from hexrig_pipeline.qnn.sdk_at_load import SdkWanted
from hexrig_pipeline.qnn.targets import is_sdk_loaded, load_sdk
from hexrig_pipeline.qnn.tracing import trace_backend
from hexrig_pipeline.sandbox import confine
from hexrig_pipeline.sandbox.shared_memory import do_without_shared_files


def run(request: Request, channel: socket.socket) -> None:
    """Does a request's task, and reports each step of its targets on the channel."""
    _move_in(request, channel)
    batch, task = Batch(request, channel), request["task"]
    if task["kind"] == "execute":
        for target, execution in zip(batch.targets, task["executions"], strict=True):
            batch.mark_compiled(target)
            batch.isolated([target], partial(_execute, batch, target, execution))
        return
    if task["kind"] == "draw":
        batch.isolated(batch.targets, partial(draw, batch, task))
        return
    if task["kind"] == "score":
        for target in batch.targets:
            batch.mark_ran(target)
        _with_case(batch, partial(score_runs, batch, task))
        return
    batch.facts["toolchain"] = {
        "executorch": backend.version.__version__.partition("+")[0],
        "executorch_commit": backend.git_version,
        "torch": torch.__version__,
        "torchao": torchao.__version__,
    }
    if task["kind"] == "compile":
        _with_case(batch, partial(_compile, batch, task))
    elif task["kind"] == "study":
        _with_case(batch, lambda _: _study(batch, task))
    elif task["kind"] == "front_end":
        _with_case(batch, lambda _: _front_ends(batch, task))
    elif task["kind"] == "rank":
        _with_case(batch, lambda _: _rank(batch, task))
    else:
        _with_case(batch, lambda _: _trial(batch, task))


def _with_case(batch: Batch, work: Callable[[list[Target]], None]) -> None:
    """Does work that loads the case: in one child, or in one for each SDK if loading it needs the SDK."""
    wants_sdk = mmap.mmap(-1, 1)

    def before_any_sdk() -> None:
        try:
            work(batch.targets)
        except SdkWanted:
            wants_sdk[0] = True

    def after_the_sdk(targets: list[Target]) -> None:
        note_kept(batch, "sdk_at_load")
        load_sdk(targets[0].sdk_root, batch.scratch)
        work(targets)

    batch.isolated(batch.targets, before_any_sdk)
    for sdk in dict.fromkeys(target.sdk for target in batch.targets) if wants_sdk[0] else ():
        targets = [target for target in batch.targets if target.sdk == sdk]
        batch.isolated(targets, partial(after_the_sdk, targets))


def _move_in(request: Request, channel: socket.socket) -> None:
    """Moves into the batch's folder, lays the case's files out, sets the limits on files, and enters the sandbox."""
    plan = request["plan"]
    work = plan["work"]
    os.chdir(work)
    case_files.lay_out(request["files"], Path(plan["exchange"]), Path(work))
    os.environ["TMPDIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.tempdir = work
    cell_memory.limit_mb = request["memory_mb"]
    for limit, size in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, request["output_mb"] * 2**20)):
        with suppress(ValueError):
            resource.setrlimit(limit, (size, size))
    if request["is_confined"]:
        os.environ["XDG_CACHE_HOME"] = work
        confine(plan)
        do_without_shared_files()
        hub.channel = channel


def _study(batch: Batch, task: StudyTask) -> None:
    # It reaches into the backend's builders, which no ordinary batch should depend on.
    from hexrig_pipeline.study.inspection import study

    with lowering_shortcuts():
        study(batch, task)


def _front_ends(batch: Batch, task: FrontEndTask) -> None:
    from hexrig_pipeline.study.second_front_end import run_both_front_ends

    with lowering_shortcuts():
        run_both_front_ends(batch, task)


def _rank(batch: Batch, task: RankTask) -> None:
    from hexrig_pipeline.ranking.trials import rank

    with lowering_shortcuts():
        rank(batch, task)


def _trial(batch: Batch, task: TrialTask) -> None:
    """Compiles a cut of a failing case on the plain path, but with the fast path's shortcuts.

    With one target there is nothing to share. The last cut gets an ordinary run too.
    """
    with lowering_shortcuts():
        compile_plainly(_subject(batch, task), batch.targets[0])


def _subject(batch: Batch, task: CaseTask) -> Stages:
    case = load_for_compiling(batch, task)
    if isinstance(case, Case):
        return Subject(batch, task, case)
    # It reaches into the backend's passes, which no other case should depend on.
    from hexrig_pipeline.compile.scripted_subject import ScriptedSubject

    return ScriptedSubject(batch, task, case)


def _compile(batch: Batch, task: CompileTask, targets: list[Target]) -> None:
    definition = task["case"]
    if "pte" in definition:
        # It reads ExecuTorch's own schemas, which no other case should depend on.
        from hexrig_pipeline.compile.ready_programs import run_ready_program

        run_ready_program(batch, definition, task["recipe"])
        return
    subject = _subject(batch, task)
    if task["traces"]:
        batch.reached = trace_backend()
    if is_sdk_loaded():
        batch.facts["path_reason"] = "The case uses the SDK while it loads."
    elif task["why_plain"]:
        batch.facts["path_reason"] = task["why_plain"]
    elif known := [target for target in targets if target.soc in backend.QcomChipset.__members__]:
        compile_and_check(subject, task, known)
    for target in batch.waiting(targets):
        compile_plainly(subject, target)


def _execute(batch: Batch, target: Target, execution: Execution) -> None:
    load_sdk(target.sdk_root, batch.scratch)
    samples = [tuple(map(batch.outbox.read_tensor, sample)) for sample in execution["samples"]]
    calls = read_script(execution["script"], batch.outbox) if execution["script"] else samples
    emulate(batch, target, batch.outbox.read(execution["program"]), calls, method=execution["method"])
