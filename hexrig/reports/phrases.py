"""Words that every report shares."""

from collections.abc import Mapping

from hexrig.gate import Finding, Gate
from hexrig.observation import Executor
from hexrig.values.counts import counted

WHERE = {
    Executor.DEVICE: "on a phone",
    Executor.EMULATOR: "on the emulator",
    Executor.VIRTUAL: "on a virtual target (no Snapdragon)",
    Executor.NONE: "not run",
}
FIELD_TITLES = {"case": "case", "recipe": "recipe", "soc": "SoC", "sdk": "SDK", "build": "build", "run_on": "run on"}


def shortened(text: str, max_chars: int) -> str:
    """Cuts a long text off after `max_chars`, and marks the cut with an ellipsis."""
    return text if len(text) <= max_chars else f"{text[:max_chars]}…"


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def places(executors: Mapping[str, int]) -> str:
    return tally({WHERE[Executor(executor)]: count for executor, count in executors.items()})


def changes_tally(gate: Gate) -> str:
    return tally({kind.value: count for kind, count in gate.counts.items()})


def verdicts_tally(gate: Gate) -> str:
    verdicts = tally({verdict.value: count for verdict, count in gate.verdicts.items()})
    return f"{verdicts} ({places(gate.executors)})" if verdicts else "no results"


def gaps(gate: Gate) -> list[str]:
    """What a quiet gate must still say aloud."""
    counts = {
        f"Only in {gate.base}": gate.only_in_base,
        f"Only in {gate.candidate}": gate.only_in_candidate,
        "Failing as before": gate.failing_as_before,
    }
    return [f"{what}: {counted(count, 'cell')}." for what, count in counts.items() if count]


def finding_label(gate: Gate, finding: Finding) -> str:
    cells = counted(finding.count, "cell")
    return f"{cells} {finding.change}" if gate.base else cells


def cell_fields(gate: Gate) -> list[str]:
    return ["case", "recipe", "soc", *gate.toolchain_fields()]


def cell_table(gate: Gate, finding: Finding, limit: int) -> tuple[list[str], list[list[str]]]:
    """A header and rows. The case comes first."""
    fields, cells = cell_fields(gate), finding.cells[:limit]
    has_details = any(detail not in finding.reason for cell in cells for detail in cell.details)
    header = [*(FIELD_TITLES[name] for name in fields), *(["before", "after"] if gate.base else ["verdict"])]
    rows = [
        [
            *(getattr(cell, name) for name in fields),
            *([str(cell.base or "-")] if gate.base else []),
            cell.outcome,
            *(["; ".join(cell.details)] if has_details else []),
        ]
        for cell in cells
    ]
    return [*header, *(["differences"] if has_details else [])], rows
