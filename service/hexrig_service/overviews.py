"""Compares two large sets of results quickly.

Nearly every cell passes on both sides with nothing to tell. The database sets those aside, by a test that is stricter
than the rules of `hexrig.changes`, and the rules see only the rest.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from sqlalchemy import ColumnElement, Integer, Select, Text, and_, case, cast, func, literal_column, select, union_all

from hexrig.changes import DRIFT_DB, SIZE_BYTES, Pair, pair_of
from hexrig.comparison import Comparison, summarize
from hexrig.pairing import key_fields, pair_up
from hexrig_service import comparisons, standings
from hexrig_service.database import Transaction
from hexrig_service.schema.change_tables import outcomes

BASE, CANDIDATE = 0, 1
BYTEWISE = {"postgresql": "C", "sqlite": "BINARY"}


@dataclass(frozen=True)
class Overview:
    comparison: Comparison
    pairs: list[Pair]
    """All but those set aside."""
    set_aside_db: list[tuple[float, float]]
    """The SQNRs before and after of those set aside, in whole decibels, each pair of figures once."""
    builds: set[str]


def between(tx: Transaction, base_text: str, candidate_text: str, fail_on_drift: bool = False) -> Overview:
    base = comparisons.with_results(tx, base_text, "base")
    candidate = comparisons.with_results(tx, candidate_text, "candidate")
    sides = [standings.is_picked(tx, selector) for selector in (base, candidate)]
    tools = [tx.all(select(outcomes.c.sdk, outcomes.c.build).where(side).distinct()) for side in sides]
    fields = key_fields(base, tools[BASE], candidate, tools[CANDIDATE])

    found = tx.all(_sifted(sides, fields, BYTEWISE[tx.connection.dialect.name]))
    set_aside = [row for row in found if row.is_plain]
    rest = [each.split(":") for row in found if not row.is_plain for each in row.members.split(",")]
    rows = {row.result_id: row for row in standings.with_ids(tx, select(*standings.COLUMNS), (int(i) for _, i in rest))}
    bases, candidates = (
        standings.of_rows(tx, selector, [rows[int(result)] for side, result in rest if int(side) == number])
        for number, selector in enumerate((base, candidate))
    )
    issues = comparisons.issues_for(tx, candidate)
    cells = pair_up(base, bases, candidate, candidates, for_gate=False, fields=fields)
    pairs = [pair_of(before, after, issues, fail_on_drift) for before, after in cells]
    more_same = sum(row.cells for row in set_aside)
    return Overview(
        comparison=summarize(pairs, partial(comparisons.in_full, tx), base_text, candidate_text, more_same),
        pairs=pairs,
        set_aside_db=[(row.before, row.after) for row in set_aside if None not in (row.before, row.after)],
        builds={row.build for side in tools for row in side},
    )


def _sifted(sides: list[ColumnElement[bool]], fields: list[str], collation: str) -> Select[*tuple[Any, ...]]:
    """Counts the cells by their SQNRs. Those that are not plainly the same list their results, as SIDE:ID."""
    is_quiet = case((outcomes.c.signature.is_(None) & ~outcomes.c.flaky, 1), else_=0).label("is_quiet")
    columns = [
        _joined(fields, collation).label("cell"),
        _joined(["case_digest", "traits"], collation).label("facts"),
        *(outcomes.c[name] for name in ("result_id", "sqnr_db", "program_bytes")),
    ]
    both = union_all(
        *(
            select(literal_column(str(number), Integer).label("side"), is_quiet, *columns).where(side)
            for number, side in enumerate(sides)
        )
    ).subquery()

    def spread(name: str) -> ColumnElement[Any]:
        return func.coalesce(func.max(both.c[name]) - func.min(both.c[name]), 0)

    def sqnr_of(side: int) -> ColumnElement[Any]:
        return func.round(func.max(case((both.c.side == side, both.c.sqnr_db))))

    is_plain = and_(
        func.count() == len(sides),
        spread("side") == 1,
        func.min(both.c.is_quiet) == 1,
        func.min(both.c.facts) == func.max(both.c.facts),
        spread("sqnr_db") <= DRIFT_DB,
        spread("program_bytes") < SIZE_BYTES,
    )
    members = func.aggregate_strings(cast(both.c.side, Text) + ":" + cast(both.c.result_id, Text), ",")
    cells = (
        select(
            is_plain.label("is_plain"),
            sqnr_of(BASE).label("before"),
            sqnr_of(CANDIDATE).label("after"),
            case((~is_plain, members)).label("members"),
        )
        .group_by(both.c.cell)
        .subquery()
    )
    figures = (cells.c.is_plain, cells.c.before, cells.c.after)
    totals = (func.count().label("cells"), func.aggregate_strings(cells.c.members, ",").label("members"))
    return select(*figures, *totals).group_by(*figures)


def _joined(names: list[str], collation: str) -> ColumnElement[str]:
    """One text sorts quicker than several, and by bytes quicker than by a language's rules. No name holds a tab."""
    columns: list[ColumnElement[str]] = [outcomes.c[name] for name in names]
    return reduce(lambda text, column: text + "\t" + column, columns).collate(collation)
