"""Compares two large sets of results quickly.

Nearly every cell passes on both sides, or fails alike, with nothing to tell. The database sets those aside, by a
test that is stricter than `hexrig.compare.change_rules`, and the rules see only the rest.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Integer,
    Select,
    Text,
    and_,
    case,
    cast,
    exists,
    func,
    literal_column,
    select,
    union_all,
)

from hexrig.compare.change_rules import DRIFT_DB, SIZE_BYTES, Pair
from hexrig.compare.pairing import key_fields, pair_up
from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.compare.summary import summarize
from hexrig.comparison import Comparison
from hexrig.observation import Executor
from hexrig.reports.advice import Advice, advise
from hexrig_service.compare import comparisons, gates
from hexrig_service.results import standings
from hexrig_service.results.outcomes import CONCLUSIVE
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema.change_tables import known_issues, outcomes

BASE, CANDIDATE = 0, 1
# A cell's first and last result: a confirming run or a virtual target's gives it two.
LISTED_ON_A_SIDE = 2
BYTEWISE = {"postgresql": "C", "sqlite": "BINARY"}
# PostgreSQL cannot tell that there is a group for each two rows, and would share them out among processes, on disk.
IN_ONE_PASS = "SELECT set_config('max_parallel_workers_per_gather', '0', true), set_config('work_mem', '32MB', true)"


@dataclass(frozen=True)
class Overview:
    """A comparison's summary, with what a page needs besides to list and plot its cells."""

    comparison: Comparison
    pairs: list[Pair]
    """The cells' pairs, without those that the database set aside as plainly the same."""
    set_aside_db: list[tuple[float, float]]
    """The SQNRs before and after of those set aside, in whole decibels, each pair of figures once."""
    builds: set[str]
    executors: dict[Executor, int]
    """How many of the candidate's results ran in each place."""

    def advice(self, tx: Transaction) -> Advice:
        """Gives the upgrade report's advice. The cells that were set aside bear on it only by their number."""
        gate = gates.of_pairs(tx, self.pairs, self.comparison.base, self.comparison.candidate)
        return advise(gate.model_copy(update={"counts": self.comparison.counts, "executors": self.executors}))


def between(
    tx: Transaction, store: ArtifactStore, base_text: str, candidate_text: str, fail_on_drift: bool = False
) -> Overview:
    """Compares two selectors. The cells that are plainly the same are counted, but not paired."""
    base = comparisons.with_results(tx, base_text, "base")
    candidate = comparisons.with_results(tx, candidate_text, "candidate")
    sides = [standings.is_picked(tx, selector) for selector in (base, candidate)]
    used = (outcomes.c.sdk, outcomes.c.build, outcomes.c.executor)
    tools = [tx.all(select(*used, func.count().label("cells")).where(side).group_by(*used)) for side in sides]
    fields = key_fields(base, tools[BASE], candidate, tools[CANDIDATE])

    if tx.connection.dialect.name == "postgresql":
        tx.connection.exec_driver_sql(IN_ONE_PASS)
    found = tx.all(_sifted(sides, fields, BYTEWISE[tx.connection.dialect.name]))
    if any(row.most_on_a_side > LISTED_ON_A_SIDE for row in found):
        # Most likely the selectors are ambiguous, and the rules need every result to say how.
        set_aside, (bases, candidates) = [], (standings.picked(tx, selector) for selector in (base, candidate))
    else:
        set_aside = [row for row in found if row.is_plain]
        rest = [row for row in found if not row.is_plain]
        bases, candidates = (_listed(tx, rest, side, selector) for side, selector in enumerate((base, candidate)))
    issues = comparisons.issues_for(tx, candidate)
    cells = pair_up(base, bases, candidate, candidates, for_gate=False, fields=fields)
    pairs = comparisons.pairs_of(tx, store, cells, issues, fail_on_drift)
    more_same = sum(row.cells for row in set_aside)
    # An issue that came with a cell's own job may cover it too.
    has_own_issues = tx.value(select(exists().where(known_issues.c.job_id.is_not(None))))
    maybe_known = [
        row
        for row in set_aside
        if row.signature and (has_own_issues or issues.names(row.signature) or issues.names(row.former_signature))
    ]
    more_known = sum(cell.known_issue is not None for cell in _listed(tx, maybe_known, CANDIDATE, candidate))
    in_full = partial(comparisons.in_full, tx)
    return Overview(
        comparison=summarize(pairs, in_full, base_text, candidate_text, more_same, more_known),
        pairs=pairs,
        set_aside_db=[(row.before, row.after) for row in set_aside if None not in (row.before, row.after)],
        builds={row.build for side in tools for row in side},
        executors=dict(sum((Counter({Executor(row.executor): row.cells}) for row in tools[CANDIDATE]), Counter())),
    )


def _listed(tx: Transaction, found: Sequence[AnyRow], side: int, selector: Selector) -> list[Standing]:
    ids = (int(each) for row in found if (text := getattr(row, f"ids_{side}")) for each in text.split(","))
    return standings.of_rows(tx, selector, standings.with_ids(tx, select(*standings.COLUMNS), ids))


def _sifted(sides: list[ColumnElement[bool]], fields: list[str], collation: str) -> Select[*tuple[Any, ...]]:
    """Counts the cells by their SQNRs. Those that fail, or are not plainly the same, list their results."""
    is_quiet = case((outcomes.c.verdict.in_(CONCLUSIVE) & ~outcomes.c.flaky, 1), else_=0).label("is_quiet")
    failure = func.coalesce(outcomes.c.verdict + outcomes.c.signature + cast(outcomes.c.rules_version, Text), "")
    columns = [
        _joined([outcomes.c[name] for name in fields], collation).label("cell"),
        _joined([failure, outcomes.c.case_digest, outcomes.c.traits], collation).label("facts"),
        *(outcomes.c[name] for name in ("result_id", "signature", "former_signature", "sqnr_db", "program_bytes")),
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

    signature = func.max(both.c.signature)

    def ids_of(side: int) -> ColumnElement[Any]:
        # Gathering a text for each cell takes a kilobyte, and PostgreSQL would spill to disk.
        own = case((both.c.side == side, both.c.result_id))
        return case(
            (~is_plain | signature.is_not(None), cast(func.min(own), Text) + "," + cast(func.max(own), Text))
        ).label(f"ids_{side}")

    on_candidate = func.sum(both.c.side)
    on_base = func.count() - on_candidate
    cells = (
        select(
            is_plain.label("is_plain"),
            case((is_plain, signature)).label("signature"),
            case((is_plain, func.max(case((both.c.side == CANDIDATE, both.c.former_signature))))).label(
                "former_signature"
            ),
            sqnr_of(BASE).label("before"),
            sqnr_of(CANDIDATE).label("after"),
            case((on_base > on_candidate, on_base), else_=on_candidate).label("on_a_side"),
            *map(ids_of, (BASE, CANDIDATE)),
        )
        .group_by(both.c.cell)
        .subquery()
    )
    figures = (cells.c.is_plain, cells.c.signature, cells.c.former_signature, cells.c.before, cells.c.after)
    totals = (
        func.count().label("cells"),
        func.max(cells.c.on_a_side).label("most_on_a_side"),
        *(func.aggregate_strings(cells.c[name], ",").label(name) for name in ("ids_0", "ids_1")),
    )
    return select(*figures, *totals).group_by(*figures)


def _joined(columns: list[ColumnElement[str]], collation: str) -> ColumnElement[str]:
    """Joins columns into one text to group by.

    One text sorts quicker than several, and by bytes quicker than by a language's rules. No name holds a tab.
    """
    return reduce(lambda text, column: text + "\t" + column, columns).collate(collation)
