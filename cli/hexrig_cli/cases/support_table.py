"""Markdown tables of what works, op by op, from the results of one or more jobs."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from hexrig.errors import InputError
from hexrig.record import Record
from hexrig.reports import markdown
from hexrig.reports.matrix import Across, Column, Matrix, lay_out, op_of, varied_fields
from hexrig.result import Result, Verdict
from hexrig.values.sdks import version_order

ACROSS: Across = {"recipe": str, "soc": str, "sdk": version_order, "build": str, "run_on": str}
PREFIXES = {"sdk": "SDK ", "build": "build ", "run_on": "run on "}

Rows = dict[str, list[Result | None]]
"""Rows of the matrix, by case."""


class _ResultsFile(Record):
    results: list[Result]


def read_results(path: Path) -> list[Result]:
    """Reads the results from a file that `hexrig run --json` wrote."""
    try:
        return _ResultsFile.model_validate_json(path.read_bytes()).results
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a file that `hexrig run --json` wrote") from error


def support_table(results: Sequence[Result]) -> str:
    """Writes a table that counts each op's verdicts on each target."""
    matrix = _matrix(results)
    return _counts(matrix.columns, {"**all**": matrix.rows} | _by_op(matrix.rows))


def failure_table(results: Sequence[Result]) -> str:
    """Writes the totals, a table of the failing cases by op, and a list of the ops that never fail."""
    matrix = _matrix(results)
    ops = _by_op(matrix.rows)
    found = {result.verdict for row in matrix.rows.values() for result in row if result}
    failures = [verdict for verdict in Verdict.best_first(found) if not verdict.is_good]
    failing = {op: [_variants_with(each, cases, matrix.columns) for each in failures] for op, cases in ops.items()}

    parts = [_counts(matrix.columns, {"**all**": matrix.rows})]
    if rows := [[op, str(len(ops[op])), *cells] for op, cells in failing.items() if any(cells)]:
        parts.append(markdown.table(["op", "cases", *failures], rows) + "\n")
    if sound := [f"{op} ({len(ops[op])})" for op, cells in failing.items() if not any(cells)]:
        parts.append(textwrap.fill(f"No case fails of: {', '.join(sound)}.", 120, break_on_hyphens=False) + "\n")
    return "\n".join(parts)


def _matrix(results: Sequence[Result]) -> Matrix[str, Result]:
    """Lays the results out. Where a cell was run twice, the later result counts."""
    return lay_out(sorted(results, key=lambda result: result.finished_at), lambda result: result.case, ACROSS)


def _by_op(rows: Rows) -> dict[str, Rows]:
    ops: dict[str, Rows] = defaultdict(dict)
    for case, row in rows.items():
        ops[op_of(case)][case] = row
    return ops


def _variants_with(verdict: Verdict, cases: Rows, columns: list[Column]) -> str:
    places = {
        case.rpartition("/")[2]: _where(found, columns)
        for case, row in cases.items()
        if (found := [column for column, each in zip(columns, row, strict=True) if each and each.verdict == verdict])
    }
    if len(places) == len(cases) > 1 and len(set(places.values())) == 1:
        return f"**all**{places.popitem()[1]}"
    return ", ".join(variant + place for variant, place in places.items())


def _where(found: list[Column], columns: list[Column]) -> str:
    """Says in brackets what sets `found` apart from the other columns: a precision, say, or an SDK."""
    if found == columns:
        return ""
    varied = varied_fields(columns, ACROSS)
    shared = [name for name in varied if name not in varied_fields(found)]
    if found == [column for column in columns if not varied_fields([column, found[0]], shared)]:
        return f" ({_title(found[0], shared)})"
    return f" ({'; '.join(_title(column, varied) for column in found)})"


def _title(column: Column, fields: Iterable[str]) -> str:
    return ", ".join(PREFIXES.get(name, "") + getattr(column, name) for name in fields)


def _counts(columns: list[Column], groups: dict[str, Rows]) -> str:
    varied = varied_fields(columns, ACROSS)
    same = _title(columns[0], (name for name in ACROSS if name not in varied)) if columns else ""
    header = [same, *(_title(column, varied) or "result" for column in columns)]
    rows = ([name, *map(_tally, zip(*cases.values(), strict=True))] for name, cases in groups.items())
    return markdown.table(header, rows) + "\n"


def _tally(results: Iterable[Result | None]) -> str:
    counts = Counter(result.verdict for result in results if result)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict.best_first(counts)) or "not run"
