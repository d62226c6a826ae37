"""Decides whether a drawn case's failure is beyond doubt. A hunt tries thousands, so a near miss is no finding.

The limits lie well under what the pipeline's screening lets rounding do to a case.
"""

from hexrig.findings import Outcome, Triage, Varied
from hexrig.observation import Stage
from hexrig.result import Judgement, OutputAccuracy, Verdict

MIN_QUANTIZER_DB = 20.0
MAX_DB_AT_8_BITS = 16.0
MAX_DB = 28.0
# A few booleans may flip at near-ties.
MAX_DB_OF_INTEGERS = 10.0
BEYOND_ROUNDING = {"shape", "dtype", "nonfinite", "zeros", "indices", "elements"}


def is_error_or_wrong(judgement: Judgement) -> bool:
    """Tells whether a result is of the kinds that a hunt is after. An op on the CPU is not."""
    return judgement.verdict in (Verdict.MISMATCH, Verdict.COMPILE_ERROR, Verdict.RUN_ERROR)


def is_clear(judgement: Judgement, precision: str) -> bool:
    """Tells whether a result is an error of the backend's, or is more wrong than rounding could make it."""
    if judgement.verdict is not Verdict.MISMATCH:
        # Lowering traces the graph again, which fails where a shape depends on the data.
        is_untraceable = any("GuardOnDataDependent" in each.message for each in judgement.diagnostics[:1])
        return is_error_or_wrong(judgement) and judgement.stage is not Stage.EXPORT and not is_untraceable
    accuracy = judgement.accuracy
    if accuracy is None or (accuracy.quantizer_sqnr_db is not None and accuracy.quantizer_sqnr_db < MIN_QUANTIZER_DB):
        return False
    return any(_is_far_off(output, precision) for output in accuracy.outputs)


def _is_far_off(output: OutputAccuracy, precision: str) -> bool:
    if not BEYOND_ROUNDING.isdisjoint(output.failed_checks):
        return True
    limits_db = {"integers": MAX_DB_OF_INTEGERS, "sqnr": MAX_DB_AT_8_BITS if precision.startswith("8a") else MAX_DB}
    return any(
        check in output.failed_checks and output.sqnr_db is not None and output.sqnr_db < limit_db
        for check, limit_db in limits_db.items()
    )


def is_confirmed(triage: Triage, verdict: Verdict) -> bool:
    """Tells whether a triage saw the failure again, and saw no sign that it is flaky or not the backend's."""
    outcomes = {(each.varied, each.outcome) for each in triage.experiments}
    is_cpu_wrong_too = verdict is Verdict.MISMATCH and (Varied.KERNELS, Outcome.SAME) in outcomes
    if is_cpu_wrong_too or (Varied.NOTHING, Outcome.GONE) in outcomes:
        return False
    return triage.reduced is not None or (Varied.NOTHING, Outcome.SAME) in outcomes
