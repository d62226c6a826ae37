"""Decides what a study's trial runs must meet, and judges its run on the portable kernels."""

from typing import Any

from hexrig.case import Expectation
from hexrig.findings import Experiment, Outcome, Varied
from hexrig.judging.accuracy import Thresholds, measure_accuracy
from hexrig.judging.accuracy.metrics import Read
from hexrig.observation import CompileObservation, ExecuteObservation
from hexrig.result import Judgement, Verdict

MAX_MESSAGE_CHARS = 200


def worst_sample(failed: Judgement) -> int:
    """Gives the index of the sample in which the first wrong output is worst, or else 0."""
    outputs = failed.accuracy.outputs if failed.accuracy else ()
    return next((output.worst_sample or 0 for output in outputs if output.failed_checks), 0)


def why_irreducible(failed: Judgement) -> str | None:
    """Says why a failure cannot be reduced, or gives None if it can.

    A part that lacks the ops which the case asks for would fail too, and prove nothing.
    """
    lacks_pair = failed.verdict is Verdict.UNFUSED and not any(each.fused is False for each in failed.fusions)
    if lacks_pair or failed.failed_checks == ("graph",):
        return "What fails is the case's own rule on the whole graph, which no part can be held to."
    return None


def expectation_of_part(expect: Expectation, failed: Judgement) -> dict[str, Any]:
    """Gives the `expect` for a part of a case: its limits, and of its other demands only those that failed."""
    part = {
        "graph": (),
        "task": None,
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
    if wrong := next((output for output in accuracy.outputs if output.failed_checks), None):
        outcome = Outcome.SAME if failed.verdict is Verdict.MISMATCH else Outcome.DIFFERENT
        return experiment(outcome, f"{wrong.name} ({wrong.op}) is wrong: {wrong.explanation}.")
    return experiment(
        Outcome.GONE, "It is right" + ("." if accuracy.sqnr_db is None else f", at {accuracy.sqnr_db:.1f} dB.")
    )
