"""Markdown tables of what works, op by op, from the results of one or more jobs."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from hexrig.errors import InputError
from hexrig.record import Record
from hexrig.result import Result, Verdict
from hexrig.values.sdks import version_order

Column = tuple[str, str, str, str, str]


class _ResultsFile(Record):
    results: list[Result]


def read_results(path: Path) -> list[Result]:
    try:
        return _ResultsFile.model_validate_json(path.read_bytes()).results
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a file that `hexrig run --json` wrote") from error


def support_table(results: Sequence[Result]) -> str:
    """A row is a case's id without its last part."""
    verdicts = _latest(results)
    columns = _columns(verdicts)
    rows: dict[str, dict[Column, list[Verdict]]] = defaultdict(lambda: defaultdict(list))
    for case, by_column in verdicts.items():
        for column, verdict in by_column.items():
            rows[_op_and_variant(case)[0]][column].append(verdict)
    totals = {column: [verdict for row in rows.values() for verdict in row[column]] for column in columns}
    return _counts(columns, {"**all**": totals} | rows)


def failure_table(results: Sequence[Result]) -> str:
    """The totals, the cases that fail by their op, and the ops that never do."""
    verdicts = _latest(results)
    columns = _columns(verdicts)
    totals = {column: [each[column] for each in verdicts.values() if column in each] for column in columns}
    failures = [v for v in reversed(Verdict) if not v.is_good and any(v in each for each in totals.values())]
    ops: dict[str, dict[str, dict[Column, Verdict]]] = defaultdict(dict)
    for case, by_column in verdicts.items():
        op, variant = _op_and_variant(case)
        ops[op][variant] = by_column
    failing = {op: [_variants_with(verdict, cases, columns) for verdict in failures] for op, cases in ops.items()}

    parts = [_counts(columns, {"**all**": totals})]
    if rows := [[op, str(len(ops[op])), *cells] for op, cells in failing.items() if any(cells)]:
        parts.append(_table(["op", "cases", *failures], rows))
    if sound := [f"{op} ({len(ops[op])})" for op, cells in failing.items() if not any(cells)]:
        parts.append(textwrap.fill(f"No case fails of: {', '.join(sound)}.", 120, break_on_hyphens=False) + "\n")
    return "\n".join(parts)


def _latest(results: Sequence[Result]) -> dict[str, dict[Column, Verdict]]:
    """Where a cell was run twice, the later result counts."""
    verdicts: dict[str, dict[Column, Verdict]] = defaultdict(dict)
    for result in sorted(results, key=lambda result: (result.case, result.finished_at)):
        verdicts[result.case][_column(result)] = result.verdict
    return verdicts


def _columns(verdicts: dict[str, dict[Column, Verdict]]) -> list[Column]:
    columns = {column for by_column in verdicts.values() for column in by_column}
    return sorted(columns, key=lambda c: (c[0], c[1], version_order(c[2]), c[3:]))


def _op_and_variant(case: str) -> tuple[str, str]:
    op, _, variant = case.rpartition("/")
    return op or case, variant


def _variants_with(verdict: Verdict, cases: dict[str, dict[Column, Verdict]], columns: list[Column]) -> str:
    places = {
        variant: _where(found, columns)
        for variant, by_column in cases.items()
        if (found := [column for column in columns if by_column.get(column) == verdict])
    }
    if len(places) == len(cases) > 1 and len(set(places.values())) == 1:
        return f"**all**{places.popitem()[1]}"
    return ", ".join(variant + place for variant, place in places.items())


def _where(found: list[Column], columns: list[Column]) -> str:
    """What sets `found` apart from the other columns, in brackets: a precision, say, or an SDK."""
    if found == columns:
        return ""
    shared = [part for part in _titles(columns)[found[0]] if all(part in column for column in found)]
    if found == [column for column in columns if all(part in column for part in shared)]:
        return f" ({', '.join(shared)})"
    return f" ({'; '.join(', '.join(_titles(columns)[column]) for column in found)})"


def _titles(columns: list[Column]) -> dict[Column, list[str]]:
    """Each column's parts, without those that all have."""
    return {column: [part for part in column if not all(part in other for other in columns)] for column in columns}


def _counts(columns: list[Column], rows: dict[str, dict[Column, list[Verdict]]]) -> str:
    titles = _titles(columns)
    same = [part for column in columns[:1] for part in column if part not in titles[column]]
    header = [", ".join(same), *(", ".join(title) or "result" for title in titles.values())]
    return _table(header, [[name, *(_cell(row[column]) for column in columns)] for name, row in rows.items()])


def _column(result: Result) -> Column:
    return result.recipe, result.soc, f"SDK {result.sdk}", f"build {result.build}", f"run on {result.run_on}"


def _cell(verdicts: list[Verdict]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in reversed(Verdict) if verdict in counts) or "not run"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (header, ["---"] * len(header), *rows)]
    return "".join(f"| {line} |\n" for line in lines)
