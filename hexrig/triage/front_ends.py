"""Judges a run through ONNX Runtime's QNN provider, which tells the SDK's faults from ExecuTorch's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hexrig.findings import Experiment, Outcome, Varied
from hexrig.graph import Graph
from hexrig.judging.accuracy import Thresholds, measure_accuracy
from hexrig.judging.accuracy.metrics import Read, as_real, load, load_output, rms
from hexrig.judging.diagnosis.lines import plain_text
from hexrig.observation import Blob, CompileObservation, ExecuteObservation, Failure, Stage
from hexrig.record import Record
from hexrig.result import Judgement, OutputAccuracy, Verdict
from hexrig.study import OnnxCase
from hexrig.triage.trials import MAX_MESSAGE_CHARS

ONNX_RUNTIME = "ONNX Runtime"
# Two answers are the same wrong one if they are this much nearer to each other than to the right one.
SAME_ERROR_SHARE = 0.2
FAILED_TO_COMPILE = "Failed to finalize QNN graph"
REJECTED_BY_VALIDATOR = "backendValidateOpConfig() failed"
LEFT_ON_CPU = "assigned to the default CPU EP"


class OnnxFacts(Record):
    """A case as an ONNX model, with the QNN provider's options and what it made of the model."""

    model: Blob
    options: dict[str, str]
    qnn_ops: tuple[str, ...] = ()
    avoids_quantizing: bool = False
    """The provider computes in floats what the quantized graph computes in integers."""


class Steps(NamedTuple):
    """What one target of a batch reported."""

    compiled: CompileObservation
    executed: ExecuteObservation | None = None

    @property
    def failure(self) -> Failure | None:
        """Gives the failure of either step."""
        return self.compiled.failure or (self.executed.failure if self.executed else None)


def front_end_experiment(outcome: Outcome, summary: str) -> Experiment:
    """Gives the experiment with ONNX Runtime, with what came of it."""
    return Experiment(varied=Varied.FRONT_END, value=ONNX_RUNTIME, outcome=outcome, summary=summary)


@dataclass(frozen=True)
class FrontEnds:
    """One failing case as ExecuTorch ran it, and as ONNX Runtime did on the CPU and on the HTP."""

    failed: Judgement
    executorch: Steps
    on_cpu: Steps
    on_htp: Steps
    facts: OnnxFacts | None
    limits: Thresholds
    read: Read

    def experiment(self) -> Experiment:
        """Tells whether the SDK has the fault without ExecuTorch."""
        if failure := self.on_cpu.failure:
            return front_end_experiment(Outcome.NO_ANSWER, f"It has no ONNX model that runs: {_reason(failure)}")
        if self.facts is None or not self._is_complete(self.on_cpu) or self._wrong(self.on_cpu):
            return front_end_experiment(Outcome.NO_ANSWER, "Its ONNX model differs from PyTorch already on the CPU.")
        failure = self.on_htp.failure
        return front_end_experiment(*(self._of_failure(failure) if failure else self._of_numbers(self.facts)))

    def onnx_case(self) -> OnnxCase:
        """Gives what it takes to show the fault with ONNX Runtime alone."""
        assert self.facts
        compiled, wrong = self.on_cpu.compiled, None if self.on_htp.failure else self._wrong(self.on_htp)
        sample = compiled.samples[wrong.failed_sample or 0 if wrong else 0]
        expected = tuple(each.quantized_value or each.float_value for each in sample.references)
        return OnnxCase(model=self.facts.model, options=self.facts.options, inputs=sample.inputs, expected=expected)

    def _of_failure(self, failure: Failure) -> tuple[Outcome, str]:
        log = self.read(self.on_htp.compiled.log).decode(errors="replace") if self.on_htp.compiled.log else ""
        root = self.failed.diagnostics[0].kind if self.failed.diagnostics else None
        if LEFT_ON_CPU in failure.message:
            if self.failed.verdict is Verdict.FALLBACK and REJECTED_BY_VALIDATOR in log:
                return Outcome.SAME, "QNN's validator rejects it there too."
            return Outcome.NO_ANSWER, "It leaves a part of the graph on the CPU."
        if FAILED_TO_COMPILE in failure.message:
            is_same = self.failed.stage is Stage.LOWER and root == "graph_prepare"
            return Outcome.SAME if is_same else Outcome.DIFFERENT, "The HTP's compiler fails on its graph."
        # A crash may be ONNX Runtime's own.
        return Outcome.DIFFERENT, f"It fails: {_reason(failure)}"

    def _of_numbers(self, facts: OnnxFacts) -> tuple[Outcome, str]:
        ops = ", ".join(facts.qnn_ops)
        if not facts.qnn_ops or not self._is_complete(self.on_htp):
            return Outcome.NO_ANSWER, "It gives QNN nothing to compute."
        if wrong := self._wrong(self.on_htp):
            if self._has_fractional_scale():
                return Outcome.NO_ANSWER, "QNN's resizing takes sizes and no scale, so both front ends lose the scale."
            if self.failed.verdict is Verdict.MISMATCH and self._errs_alike():
                return Outcome.SAME, f"It gives the same wrong numbers, with QNN's {ops}."
            return Outcome.DIFFERENT, f"It gives wrong numbers of its own, with QNN's {ops}: {wrong.explanation}."
        if facts.avoids_quantizing:
            return Outcome.NO_ANSWER, "It is right, but computes in floats what is quantized here."
        return Outcome.GONE, f"It is right, with QNN's {ops} and nothing on the CPU."

    def _has_fractional_scale(self) -> bool:
        blob = self.executorch.compiled.exported_graph
        nodes = Graph.model_validate_json(self.read(blob)).nodes if blob else ()
        scales = [
            value for node in nodes if "upsample" in node.op for name, value in node.args.items() if "scale" in name
        ]
        factors = (each for value in scales for each in (value if isinstance(value, list) else [value]))
        return any(isinstance(each, float) and not each.is_integer() for each in factors)

    def _is_complete(self, steps: Steps) -> bool:
        counts = [len(outputs) for outputs in steps.executed.outputs] if steps.executed else []
        return counts == [len(steps.compiled.outputs)] * len(steps.compiled.samples)

    def _wrong(self, steps: Steps) -> OutputAccuracy | None:
        assert steps.executed
        compiled = steps.compiled
        accuracy = measure_accuracy(compiled.outputs, compiled.samples, steps.executed.outputs, self.limits, self.read)
        # No front end can make up for the quantizer's loss.
        return next((output for output in accuracy.outputs if set(output.failed_checks) - {"sqnr_float"}), None)

    def _errs_alike(self) -> bool:
        """Tells whether both front ends give nearly the same numbers for each output that ExecuTorch gets wrong."""
        own, other = self.executorch, self.on_htp
        assert own.executed
        assert other.executed
        outputs = self.failed.accuracy.outputs if self.failed.accuracy else ()
        wrong = [
            (at, each.failed_sample or 0) for at, each in enumerate(outputs) if set(each.failed_checks) - {"sqnr_float"}
        ]
        for at, sample in wrong:
            output, reference = own.compiled.outputs[at], own.compiled.samples[sample].references[at]
            arrays = (
                load_output(output, own.executed.outputs[sample][output.position], self.read),
                load(other.executed.outputs[sample][at], self.read),
                load(reference.quantized_value or reference.float_value, self.read),
            )
            if len({each.shape for each in arrays}) > 1:
                return False
            ours, theirs, right = (np.nan_to_num(as_real(each), nan=1e6, posinf=1e6, neginf=-1e6) for each in arrays)
            if rms(ours - theirs) > SAME_ERROR_SHARE * rms(ours - right):
                return False
        return bool(wrong)


def _reason(failure: Failure) -> str:
    return plain_text(" ".join(failure.message.split()))[:MAX_MESSAGE_CHARS]
