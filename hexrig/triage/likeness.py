"""Decides whether another run shows the same fault as a failing one."""

from hexrig.findings import Outcome
from hexrig.result import Judgement, Verdict

# These checks all say that the HTP's numbers are off; which of them trips depends on the tensor's size and values.
NUMERIC_CHECKS = {"sqnr", "elements", "zeros", "integers", "indices", "nonfinite"}
QUANTIZER = "quantizer"


def is_quantizers_loss(judgement: Judgement, min_sqnr_float_db: float) -> bool:
    """Tells whether the quantized graph is too far from float, or misses a metric's limit, already in PyTorch."""
    return _is_far_from_float(judgement, min_sqnr_float_db) or bool(metrics_lost_by(judgement, "quantized"))


def metrics_lost_by(judgement: Judgement, stage: str) -> list[str]:
    """Names the metrics that first break their limits in the `float` module, the `quantized` graph or the `program`."""
    faults = judgement.accuracy.metric_faults if judgement.accuracy else {}
    return [name for name, first in faults.items() if first == stage]


def is_only_models_fault(judgement: Judgement) -> bool:
    """Tells whether all that is wrong is a metric whose limit the float module misses too."""
    others = metrics_lost_by(judgement, "quantized") + metrics_lost_by(judgement, "program")
    return judgement.failed_checks == ("metric",) and bool(metrics_lost_by(judgement, "float")) and not others


def _is_far_from_float(judgement: Judgement, min_sqnr_float_db: float) -> bool:
    alone_db = judgement.accuracy.quantizer_sqnr_db if judgement.accuracy else None
    return "sqnr_float" in judgement.failed_checks and alone_db is not None and alone_db < min_sqnr_float_db


def is_only_quantizers_loss(judgement: Judgement, min_sqnr_float_db: float) -> bool:
    """Tells whether the quantizer's loss is all that is wrong, so that the backend passes every check."""
    return judgement.verdict is Verdict.MISMATCH and _wrongs(judgement, min_sqnr_float_db) == {QUANTIZER}


def has_backends_fault(failed: Judgement, other: Judgement, min_sqnr_float_db: float) -> bool:
    """Tells whether another run fails one of a mismatch's checks of the backend, whatever the quantizer loses.

    A run with a new loss in the quantizer does not count, since the HTP is seldom near so poor a graph.
    """
    own, others = _wrongs(failed, min_sqnr_float_db), _wrongs(other, min_sqnr_float_db)
    return other.verdict is Verdict.MISMATCH and bool(own & others - {QUANTIZER}) and QUANTIZER not in others - own


def is_same_fault(failed: Judgement, other: Judgement, min_sqnr_float_db: float) -> bool:
    """Tells whether another run fails in the same way, or for a result with two faults in either way.

    Errors must have equal signatures. Other verdicts go by what is wrong, since their signatures name outputs and ops,
    which differ in a part of the graph.
    """
    if other.verdict is not failed.verdict:
        return False
    if failed.verdict is Verdict.MISMATCH:
        both_lose = all(is_quantizers_loss(each, min_sqnr_float_db) for each in (failed, other))
        return both_lose or has_backends_fault(failed, other, min_sqnr_float_db)
    if failed.verdict is Verdict.FALLBACK and (left := _left_on_cpu(failed)):
        return left[0] in _left_on_cpu(other)
    if failed.verdict is Verdict.UNFUSED and (missing := _unfused(failed)):
        return missing[0] in _unfused(other)
    return other.signature == failed.signature


def outcome_of(failed: Judgement, other: Judgement, min_sqnr_float_db: float) -> Outcome:
    """Tells whether the fault is the same in another run, is gone, has changed, or cannot be seen.

    Of a result with two faults it follows the backend's, since no experiment but fp16 changes the quantizer's.
    """
    if not other.verdict.is_conclusive or other.verdict is Verdict.UNSUPPORTED:
        return Outcome.NO_ANSWER
    has_two = is_quantizers_loss(failed, min_sqnr_float_db) and not is_only_quantizers_loss(failed, min_sqnr_float_db)
    if has_two and is_only_quantizers_loss(other, min_sqnr_float_db):
        return Outcome.GONE if set(_left_on_cpu(other)) <= set(_left_on_cpu(failed)) else Outcome.DIFFERENT
    if (has_backends_fault if has_two else is_same_fault)(failed, other, min_sqnr_float_db):
        return Outcome.SAME
    if failed.verdict is Verdict.UNFUSED:
        # A cell also passes where the fusion is not expected.
        fused = {fusion.pattern for fusion in other.fusions if fusion.fused}
        return Outcome.GONE if other.verdict.is_good and fused >= set(_unfused(failed)) else Outcome.NO_ANSWER
    # An op that newly stays on the CPU may only have taken the fault with it.
    has_lesser_fault = other.verdict is Verdict.UNFUSED or (
        other.verdict is Verdict.FALLBACK
        and _left_on_cpu(other)
        and set(_left_on_cpu(other)) <= set(_left_on_cpu(failed))
    )
    is_right = not (other.accuracy and any(output.failed_checks for output in other.accuracy.outputs))
    return Outcome.GONE if other.verdict.is_good or (has_lesser_fault and is_right) else Outcome.DIFFERENT


def _wrongs(judgement: Judgement, min_sqnr_float_db: float) -> set[str]:
    checks = {"numbers" if check in NUMERIC_CHECKS else check for check in judgement.failed_checks} - {"sqnr_float"}
    if metrics_lost_by(judgement, "quantized") and not metrics_lost_by(judgement, "program"):
        checks.discard("metric")
    return checks | {QUANTIZER} if is_quantizers_loss(judgement, min_sqnr_float_db) else checks or {"sqnr_float"}


def _left_on_cpu(judgement: Judgement) -> list[tuple[str, str]]:
    nodes = judgement.delegation.cpu_nodes if judgement.delegation else ()
    return [(node.op, node.cause) for node in nodes if not node.allowed]


def _unfused(judgement: Judgement) -> list[str]:
    return [fusion.pattern for fusion in judgement.fusions if fusion.expected and fusion.fused is False]
