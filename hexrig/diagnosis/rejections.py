"""Puts together a validator rejection, which is spread over lines that come in this order:

    the reason, often twice                      <E> [4294967295] has incorrect Rank 6.
    the validator's refusal                      <E> QnnBackend_validateOpConfig failed 3110
    the node                                     <E> Failed to validate op aten_view_copy_default with …
    ExecuTorch's note                            Qnn Backend op validation failed with error: 3110
    the partitioner's verdict, with the op       [QnnPartitioner] aten.view_copy.default | False

Any of them may be missing from an excerpt.
"""

from dataclasses import replace

from hexrig.diagnosis.finding import Finding
from hexrig.diagnosis.op_names import without_overload
from hexrig.diagnosis.rules.validation import CLOSING_LINES, OP_REJECTED, UNEXPLAINED

VALIDATION_ERROR = 3110


class Rejection:
    """The lines of one rejection, as they arrive."""

    def __init__(self) -> None:
        self.reasons: list[Finding] = []
        self.closing: list[Finding] = []
        self.datatypes: dict[str, str] = {}

    def takes(self, finding: Finding) -> bool:
        """Whether the line is part of this rejection, and not the start of the next."""
        if not self.closing:
            return True
        if finding.rule not in CLOSING_LINES:
            return False
        if CLOSING_LINES.index(finding.rule) <= CLOSING_LINES.index(self.closing[-1].rule):
            return False
        # Python's output may be buffered, which puts a verdict after another node's lines.
        ops = {without_overload(part.op) for part in (*self.closing, finding) if part.op}
        return len(ops) <= 1

    def add(self, finding: Finding) -> None:
        (self.closing if finding.rule in CLOSING_LINES else self.reasons).append(finding)

    def findings(self) -> list[Finding]:
        """One finding; or, if no line shows that the validator spoke, the lines as they were."""
        known = [reason for reason in self.reasons if reason.rule.kind.name != "unknown"]
        if not known and not self.closing:
            return self.reasons
        parts = [*self.reasons, *self.closing]
        named = [part for part in reversed(parts) if part.node]
        # A reason with a kind of its own (no FP16 at all) outweighs the others.
        lead = min(known, key=lambda reason: reason.rule.kind is OP_REJECTED, default=None)
        words = self.reasons or named or self.closing
        rejection = replace(
            lead or Finding(UNEXPLAINED, "", 0, fatal=False),
            message=" ".join(dict.fromkeys(part.message for part in words)),
            line=parts[0].line,
            node=named[0].node if named else None,
            op=next((part.op for part in reversed(parts) if part.op), None),
            code=next(
                (part.code for part in self.closing if part.code),
                VALIDATION_ERROR if words[0].rule is not CLOSING_LINES[-1] else None,
            ),
        )
        if self.datatypes:
            listed = ", ".join(f"{port} {datatype}" for port, datatype in self.datatypes.items())
            rejection.values = rejection.values | {"datatypes": listed}
            rejection.message += f" Requested: {listed}."
        return [rejection]
