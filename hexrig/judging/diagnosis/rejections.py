"""Puts together a validator rejection, which is spread over lines that come in this order:

    the reason, often twice                      <E> [4294967295] has incorrect Rank 6.
    the validator's refusal                      <E> QnnBackend_validateOpConfig failed 3110
    the node                                     <E> Failed to validate op aten_view_copy_default with …
    ExecuTorch's note                            Qnn Backend op validation failed with error: 3110
    the partitioner's verdict, with the op       [QnnPartitioner] aten.view_copy.default | False

Any of them may be missing from an excerpt.
"""

from dataclasses import replace

from hexrig.judging.diagnosis.finding import Finding
from hexrig.judging.diagnosis.op_names import without_overload
from hexrig.judging.diagnosis.rules.process import UNKNOWN_QNN_ERROR
from hexrig.judging.diagnosis.rules.validation import BUILDER_DECLINED, CLOSING_LINES, PARTITIONER_REFUSED, UNEXPLAINED

VALIDATION_ERROR = 3110
# A verbose log has many lines between the parts. An unlisted error must be close to count as the reason.
MAX_GAP_LINES = 100
MAX_UNKNOWN_REASON_GAP_LINES = 12


class Rejection:
    """Collects the lines of one rejection as they arrive."""

    def __init__(self) -> None:
        self.reasons: list[Finding] = []
        self.closing: list[Finding] = []
        self.datatypes: dict[str, str] = {}
        self.last_line = 0
        self._certain = False

    def takes(self, finding: Finding) -> bool:
        """Tells whether a line is part of this rejection, and not the start of the next."""
        if finding.line - self.last_line > (MAX_GAP_LINES if self._certain else MAX_UNKNOWN_REASON_GAP_LINES):
            return False
        if not self.closing:
            return True
        if finding.rule not in CLOSING_LINES:
            return False
        last = self.closing[-1]
        if CLOSING_LINES.index(finding.rule) <= CLOSING_LINES.index(last.rule):
            return finding.rule is last.rule and finding.node is not None and finding.node == last.node
        # Python's output may be buffered, which puts a verdict after another node's lines.
        return len({without_overload(part.op) for part in (*self.closing, finding) if part.op}) <= 1

    def add(self, finding: Finding) -> None:
        """Adds a line, as one of the reasons or as one that closes the rejection."""
        (self.closing if finding.rule in CLOSING_LINES else self.reasons).append(finding)
        self.last_line = finding.line
        self._certain |= finding.rule is not UNKNOWN_QNN_ERROR

    def findings(self) -> list[Finding]:
        """Joins the lines into one finding. If none shows that an op was rejected, it gives them as they were."""
        if not self._certain:
            return self.reasons
        known = [reason for reason in self.reasons if reason.rule is not UNKNOWN_QNN_ERROR]
        parts = [*self.reasons, *self.closing]
        named = [part for part in parts if part.node]
        words = self.reasons or named[:1] or self.closing[:1]
        rejection = replace(
            min(known, key=_vagueness, default=Finding(UNEXPLAINED, "", 0, fatal=False)),
            message=" ".join(dict.fromkeys(part.message for part in words)),
            line=parts[0].line,
            node=named[-1].node if named else None,
            op=next((part.op for part in reversed(parts) if part.op), None),
            code=self._code(),
        )
        if self.datatypes:
            listed = ", ".join(f"{port} {datatype}" for port, datatype in self.datatypes.items())
            rejection.values = rejection.values | {"datatypes": listed}
            rejection.message += f" Requested: {listed}."
        return [rejection]

    def _code(self) -> int | None:
        if all(part.rule in (BUILDER_DECLINED, PARTITIONER_REFUSED) for part in (*self.reasons, *self.closing)):
            return None
        return next((part.code for part in self.closing if part.code), VALIDATION_ERROR)


def _vagueness(reason: Finding) -> tuple[bool, bool]:
    # A fatal reason (no FP16 at all) outweighs the others.
    return not reason.fatal, reason.rule.constraint is None
