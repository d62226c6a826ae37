"""Writes results as CSV, each with how it stands against its base."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from hexrig.changes import Change
from hexrig.reports.spreadsheet import csv_rows
from hexrig.result import Result

# The fields of `CellKey`, in the order in which spreadsheets have come to expect them.
IDENTITY = ("case", "recipe", "soc", "sdk", "runtime_sdk", "build", "run_on")
FACTS: dict[str, Callable[[Result], object]] = {
    "executor": attrgetter("executor"),
    "verdict": attrgetter("verdict"),
    "sqnr_db": lambda result: result.accuracy and result.accuracy.sqnr_db,
    "sqnr_float_db": lambda result: result.accuracy and result.accuracy.sqnr_float_db,
    "max_abs_error": lambda result: result.accuracy and result.accuracy.max_abs_error,
    "partitions": lambda result: result.delegation and result.delegation.partitions,
    "cpu_ops": lambda result: result.delegation and " ".join(result.delegation.cpu_ops),
    "median_ms": lambda result: result.latency and result.latency.median_ms,
    "program_bytes": attrgetter("program_bytes"),
    "signature": attrgetter("signature"),
    "summary": attrgetter("summary"),
    "result": attrgetter("id"),
}
OF_BASE = {name: attrgetter(name) for name in ("soc", "sdk", "build")} | {
    name: FACTS[name] for name in ("executor", "verdict", "sqnr_db", "median_ms", "result")
}


def changes_csv(changes: Iterable[Change], has_base: bool) -> Iterator[str]:
    """Yields the CSV in pieces, with a row for each cell. It goes through `changes` twice.

    The columns of the base, adjustments and metrics are there only if there are any.
    """
    has_adjustments, has_metrics, figures = False, False, dict[str, object]()
    for change in changes:
        has_adjustments |= bool(change.candidate and change.candidate.adjustments)
        has_metrics |= any(side and side.accuracy and side.accuracy.metrics for side in (change.base, change.candidate))
        figures |= _figures(change)
    names = [*(["adjustments"] if has_adjustments else []), *(figures if has_metrics else ())]
    header = [*IDENTITY, *FACTS, "fails_gate", "flaky", "known_issue"]
    header += ["change", "reason", *(f"base_{name}" for name in OF_BASE)] if has_base else []
    yield csv_rows([[*header, *names]])
    for change in changes:
        more = {"adjustments": " ".join(change.candidate.adjustments) if change.candidate else "", **_figures(change)}
        yield csv_rows([[*_row(change, has_base), *map(more.get, names)]])


def own_figures(result: Result | None) -> dict[str, float | None]:
    """Gives the figures of a result's metrics and task, by the names of their columns."""
    return result.accuracy.flat_figures if result and result.accuracy else {}


def _figures(change: Change) -> dict[str, object]:
    of_base = {"sqnr_float_db": FACTS["sqnr_float_db"](change.base), **own_figures(change.base)} if change.base else {}
    return {**own_figures(change.candidate), **{f"base_{name}": figure for name, figure in of_base.items()}}


def _row(change: Change, has_base: bool) -> list[object]:
    candidate, base = change.candidate, change.base
    row = [
        *(getattr(candidate or base, name) for name in IDENTITY),
        *(candidate and fact(candidate) for fact in FACTS.values()),
        *(change.fails_gate, change.flaky, change.known_issue and change.known_issue.reason),
    ]
    if has_base:
        reason = " ".join(filter(None, (change.reason, *change.notes)))
        row += [change.change, reason, *(base and fact(base) for fact in OF_BASE.values())]
    return row
