"""The verdict on a cell: a pure function of its observations, the same for phones and the emulator."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from hexrig.case import Expectation
from hexrig.graph import Graph
from hexrig.judging.accuracy import Thresholds, measure_accuracy, unmeasured_limit, with_metrics
from hexrig.judging.accuracy.metrics import Read
from hexrig.judging.delegation import ASKED, delegation_of
from hexrig.judging.diagnosis import decode_log, former_signature
from hexrig.judging.form import MAX_DIAGNOSTICS, RULES_VERSION, sentence
from hexrig.judging.fusion import fusions
from hexrig.judging.graph_checks import broken_rules, scale_mismatches
from hexrig.judging.lab_faults import diagnostics_of
from hexrig.judging.timed_runs import latency_of
from hexrig.judging.wrong_numbers import Wording, WrongNumbers, clipping_warning
from hexrig.latency import Latency
from hexrig.observation import Blob, CompileObservation, ExecuteObservation, Executor, Failure, Stage
from hexrig.result import (
    CASE_WARNING,
    SCALE_MISMATCH,
    Accuracy,
    Blame,
    Delegation,
    Diagnostic,
    Fusion,
    Judgement,
    Verdict,
)
from hexrig.values.counts import counted
from hexrig.values.figures import spell_figure
from hexrig.values.socs import HTP_ARCH_BY_SOC, SOCS_WITHOUT_FP16

MAX_CPU_OPS_TOLD = MAX_METRICS_TOLD = 3
STAGE_NAMES = {
    Stage.SETUP: "Setting up",
    Stage.CASE: "Loading the case or running it in PyTorch",
    Stage.EXPORT: "torch.export",
    Stage.QUANTIZE: "Quantization",
    Stage.LOWER: "Lowering",
    Stage.EXECUTE: "It compiled, but the run",
}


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
    cell = _Cell(precision, soc, expect, compiled, executed, read, case)
    finding = next(cell.findings())
    toolchain, former = compiled.toolchain, finding.former_cause
    facts: dict[str, Any] = toolchain.model_dump(exclude={"torch", "torchao"}) if toolchain else {}
    if executed:
        facts |= {"executor": executed.executor, "serial": executed.serial, "latency": _latency(executed, read)}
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
        program_bytes=compiled.program.size if compiled.program else None,
        **facts,
    )


@dataclass(frozen=True)
class _Finding:
    verdict: Verdict
    summary: str
    cause: str | None = None
    failed_checks: tuple[str, ...] = field(default=())
    former_cause: str | None = None


@dataclass
class _Cell:
    precision: str
    soc: str
    expect: Expectation
    compiled: CompileObservation
    executed: ExecuteObservation | None
    read: Read
    case: str

    def findings(self) -> Iterator[_Finding]:
        """Yields the verdicts that apply, in their order. The first is taken."""
        if self.failure and self.failure.stage is Stage.CASE:
            yield self._error(Verdict.INVALID, self.failure)
        if self._lacks_precision():
            yield _Finding(Verdict.UNSUPPORTED, f"{self.soc} has no {self.precision}", self.precision)
        if self.failure:
            yield self._error(Verdict.COMPILE_ERROR if self.compiled.failure else Verdict.RUN_ERROR, self.failure)
        yield from self._missing_integer_op()
        if unmeasured := unmeasured_limit(self.expect, self.compiled):
            yield _Finding(Verdict.INVALID, unmeasured, "metrics")
        assert self.delegation
        # Wrong numbers from the CPU alone say nothing of the HTP, but are still never a pass.
        if self.delegation.partitions:
            yield from self._mismatch()
        yield from self._fallback(self.delegation)
        yield from self._mismatch()
        yield from self._unfused()
        if self.accuracy and self.accuracy.awaits_score:
            yield _Finding(Verdict.INFRA_ERROR, "The case's metric() has not seen the program's outputs", "unscored")
        yield self._good(self.delegation)

    @property
    def failure(self) -> Failure | None:
        return self.compiled.failure or (self.executed.failure if self.executed else None)

    @cached_property
    def exported(self) -> Graph | None:
        return self._graph(self.compiled.exported_graph)

    @cached_property
    def lowered(self) -> Graph | None:
        return self._graph(self.compiled.lowering.graph if self.compiled.lowering else None)

    def _graph(self, blob: Blob | None) -> Graph | None:
        return _parsed_graph(self.read(blob)) if blob else None

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        of_compile = diagnostics_of(self.compiled, self.read)
        of_run = diagnostics_of(self.executed, self.read) if self.executed else []
        from_logs = of_run + of_compile if self.executed and self.executed.failure else of_compile + of_run
        of_case = [*map(_slip, self.compiled.warnings)]
        if self.compiled.clipping and self.accuracy and any(each.failed_checks for each in self.accuracy.outputs):
            of_case.append(clipping_warning(self.compiled.clipping))
        return (*from_logs, *of_case, *(scale_mismatches(self.lowered) if self.lowered else ()))

    @cached_property
    def delegation(self) -> Delegation | None:
        lowering = self.compiled.lowering
        return delegation_of(lowering, self.expect.cpu_ops) if lowering and self.compiled.program else None

    @cached_property
    def accuracy(self) -> Accuracy | None:
        if self.executed is None or self.failure:
            return None
        thresholds = Thresholds.of(self.precision, self.expect)
        compiled = self.compiled
        accuracy = measure_accuracy(compiled.outputs, compiled.samples, self.executed.outputs, thresholds, self.read)
        return with_metrics(accuracy, self.precision, self.expect, compiled, self.executed.scores, self.read)

    @cached_property
    def fusions(self) -> tuple[Fusion, ...]:
        exported, lowering = self.exported, self.compiled.lowering
        if not (exported and self.lowered and lowering and self.compiled.program):
            return ()
        schematics = [self.read(blob).decode(errors="replace") if blob else None for blob in lowering.schematics]
        found = fusions(exported, self.lowered, schematics, HTP_ARCH_BY_SOC[self.soc], self.precision)
        return tuple(self._as_the_case_expects(fusion) for fusion in found)

    def _as_the_case_expects(self, fusion: Fusion) -> Fusion:
        expected = self.expect.fusions.get(fusion.pattern, fusion.expected)
        if expected == fusion.expected:
            return fusion
        constraint = None if expected else "the case does not expect it"
        return fusion.model_copy(update={"expected": expected, "constraint": constraint})

    def _lacks_precision(self) -> bool:
        said_so = any(found.kind == "precision_unsupported" for found in self.diagnostics)
        return self.precision.startswith("fp16") and (said_so or self.soc in SOCS_WITHOUT_FP16)

    def _error(self, verdict: Verdict, failure: Failure) -> _Finding:
        root = self.diagnostics[0]
        reason = failure.message if verdict is Verdict.INVALID else root.message
        about = f" on {root.op}" if root.op else ""
        log = (self.executed if self.executed and not self.compiled.failure else self.compiled).log
        former = former_signature(failure, decode_log(self.read(log)) if log else "")
        return _Finding(verdict, f"{STAGE_NAMES[failure.stage]} failed{about}: {reason}", root.signature, (), former)

    def _missing_integer_op(self) -> Iterator[_Finding]:
        references = [reference for sample in self.compiled.samples for reference in sample.references]
        is_quantized = not self.precision.startswith("fp16")
        if is_quantized and "integer_reference" in self.expect.checks and not any(r.integer_op for r in references):
            summary = "The case asks for integer_reference, but no output is a mul or add of two quantized tensors"
            yield _Finding(Verdict.INVALID, summary, "integer_reference")

    def _mismatch(self) -> Iterator[_Finding]:
        problems: list[tuple[tuple[str, ...], Wording]] = []
        if self.accuracy:
            numbers = WrongNumbers(self.accuracy, self.compiled, self.exported, self.lowered, self.case)
            wording = numbers.wording() if numbers.outputs else None
            problems += [(output.failed_checks, wording) for output in numbers.outputs if wording]
            for name, reason in self.accuracy.failed_metrics.items():
                problems.append(
                    (("metric",), Wording(f"The metric fails: {reason}", f"model({self.case}):metric:{name}"))
                )
        for op, reason in broken_rules(self.lowered, self.expect.graph) if self.lowered else ():
            problems.append((("graph",), Wording(f"The lowered graph is wrong: {reason}", f"{op}:graph")))
        for warning in self.diagnostics if "matching_scales" in self.expect.checks else ():
            if warning.kind == SCALE_MISMATCH:
                problems.append((("matching_scales",), Wording(warning.message, f"{warning.op}:matching_scales")))
        if problems:
            checks = tuple(dict.fromkeys(check for checks, _ in problems for check in checks))
            summary, cause, former_cause = problems[0][1]
            others = f". {counted(len(problems) - 1, 'more fault')} beside it" if len(problems) > 1 else ""
            yield _Finding(Verdict.MISMATCH, summary + others + _on_cpu(self.delegation), cause, checks, former_cause)

    def _fallback(self, delegation: Delegation) -> Iterator[_Finding]:
        if left := [node for node in delegation.cpu_nodes if not node.allowed]:
            # A node whose partition was dropped is most often a bystander of one that was refused.
            left.sort(key=lambda node: node.cause == "partitioner")
            summary = f"{left[0].op} is left on the CPU{_more(left)}: {left[0].reason}"
            yield _Finding(Verdict.FALLBACK, summary, ",".join(sorted({f"{n.op}:{n.cause}" for n in left})))
        elif not delegation.partitions and not delegation.cpu_nodes:
            yield _Finding(Verdict.FALLBACK, "Nothing is on the HTP: lowering removed every op", "no_ops")

    def _unfused(self) -> Iterator[_Finding]:
        if missing := [fusion for fusion in self.fusions if fusion.expected and fusion.fused is False]:
            evidence = f": {missing[0].evidence}" if missing[0].evidence else ""
            summary = f"{missing[0].pattern} should be fused, and is not{_more(missing)}{evidence}"
            yield _Finding(Verdict.UNFUSED, summary, ",".join(sorted({fusion.pattern for fusion in missing})))
        found = {fusion.pattern for fusion in self.fusions}
        for pattern, expected in self.expect.fusions.items():
            if expected and pattern not in found:
                yield _Finding(Verdict.UNFUSED, f"The case expects {pattern} fused, but has no such pair", pattern)

    def _good(self, delegation: Delegation) -> _Finding:
        count = delegation.partitions
        where = f"{count} HTP partition{'' if count == 1 else 's'}"
        if delegation.cpu_ops:
            why = "the recipe says" if any(n.reason == ASKED for n in delegation.cpu_nodes) else "the case allows"
            where += f", with {', '.join(sorted(set(delegation.cpu_ops)))} on the CPU as {why}"
        if self.accuracy is None:
            return _Finding(Verdict.COMPILED, f"It compiled to {where}, and was not run")
        sqnr_db = self.accuracy.sqnr_db
        summary = f"It ran in {where}, " + ("and is right" if sqnr_db is None else f"at {sqnr_db:.1f} dB")
        if any(output.min_sqnr_db is not None for output in self.accuracy.outputs):
            summary += f"; half precision alone gives {self.accuracy.half_sqnr_db:.1f} dB in PyTorch"
        figures = [f"{name} is {spell_figure(each.program)}" for name, each in self.accuracy.metrics.items()]
        return _Finding(Verdict.PASS, "; ".join([summary, *figures[:MAX_METRICS_TOLD]]))


def _latency(executed: ExecuteObservation, read: Read) -> Latency | None:
    run = executed.timed_run
    return latency_of(run, read) if run and executed.executor is Executor.DEVICE else None


# The cells of a batch share their graphs.
@lru_cache(maxsize=16)
def _parsed_graph(data: bytes) -> Graph:
    return Graph.model_validate_json(data)


def _slip(warning: str) -> Diagnostic:
    return Diagnostic(
        kind=CASE_WARNING, blame=Blame.PROGRAM, severity="warning", message=warning, signature=CASE_WARNING
    )


def _on_cpu(delegation: Delegation | None) -> str:
    ops = sorted(set(delegation.cpu_ops)) if delegation else []
    rest = f" and {len(ops) - MAX_CPU_OPS_TOLD} more" if len(ops) > MAX_CPU_OPS_TOLD else ""
    return f". On the CPU: {', '.join(ops[:MAX_CPU_OPS_TOLD])}{rest}" if ops else ""


def _more(items: list[Any]) -> str:
    return f" (and {len(items) - 1} more)" if len(items) > 1 else ""
