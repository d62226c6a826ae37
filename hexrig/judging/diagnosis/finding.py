"""Holds a fault that was seen in a log while it is ranked, and then makes a diagnostic of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from hexrig.judging.diagnosis.matching import Match
from hexrig.judging.diagnosis.op_names import dotted, op_of_node
from hexrig.judging.diagnosis.rule import Rule
from hexrig.judging.diagnosis.signature import mask, signature
from hexrig.result import Diagnostic

MAX_MESSAGE_CHARS = 600

# Numbers that tell two faults apart, where all others only tell two cases apart.
_IDENTIFYING_VALUES = ("expected", "signal", "datatypes")
_INCIDENTAL_VALUES = ("serial", "process")


@dataclass(eq=False)
class Finding:
    """A fault in a log, with the rule that recognized it. Ranking may still add to it."""

    rule: Rule
    message: str
    line: int
    """0 for what an attempt's failure says, which is not in the log."""
    fatal: bool = True
    op: str | None = None
    node: str | None = None
    code: int | None = None
    values: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, match: Match, message: str, line: int) -> "Finding":
        """Makes a finding from a rule's match, with its op and node."""
        values = dict(match.fields)
        node, op = values.pop("node", None), values.pop("op", None)
        op = dotted(op) if op else op_of_node(node or "")
        return cls(match.rule, message, line, match.rule.fatal, op, node, match.code, values)


def to_diagnostics(findings: Iterable[Finding]) -> list[Diagnostic]:
    """Turns findings into diagnostics in the same order, with each fault once for each node."""
    diagnostics: dict[tuple[str, str | None], Diagnostic] = {}
    for finding in findings:
        key = (_signature(finding), finding.node)
        if key not in diagnostics:
            diagnostics[key] = _diagnostic(finding, key[0])
    return list(diagnostics.values())


def _signature(finding: Finding) -> str:
    text = finding.message[:MAX_MESSAGE_CHARS]
    for name in (finding.node, *map(finding.values.get, _INCIDENTAL_VALUES)):
        if name:
            text = text.replace(name, "")
    identifying = map(finding.values.get, _IDENTIFYING_VALUES)
    return signature(finding.rule.kind.name, finding.code, finding.op, mask(text), *identifying)


def _diagnostic(finding: Finding, signature: str) -> Diagnostic:
    rule, message = finding.rule, finding.message
    return Diagnostic(
        kind=rule.kind.name,
        blame=rule.kind.blame,
        message=message if len(message) <= MAX_MESSAGE_CHARS else message[: MAX_MESSAGE_CHARS - 1] + "…",
        severity="error" if finding.fatal else "warning",
        op=finding.op,
        node=finding.node,
        code=finding.code,
        constraint=rule.constraint and rule.constraint.format_map(finding.values),
        values=finding.values,
        advice=rule.advice or rule.kind.advice,
        signature=signature,
        line=finding.line or None,
    )
