"""A Markdown table of what works, op by op, from the results of one or more jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from hexrig.errors import InputError
from hexrig.record import Record
from hexrig.result import Result, Verdict
from hexrig.sdks import version_order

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
    """A row is a case's id without its last part. Where a cell was run twice, the later result counts."""
    in_order = sorted(results, key=lambda result: result.finished_at)
    latest = {(result.case, _column(result)): result.verdict for result in in_order}
    columns = sorted({column for _, column in latest}, key=lambda c: (c[0], c[1], version_order(c[2]), c[3:]))
    rows: dict[str, dict[Column, list[Verdict]]] = defaultdict(lambda: defaultdict(list))
    for (case, column), verdict in sorted(latest.items()):
        rows[case.rpartition("/")[0] or case][column].append(verdict)
    totals = {column: [verdict for row in rows.values() for verdict in row[column]] for column in columns}

    varies = [len(set(parts)) > 1 for parts in zip(*columns, strict=True)]
    same = [part for part, differs in zip(next(iter(columns), ()), varies, strict=True) if not differs]
    titles = [", ".join(part for part, differs in zip(c, varies, strict=True) if differs) for c in columns]
    lines = [_row([", ".join(same), *(title or "result" for title in titles)]), _row(["---"] * (len(columns) + 1))]
    lines += [_row([name, *(_cell(row[c]) for c in columns)]) for name, row in [("**all**", totals), *rows.items()]]
    return "\n".join(lines) + "\n"


def _column(result: Result) -> Column:
    return result.recipe, result.soc, f"SDK {result.sdk}", f"build {result.build}", f"run on {result.run_on}"


def _cell(verdicts: list[Verdict]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in reversed(Verdict) if verdict in counts) or "not run"


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
