"""Writes results from any jobs as CSV, with all their figures."""

from collections.abc import Callable, Iterable
from operator import attrgetter

from hexrig.reports.changes_csv import FACTS, IDENTITY, own_figures
from hexrig.reports.spreadsheet import csv_text
from hexrig.result import Result


def _worst(name: str, pick: Callable[[list[float]], float]) -> Callable[[Result], float | None]:
    def of(result: Result) -> float | None:
        figures = (getattr(output, name) for output in (result.accuracy.outputs if result.accuracy else ()))
        return pick(known) if (known := [figure for figure in figures if figure is not None]) else None

    return of


def _inner(part: str, name: str) -> Callable[[Result], object]:
    return lambda result: getattr(getattr(result, part), name, None)


COLUMNS: dict[str, Callable[[Result], object]] = {
    **{name: attrgetter(name) for name in IDENTITY},
    **FACTS,
    **{name: attrgetter(name) for name in ("job", "precision", "case_digest", "phone_model", "reused", "flaky")},
    "finished_at": lambda result: result.finished_at.isoformat(timespec="seconds"),
    "known_issue": _inner("known_issue", "reason"),
    "failed_checks": lambda result: " ".join(result.failed_checks),
    "adjustments": lambda result: " ".join(result.adjustments),
    **{name: _inner("accuracy", name) for name in ("quantizer_sqnr_db", "half_sqnr_db")},
    "cosine": _worst("cosine", min),
    **{name: _worst(name, max) for name in ("mean_abs_error", "max_error_steps", "rms_error_steps")},
    **{name: _inner("latency", name) for name in ("p90_ms", "load_ms", "peak_memory_bytes")},
}


def results_csv(results: Iterable[Result]) -> str:
    """Writes a row for each result. Each task figure and metric that any of them has gets its columns."""
    rows = [([column(result) for column in COLUMNS.values()], own_figures(result)) for result in results]
    names = sorted({name for _, own in rows for name in own})
    return csv_text([*COLUMNS, *names], ([*fixed, *map(own.get, names)] for fixed, own in rows))
