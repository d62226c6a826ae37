"""Writes the register's faults as Markdown: a table for each owner, with silent wrong answers first."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from hexrig.fault import RegisteredFault
from hexrig.findings import Culprit
from hexrig.reports import markdown
from hexrig.reports.phrases import shortened
from hexrig.values.counts import counted

OWNERS = {
    Culprit.SDK: "The QNN SDK",
    Culprit.LOWERING: "ExecuTorch's lowering",
    Culprit.QUANTIZER: "The quantizer",
    Culprit.EXPORT: "torch.export",
    Culprit.SOC: "Some SoCs",
    Culprit.EMULATOR: "The emulator",
    Culprit.PHONE: "One phone",
    Culprit.UNDECIDED: "Undecided",
}
MAX_SUMMARY_CHARS = 150
MAX_CALLS_CHARS = 200
MAX_OPS = 3


class FaultChanges(NamedTuple):
    """The faults that a comparison's candidate brings to some cells, and those that it takes from some."""

    brought: list[RegisteredFault]
    mended: list[RegisteredFault]


def op_names(fault: RegisteredFault) -> str:
    """Spells a fault's first few ops in short, or else its first model."""
    stems = list(dict.fromkeys(op.split(".")[1] if "." in op else op for op in fault.ops))
    return ", ".join(stems[:MAX_OPS] or fault.cases[:1]) + (", …" if stems[MAX_OPS:] else "")


def headline(fault: RegisteredFault) -> str:
    """Spells a fault in a line, with its owner."""
    return f"Fault {fault.id}, {fault.verdict} of {op_names(fault)}; owner: {fault.owner}"


def faults_markdown(faults: Sequence[RegisteredFault], address: Callable[[RegisteredFault], str] | None = None) -> str:
    """Writes the report. With `address`, each fault's case links to where that says."""
    parts = []
    for owner in dict.fromkeys([*OWNERS, *(fault.owner for fault in faults)]):
        if own := [fault for fault in faults if fault.owner == owner]:
            header = ("ops", "verdict", "what happens", "its smallest case calls", "at", "SDKs", "case")
            table = markdown.table(header, (_row(fault, address) for fault in own))
            parts.append(f"## {OWNERS.get(owner, owner)}: {counted(len(own), 'fault')}\n\n{table}\n")
    return "\n".join(parts) or "There is no fault.\n"


def _row(fault: RegisteredFault, address: Callable[[RegisteredFault], str] | None) -> list[str]:
    case = fault.case if fault.new else fault.cases[0]
    texts = (
        op_names(fault),
        fault.verdict,
        shortened(fault.summary, MAX_SUMMARY_CHARS),
        shortened("; ".join(fault.conditions).replace("aten.", "").replace(".default(", "("), MAX_CALLS_CHARS),
        ", ".join(fault.recipes),
        fault.sdk_range,
    )
    return [*map(markdown.escape, texts), markdown.link(case, address(fault)) if address else markdown.code(case)]
