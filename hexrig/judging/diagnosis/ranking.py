"""Folds consequences into their causes, and puts the root cause first."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from math import inf

from hexrig.judging.diagnosis.finding import Finding
from hexrig.judging.diagnosis.op_names import without_overload
from hexrig.judging.diagnosis.rule import Area, Role
from hexrig.judging.diagnosis.rules.process import EXCEPTION, UNKNOWN_ERROR, UNKNOWN_QNN_ERROR
from hexrig.result import Blame

# Room for a traceback between a cause and its consequence. Further off, it is another run's fault.
MAX_CONSEQUENCE_GAP_LINES = 150
MAX_DETAIL_GAP_LINES = 6
# Lower codes are private to one of QNN's layers.
FIRST_QNN_API_ERROR = 1000


def rank(findings: Sequence[Finding]) -> list[Finding]:
    """Folds consequences into their causes, and sorts the root cause first. `findings` are in the log's order."""
    _add_details(findings)
    # Some layers name the cause last, and where two streams share a file a traceback can overtake it.
    remaining = _fold(_fold(findings, backwards=False)[::-1], backwards=True)[::-1]
    rejections = Rejections(remaining)
    ranked: list[Finding] = []
    for finding in sorted(remaining, key=_tier):
        ranked += rejections.with_cause(finding)
    return list(dict.fromkeys(ranked))


class Rejections:
    """A log's rejected ops, for finding the one that an error goes back to."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        rejections = [finding for finding in findings if finding.rule.kind.area is Area.REJECTION]
        self._all = sorted(rejections, key=lambda rejection: rejection.line)
        self._by_node = {rejection.node: rejection for rejection in reversed(rejections) if rejection.node}
        self._by_op = {without_overload(r.op): r for r in reversed(rejections) if r.op}

    def with_cause(self, error: Finding) -> list[Finding]:
        """Gives the error, after the rejection that led to it if there is one. That rejection becomes fatal."""
        if Area.REJECTION not in error.rule.follows:
            return [error]
        if error.op or error.node:
            cause = self._by_node.get(error.node or "") or self._by_op.get(without_overload(error.op or ""))
        elif error.rule.kind.area is Area.COMPILER:
            before = bisect_left(self._all, error.line or inf, key=lambda rejection: rejection.line)
            cause = self._all[before - 1] if before else None
        else:
            cause = None
        if cause is None:
            return [error]
        cause.fatal = True
        return [cause, error]


def _add_details(findings: Sequence[Finding]) -> None:
    """Give a failed step the unlisted QNN error just before it, which is all that tells two apart."""
    detail: Finding | None = None
    previous_line = 0
    for finding in findings:
        if finding.line - previous_line > MAX_DETAIL_GAP_LINES:
            detail = None
        if finding.rule is UNKNOWN_QNN_ERROR:
            detail = detail or finding
        else:
            if detail and finding.rule.role is Role.SYMPTOM:
                finding.message = f"{detail.message} Then: {finding.message}"
            detail = None
        previous_line = finding.line


def _fold(findings: Sequence[Finding], *, backwards: bool) -> list[Finding]:
    kept: list[Finding] = []
    nearest: dict[Area, tuple[Finding, int]] = {}
    for finding in findings:
        causes = [
            cause
            for area, (cause, line) in nearest.items()
            if area in finding.rule.follows
            and abs(finding.line - line) <= MAX_CONSEQUENCE_GAP_LINES
            and _can_explain(cause, finding, backwards=backwards)
        ]
        if causes and finding.rule.role is not Role.CAUSE:
            root = min(causes, key=lambda cause: (_tier(cause), cause.line))
            _absorb(root, finding)
        else:
            root = finding
            kept.append(finding)
        if root.fatal and root.rule.kind.area is not Area.REJECTION:
            nearest[root.rule.kind.area] = (root, finding.line)
    return kept


def _can_explain(cause: Finding, finding: Finding, *, backwards: bool) -> bool:
    if cause.op and finding.op and cause.op != finding.op:
        return False
    cause_blame, blame = cause.rule.kind.blame, finding.rule.kind.blame
    if not backwards:
        # A line that settles the blame must not vanish behind one that does not.
        return cause.rule.role is Role.CAUSE or cause_blame is not Blame.UNKNOWN or blame is Blame.UNKNOWN
    if _tier(cause) > 0 or blame not in (cause_blame, Blame.UNKNOWN):
        return False
    return (cause.rule.role, cause_blame is not Blame.UNKNOWN) > (
        finding.rule.role,
        blame is not Blame.UNKNOWN,
    )


def _absorb(cause: Finding, consequence: Finding) -> None:
    if cause.code is None and (consequence.op or (consequence.code or 0) >= FIRST_QNN_API_ERROR):
        cause.code = consequence.code
    if cause.op is None and cause.node is None and cause.rule.kind.blame is consequence.rule.kind.blame:
        cause.op, cause.node = consequence.op, consequence.node


def _tier(finding: Finding) -> int:
    if not finding.fatal:
        return 3
    if finding.rule is UNKNOWN_ERROR:
        return 2
    return 1 if finding.rule in (EXCEPTION, UNKNOWN_QNN_ERROR) else 0
