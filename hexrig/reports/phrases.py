"""Words that every report shares."""

from collections.abc import Mapping

from hexrig.gate import Finding, Gate, ToldMetric
from hexrig.observation import Executor
from hexrig.values.counts import counted
from hexrig.values.figures import spell_figure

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
    """Spells counts in a line, such as `3 pass, 1 mismatch`."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def places(executors: Mapping[str, int]) -> str:
    """Spells how many cells ran where, such as `3 on the emulator, 1 not run`."""
    return tally({WHERE[Executor(executor)]: count for executor, count in executors.items()})


def changes_tally(gate: Gate) -> str:
    """Spells how many of a gate's cells changed in each way."""
    return tally({kind.value: count for kind, count in gate.counts.items()})


def verdicts_tally(gate: Gate) -> str:
    """Spells the candidate's verdicts, and where they ran."""
    verdicts = tally({verdict.value: count for verdict, count in gate.verdicts.items()})
    return f"{verdicts} ({places(gate.executors)})" if verdicts else "no results"


def gaps(gate: Gate) -> list[str]:
    """Says how many cells only one side has, and how many fail as before.

    A gate that passes would otherwise hide them.
    """
    counts = {
        f"Only in {gate.base}": gate.only_in_base,
        f"Only in {gate.candidate}": gate.only_in_candidate,
        "Failing as before": gate.failing_as_before,
    }
    return [f"{what}: {counted(count, 'cell')}." for what, count in counts.items() if count]


def finding_label(gate: Gate, finding: Finding) -> str:
    """Spells a finding's count, with its kind of change if there is a base."""
    cells = counted(finding.count, "cell")
    return f"{cells} {finding.change}" if gate.base else cells


def cell_fields(gate: Gate) -> list[str]:
    """Lists the fields that a table needs to tell a gate's cells apart."""
    return ["case", "recipe", "soc", *gate.toolchain_fields()]


def cell_table(gate: Gate, finding: Finding, limit: int) -> tuple[list[str], list[list[str]]]:
    """Gives the header and the rows for a finding's first cells. The case comes first."""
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


def metric_table(gate: Gate, limit: int) -> tuple[list[str], list[list[str]]]:
    """Gives the header and the rows for a gate's first metrics. The case comes first."""
    told = gate.metrics[:limit]
    varied = [name for name in ("sdk", "build", "run_on") if len({getattr(each, name) for each in told}) > 1]
    fields = ["case", "recipe", "soc", *varied]

    def figures(each: ToldMetric) -> list[str]:
        program = spell_figure(each.candidate)
        return [spell_figure(each.base), program, _shift(each)] if gate.base else [program]

    rows = [
        [*(getattr(each, name) for name in fields), each.name, spell_figure(each.of_float), *figures(each)]
        for each in told
    ]
    sides = ["before", "after", "change"] if gate.base else ["program"]
    return [*(FIELD_TITLES[name] for name in fields), "metric", "float", *sides], rows


def _shift(metric: ToldMetric) -> str:
    if metric.base is None:
        return "new"
    if not (shift := metric.candidate - metric.base):
        return "none"
    is_better = (shift < 0) is metric.lower_is_better
    return f"{shift:+.3g}, {'better' if is_better else 'worse' if metric.has_fallen else 'within tolerance'}"
