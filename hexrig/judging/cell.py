"""The findings on one cell, in the order in which they decide its verdict."""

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
from hexrig.judging.diagnosis.rules.runtime import WEIGHT_SHARING
from hexrig.judging.fusion import fusions
from hexrig.judging.graph_checks import broken_rules, scale_mismatches
from hexrig.judging.lab_faults import diagnostics_of
from hexrig.judging.wrong_numbers import Wording, WrongNumbers, clipping_warning
from hexrig.observation import Blob, CompileObservation, ExecuteObservation, Failure, Stage
from hexrig.result import (
    CASE_WARNING,
    SCALE_MISMATCH,
    Accuracy,
    Blame,
    Delegation,
    Diagnostic,
    Fusion,
    Verdict,
)
from hexrig.values.counts import counted
from hexrig.values.figures import spell_figure
from hexrig.values.socs import HTP_ARCH_BY_SOC, SOCS_WITHOUT_FP16

MAX_CPU_OPS_TOLD = MAX_METRICS_TOLD = 3
Problem = tuple[tuple[str, ...], Wording]
"""The checks that fail, with the words for it."""
STAGE_NAMES = {
    Stage.SETUP: "Setting up",
    Stage.CASE: "Loading the case or running it in PyTorch",
    Stage.EXPORT: "torch.export",
    Stage.QUANTIZE: "Quantization",
    Stage.LOWER: "Lowering",
    Stage.EXECUTE: "It compiled, but the run",
}


@dataclass(frozen=True)
class Finding:
    """A verdict that applies to a cell, with its reason, and its cause for the signature."""

    verdict: Verdict
    summary: str
    cause: str | None = None
    failed_checks: tuple[str, ...] = field(default=())
    former_cause: str | None = None


@dataclass
class Cell:
    """One cell's observations, with all that the rules work out from them."""

    precision: str
    soc: str
    expect: Expectation
    compiled: CompileObservation
    executed: ExecuteObservation | None
    read: Read
    case: str

    def __post_init__(self) -> None:
        """Lets a subclass fill in what follows from its observations."""

    def findings(self) -> Iterator[Finding]:
        """Yields the verdicts that apply, in their order. The first is taken."""
        if self.failure and self.failure.stage is Stage.CASE:
            yield self._error(Verdict.INVALID, self.failure)
        if self._lacks_precision():
            yield Finding(Verdict.UNSUPPORTED, f"{self.soc} has no {self.precision}", self.precision)
        if self.failure and any(found.kind == WEIGHT_SHARING.name for found in self.diagnostics):
            yield Finding(
                Verdict.UNSUPPORTED, f"It compiled, but did not run. {WEIGHT_SHARING.advice}", "shared_weights"
            )
        if self.failure:
            yield self._error(Verdict.COMPILE_ERROR if self.compiled.failure else Verdict.RUN_ERROR, self.failure)
        yield from self._impossible_checks()
        assert self.delegation
        # Wrong numbers from the CPU alone say nothing of the HTP, but are still never a pass.
        if self.delegation.partitions:
            yield from self._mismatch()
        yield from self._fallback(self.delegation)
        yield from self._mismatch()
        yield from self._unfused()
        if self.accuracy and self.accuracy.awaits_score:
            yield Finding(Verdict.INFRA_ERROR, "The case's metric() has not seen the program's outputs", "unscored")
        yield self._good(self.delegation)

    @property
    def failure(self) -> Failure | None:
        """Gives the failure of the compile step or of the run, if either had one."""
        return self.compiled.failure or (self.executed.failure if self.executed else None)

    @cached_property
    def exported(self) -> Graph | None:
        """Gives the graph as it was exported."""
        return self._graph(self.compiled.exported_graph)

    @cached_property
    def lowered(self) -> Graph | None:
        """Gives the graph as the partitioner left it."""
        return self._graph(self.compiled.lowering.graph if self.compiled.lowering else None)

    def _graph(self, blob: Blob | None) -> Graph | None:
        return _parsed_graph(self.read(blob)) if blob else None

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Gives what the logs and the graph show, with the root of a failure first."""
        of_compile = diagnostics_of(self.compiled, self.read)
        of_run = diagnostics_of(self.executed, self.read) if self.executed else []
        from_logs = of_run + of_compile if self.executed and self.executed.failure else of_compile + of_run
        of_case = [*map(_slip, self.compiled.warnings)]
        if self.compiled.clipping and self.accuracy and any(each.failed_checks for each in self.accuracy.outputs):
            of_case.append(clipping_warning(self.compiled.clipping))
        return (*from_logs, *of_case, *(scale_mismatches(self.lowered) if self.lowered else ()))

    @cached_property
    def delegation(self) -> Delegation | None:
        """Gives what is on the HTP and on the CPU, if there is a program."""
        lowering = self.compiled.lowering
        return delegation_of(lowering, self.expect.cpu_ops) if lowering and self.compiled.program else None

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """Gives the figures and the failed checks, if the program ran."""
        if self.executed is None or self.failure:
            return None
        thresholds = Thresholds.of(self.precision, self.expect)
        compiled = self.compiled
        accuracy = measure_accuracy(compiled.outputs, compiled.samples, self.executed.outputs, thresholds, self.read)
        return with_metrics(accuracy, self.precision, self.expect, compiled, self.executed.scores, self.read)

    @cached_property
    def fusions(self) -> tuple[Fusion, ...]:
        """Gives each place where two ops could be fused."""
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

    def _error(self, verdict: Verdict, failure: Failure) -> Finding:
        root = self.diagnostics[0]
        reason = failure.message if verdict is Verdict.INVALID else root.message
        about = f" on {root.op}" if root.op else ""
        log = (self.executed if self.executed and not self.compiled.failure else self.compiled).log
        former = former_signature(failure, decode_log(self.read(log)) if log else "")
        return Finding(verdict, f"{STAGE_NAMES[failure.stage]} failed{about}: {reason}", root.signature, (), former)

    def _impossible_checks(self) -> Iterator[Finding]:
        """Finds what the case expects that could never fail."""
        parts = self.compiled.methods or [self.compiled]
        references = [reference for part in parts for sample in part.samples for reference in sample.references]
        is_quantized = not self.precision.startswith("fp16")
        if is_quantized and "integer_reference" in self.expect.checks and not any(r.integer_op for r in references):
            summary = "The case asks for integer_reference, but no output is a mul or add of two quantized tensors"
            yield Finding(Verdict.INVALID, summary, "integer_reference")
        if unmeasured := unmeasured_limit(self.expect, self.compiled):
            yield Finding(Verdict.INVALID, unmeasured, "metrics")
        if self._needs_any_of({fact for part in parts if part.lowering for fact in part.lowering.lost}):
            summary = "hexrig can't see inside this build's lowering, so it can't check the graph or the fusions"
            yield Finding(Verdict.INFRA_ERROR, summary, "lost_hook")

    def _needs_any_of(self, lost: set[str]) -> bool:
        """Tells whether one of the cell's checks depends on a fact that the worker could not get."""
        if "graph" not in lost:
            return "schematics" in lost and any(each.expected for each in self.fusions)
        arch, expect = HTP_ARCH_BY_SOC[self.soc], self.expect
        may_fuse = self.exported and fusions(self.exported, Graph(nodes=()), [], arch, self.precision)
        return bool(may_fuse or expect.fusions or expect.graph or "matching_scales" in expect.checks)

    def wrong_numbers(self) -> list[Problem]:
        """Gives a problem for each output that fails a check."""
        if self.accuracy is None:
            return []
        numbers = WrongNumbers(self.accuracy, self.compiled, self.exported, self.lowered, self.case)
        wording = numbers.wording() if numbers.outputs else None
        return [(output.failed_checks, wording) for output in numbers.outputs if wording]

    def wrong_graph(self) -> Iterator[Problem]:
        """Yields a problem for each of the case's checks that the lowered graph fails."""
        for op, reason in broken_rules(self.lowered, self.expect.graph) if self.lowered else ():
            yield ("graph",), Wording(f"The lowered graph is wrong: {reason}", f"{op}:graph")
        for warning in self.diagnostics if "matching_scales" in self.expect.checks else ():
            if warning.kind == SCALE_MISMATCH:
                yield ("matching_scales",), Wording(warning.message, f"{warning.op}:matching_scales")

    def _mismatch(self) -> Iterator[Finding]:
        of_metrics = [
            (("metric",), Wording(f"The metric fails: {reason}", f"model({self.case}):metric:{name}"))
            for name, reason in (self.accuracy.failed_metrics if self.accuracy else {}).items()
        ]
        if problems := [*self.wrong_numbers(), *of_metrics, *self.wrong_graph()]:
            checks = tuple(dict.fromkeys(check for checks, _ in problems for check in checks))
            summary, cause, former_cause = problems[0][1]
            others = f". {counted(len(problems) - 1, 'more fault')} beside it" if len(problems) > 1 else ""
            yield Finding(Verdict.MISMATCH, summary + others + _on_cpu(self.delegation), cause, checks, former_cause)

    def _fallback(self, delegation: Delegation) -> Iterator[Finding]:
        if left := [node for node in delegation.cpu_nodes if not node.allowed]:
            # A node whose partition was dropped is most often a bystander of one that was refused.
            left.sort(key=lambda node: node.cause == "partitioner")
            summary = f"{left[0].op} is left on the CPU{_more(left)}: {left[0].reason}"
            yield Finding(Verdict.FALLBACK, summary, ",".join(sorted({f"{n.op}:{n.cause}" for n in left})))
        elif not delegation.partitions and not delegation.cpu_nodes:
            yield Finding(Verdict.FALLBACK, "Nothing is on the HTP: lowering removed every op", "no_ops")

    def _unfused(self) -> Iterator[Finding]:
        if missing := [fusion for fusion in self.fusions if fusion.expected and fusion.fused is False]:
            evidence = f": {missing[0].evidence}" if missing[0].evidence else ""
            summary = f"{missing[0].pattern} should be fused, and is not{_more(missing)}{evidence}"
            yield Finding(Verdict.UNFUSED, summary, ",".join(sorted({fusion.pattern for fusion in missing})))
        found = {fusion.pattern for fusion in self.fusions}
        for pattern, expected in self.expect.fusions.items():
            if expected and pattern not in found:
                yield Finding(Verdict.UNFUSED, f"The case expects {pattern} fused, but has no such pair", pattern)

    def _good(self, delegation: Delegation) -> Finding:
        count = delegation.partitions
        where = f"{count} HTP partition{'' if count == 1 else 's'}"
        if delegation.cpu_ops:
            why = "the recipe says" if any(n.reason == ASKED for n in delegation.cpu_nodes) else "the case allows"
            where += f", with {', '.join(sorted(set(delegation.cpu_ops)))} on the CPU as {why}"
        if self.accuracy is None:
            return Finding(Verdict.COMPILED, f"It compiled to {where}, and was not run")
        sqnr_db = self.accuracy.sqnr_db
        summary = f"It ran in {where}, " + ("and is right" if sqnr_db is None else f"at {sqnr_db:.1f} dB")
        if any(output.min_sqnr_db is not None for output in self.accuracy.outputs):
            half_db, rounding_db = self.accuracy.half_sqnr_db, self.accuracy.rounding_sqnr_db
            cause, figure = ("rounding", rounding_db) if half_db is None else ("half precision", half_db)
            summary += f"; {cause} alone gives {figure:.1f} dB in PyTorch"
        figures = [f"{name} is {spell_figure(each.program)}" for name, each in self.accuracy.metrics.items()]
        return Finding(Verdict.PASS, "; ".join([summary, *figures[:MAX_METRICS_TOLD]]))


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
