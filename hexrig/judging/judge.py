"""The verdict on a cell: a pure function of its observations, the same for phones and the emulator."""

from typing import Any

from hexrig.case import Expectation
from hexrig.judging.accuracy.metrics import Read
from hexrig.judging.cell import Cell
from hexrig.judging.form import MAX_DIAGNOSTICS, RULES_VERSION, sentence
from hexrig.judging.scripted_cell import ScriptedCell
from hexrig.judging.shared_weights import shares_weights
from hexrig.judging.timed_runs import latency_of
from hexrig.latency import Latency
from hexrig.observation import CompileObservation, ExecuteObservation, Executor
from hexrig.result import (
    CompilePath,
    Judgement,
)


def judge(
    precision: str,
    soc: str,
    expect: Expectation,
    compiled: CompileObservation,
    executed: ExecuteObservation | None,
    read: Read,
    case: str = "",
) -> Judgement:
    """Gives a cell's verdict and figures from its observations, which must be free of lab faults.

    `case` is the case's id, by which a whole model's mismatches are grouped.
    """
    cell = (ScriptedCell if compiled.script else Cell)(precision, soc, expect, compiled, executed, read, case)
    finding = next(cell.findings())
    toolchain, former = compiled.toolchain, finding.former_cause
    facts: dict[str, Any] = toolchain.model_dump(exclude={"torch", "torchao"}) if toolchain else {}
    if executed:
        facts |= {"executor": executed.executor, "serial": executed.serial, "latency": _latency(executed, read)}
    if isinstance(cell, ScriptedCell):
        facts |= {"methods": cell.method_results(), "shares_weights": shares_weights(compiled), "onset": cell.onset}
    if failure := cell.failure:
        facts |= {"stage": failure.stage, "traceback": failure.traceback}
    return Judgement(
        verdict=finding.verdict,
        summary=sentence(finding.summary),
        signature=finding.cause and f"{finding.verdict}:{finding.cause}",
        former_signature=f"{finding.verdict}:{former}" if former not in (None, finding.cause) else None,
        failed_checks=finding.failed_checks,
        rules_version=RULES_VERSION,
        accuracy=cell.accuracy,
        delegation=cell.delegation,
        fusions=cell.fusions,
        diagnostics=cell.diagnostics[:MAX_DIAGNOSTICS],
        adjustments=compiled.adjustments or (),
        kept=None if compiled.adjustments is None else compiled.kept,
        content_digest=compiled.content_digest,
        bits=compiled.bits,
        path=CompilePath.FAST if compiled.shared_lowering else CompilePath.PLAIN if compiled.path_reason else None,
        path_reason=compiled.path_reason and sentence(compiled.path_reason),
        program_bytes=compiled.program.size if compiled.program else None,
        **facts,
    )


def _latency(executed: ExecuteObservation, read: Read) -> Latency | None:
    run = executed.timed_run
    return latency_of(run, read) if run and executed.executor is Executor.DEVICE else None
