"""Takes a batch's targets through the fast path, and has the plain path check all that it should not be trusted with.

The plain path gets each target that the fast one left, one of each set that failed alike there, and the sample that
the task names.
"""

import json
import re
from collections import defaultdict
from typing import Any

from hexrig_pipeline.compile.plain import compile_plainly
from hexrig_pipeline.compile.stages import Stages
from hexrig_pipeline.fast.shared import compile_together, why_left
from hexrig_pipeline.messages.observations import Failure, StepReport
from hexrig_pipeline.messages.requests import CompileTask
from hexrig_pipeline.process.state import Target

Reports = list[StepReport]

FAILED_FIRST = "It failed on the fast path, so it was tried plainly."
FAILED_ALIKE = "It failed just as a cell of its batch did that was tried plainly."
DIFFERED = "The fast path gave other results than the plain one."
UNSTEADY = "Its results differ from run to run, so the paths can't be compared."
COMPARED = ("outputs", "samples", "program_outputs", "script", "scores", "bits")
COMPARED_OF_LOWERING = ("graph", "partitions", "cpu_nodes")
ADDRESS = re.compile(r"0x[0-9a-f]+")


def compile_and_check(subject: Stages, task: CompileTask, targets: list[Target]) -> None:
    """Reports every target, by whichever path may be believed."""
    batch, outbox = subject.batch, subject.batch.outbox
    for target in targets:
        outbox.hold(target.cell)
    compile_together(subject, task, targets)
    failed = defaultdict(list)
    for target in targets:
        fast = outbox.take(target.cell)
        if failure := _failure_in(fast):
            failed[_kind_of(failure)].append((target, fast))
        elif batch.is_open(target):
            outbox.release(_plainly(subject, target, why_left(batch, target)))
        elif fast:
            outbox.release(_checked(subject, target, fast))
    for alike in failed.values():
        _try_failures(subject, alike)
    for target in targets:
        outbox.stop_holding(target.cell)


def _plainly(subject: Stages, target: Target, why: str) -> Reports:
    subject.batch.reopen(target)
    compile_plainly(subject, target)
    return _with(subject.batch.outbox.take(target.cell), path_reason=why)


def _try_failures(subject: Stages, alike: list[tuple[Target, Reports]]) -> None:
    release, is_confirmed = subject.batch.outbox.release, False
    for place, (target, fast) in enumerate(alike):
        failure = _failure_in(fast)
        if failure and failure["cause"] == "lab":
            release(fast)
        elif is_confirmed:
            release(_with(fast, shared_lowering=True, path_reason=FAILED_ALIKE))
        else:
            release(plain := _plainly(subject, target, FAILED_FIRST))
            is_confirmed = place == 0 and _kind_of(_failure_in(plain)) == _kind_of(failure)


def _checked(subject: Stages, target: Target, fast: Reports) -> Reports:
    plain = _plainly(subject, target, DIFFERED)
    if (failure := _failure_in(plain)) and failure["cause"] in ("lab", "timeout", "memory", "limit"):
        return fast
    answers = _answers(plain)
    if answers == _answers(fast):
        return _with(fast, plain_check="agreed")
    again = _plainly(subject, target, UNSTEADY)
    return _with(plain, plain_check="differed") if _answers(again) == answers else again


def _answers(reports: Reports) -> str:
    """Gives all that speed must not change."""

    def of_part(part: Any) -> list[Any]:
        lowering = [part.get("lowering", {}).get(name) for name in COMPARED_OF_LOWERING]
        return [*map(part.get, COMPARED), lowering, "failure" in part, [*map(of_part, part.get("methods", ()))]]

    return json.dumps([of_part(report["observation"]) for report in reports])


def _failure_in(reports: Reports) -> Failure | None:
    return next((each["observation"]["failure"] for each in reports if "failure" in each["observation"]), None)


def _kind_of(failure: Failure | None) -> object:
    return failure and (failure["stage"], failure["cause"], ADDRESS.sub("", failure["message"]))


def _with(reports: Reports, **facts: Any) -> Reports:
    """Adds facts to the first report, which is of the compile step."""
    first: Any = reports[0]["observation"]
    first.update(facts)
    return reports
