"""Decides what a study looks at and what its trial runs must meet, and judges its run on the portable kernels."""

import re
from typing import Any

from hexrig.case import Expectation
from hexrig.findings import Experiment, Outcome, Varied
from hexrig.judging.accuracy import Thresholds, measure_accuracy
from hexrig.judging.accuracy.metrics import Read
from hexrig.observation import CompileObservation, ExecuteObservation
from hexrig.result import Judgement, Verdict
from hexrig.triage.likeness import is_quantizers_loss, metrics_lost_by

MAX_MESSAGE_CHARS = 200


def failed_sample(failed: Judgement) -> int:
    """Picks the sample to study: one in which the HTP fails a check, or else one in which the quantizer does."""
    if failed.onset:
        return failed.onset.sample
    wrong = [output for output in failed.accuracy.outputs if output.failed_checks] if failed.accuracy else []
    checks = [(output, check) for output in wrong for check in output.failed_checks]
    if not checks:
        return 0
    output, check = min(checks, key=lambda each: each[1] == "sqnr_float")
    if output.failed_sample is not None:
        return output.failed_sample
    # Release 0.1.0 stored each check's sample only in words.
    samples = dict(zip(output.failed_checks, re.findall(r" in sample (\d+)", output.explanation or ""), strict=False))
    return int(samples.get(check, 0))


def failed_method(failed: Judgement) -> str | None:
    """Picks the method to study, if there is a script: the one where the error starts, or the first that fails."""
    failing = (name for name, method in failed.methods.items() if method.verdict is failed.verdict)
    return failed.onset.method if failed.onset else next(failing, None)


def traces_loss(failed: Judgement, limits: Thresholds) -> bool:
    """Tells whether the quantizer's loss fails a metric or the check against float, alone or as the larger part."""
    if metrics_lost_by(failed, "quantized"):
        return True
    accuracy = failed.accuracy
    if not accuracy or accuracy.quantizer_sqnr_db is None or "sqnr_float" not in failed.failed_checks:
        return False
    is_larger_part = accuracy.sqnr_db is not None and accuracy.quantizer_sqnr_db < accuracy.sqnr_db
    return is_quantizers_loss(failed, limits.min_sqnr_float_db) or (is_larger_part and len(failed.failed_checks) == 1)


def why_irreducible(failed: Judgement) -> str | None:
    """Says why a failure cannot be reduced, or gives None if it can.

    A part that lacks the ops which the case asks for would fail too, and prove nothing.
    """
    lacks_pair = failed.verdict is Verdict.UNFUSED and not any(each.fused is False for each in failed.fusions)
    if lacks_pair or failed.failed_checks == ("graph",):
        return "What fails is the case's own rule on the whole graph, which no part can be held to."
    if failed.failed_checks == ("metric",):
        return "What fails is the case's metric of the whole model's outputs, which no part can be held to."
    return None


def expectation_of_part(expect: Expectation, failed: Judgement) -> dict[str, Any]:
    """Gives the `expect` for a part of a case: its limits, and of its other demands only those that failed."""
    part = {
        "graph": (),
        "task": None,
        "metrics": {},
        "checks": tuple(check for check in expect.checks if check in failed.failed_checks),
        "fusions": expect.fusions if failed.verdict is Verdict.UNFUSED else {},
    }
    return expect.model_copy(update=part).model_dump(mode="json", exclude_defaults=True)


def portable_experiment(
    failed: Judgement, compiled: CompileObservation, executed: ExecuteObservation | None, limits: Thresholds, read: Read
) -> Experiment:
    """Judges a run on ExecuTorch's portable CPU kernels, which shows whether the fault needs the backend."""

    def experiment(outcome: Outcome, summary: str) -> Experiment:
        return Experiment(varied=Varied.KERNELS, value="portable", outcome=outcome, summary=summary)

    if failure := compiled.failure or (executed.failure if executed else None):
        reason = " ".join(failure.message.split())[:MAX_MESSAGE_CHARS]
        return experiment(Outcome.NO_ANSWER, f"It does not run on them: {reason}")
    assert executed
    accuracy = measure_accuracy(compiled.outputs, compiled.samples, executed.outputs, limits, read)
    # No kernel can make up for the quantizer's loss.
    excused = {"sqnr_float"} if traces_loss(failed, limits) else set()
    if wrong := next((output for output in accuracy.outputs if set(output.failed_checks) - excused), None):
        outcome = Outcome.SAME if failed.verdict is Verdict.MISMATCH else Outcome.DIFFERENT
        return experiment(outcome, f"{wrong.name} ({wrong.op}) is wrong: {wrong.explanation}.")
    return experiment(
        Outcome.GONE, "It is right" + ("." if accuracy.sqnr_db is None else f", at {accuracy.sqnr_db:.1f} dB.")
    )
