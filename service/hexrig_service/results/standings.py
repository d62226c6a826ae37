"""Reads the result that stands for each cell that a selector picks, without parsing a judgement."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from sys import intern
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Select,
    and_,
    bindparam,
    case,
    exists,
    false,
    func,
    select,
    true,
    union_all,
)

from hexrig.cell import CellKey, RunOn
from hexrig.compare.known_issue_rules import IssueMatcher, statuses_of
from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.findings import TRIAGE_LABEL
from hexrig.hunt import HUNT_LABEL
from hexrig.inputs.search import Search
from hexrig.job import Purpose
from hexrig.known_issue import IssueStatus, StoredIssue
from hexrig.observation import Executor
from hexrig.result import Verdict
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order
from hexrig_service.results import known_issues
from hexrig_service.results.outcomes import CONCLUSIVE
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import builds, jobs, labels
from hexrig_service.store.schema.change_tables import outcomes

# A standing's fields, with the job in place of its known issue.
COLUMNS = [outcomes.c.result_id, *(outcomes.c[name] for name in Standing._fields[1:-1]), outcomes.c.job_id]
IDS_AT_ONCE = 5000
MANY_ROWS = 25_000
FAILURES = [verdict for verdict in Verdict if verdict.is_failure]
_VERDICT_AT = Standing._fields.index("verdict")
_VERDICTS = {verdict.value: verdict for verdict in Verdict}


class Dimensions(NamedTuple):
    """The SDKs, recipes, SoCs and builds that there are results for."""

    sdks: list[str]
    recipes: list[str]
    socs: list[str]
    builds: list[str]


def picked(
    tx: Transaction,
    selector: Selector,
    until: float | None = None,
    *,
    precision: str | None = None,
    cases: Collection[str] | None = None,
) -> list[Standing]:
    """Lists the result that represents each cell that fits a selector, as of `until`, in no order.

    That is the cell's latest result for its case's latest definition, and a conclusive one if there is any.
    """
    narrowed: list[ColumnElement[bool]] = []
    if precision is not None:
        narrowed.append(
            (outcomes.c.recipe == precision) | outcomes.c.recipe.startswith(f"{precision}[", autoescape=True)
        )
    if cases is not None:
        narrowed.append(outcomes.c.case.in_(cases))
    which = is_picked(tx, selector, until, narrowed)
    rows: Sequence[Sequence[Any]] = tx.all(select(*COLUMNS).where(which).limit(MANY_ROWS))
    if len(rows) == MANY_ROWS:
        rows = _compact_rows(tx, tx.run(select(outcomes.c.result_id).where(which)).scalars().all())
    return of_rows(tx, selector, rows)


def _compact_rows(tx: Transaction, ids: Sequence[int]) -> list[Sequence[Any]]:
    """Reads the rows of many results a few thousand at a time, and keeps each text once. Most are the same."""
    rows: list[Sequence[Any]] = []
    for start in range(0, len(ids), IDS_AT_ONCE):
        some = with_ids(tx, select(*COLUMNS), ids[start : start + IDS_AT_ONCE])
        rows += [tuple([intern(each) if type(each) is str else each for each in row]) for row in some]
    return rows


def is_picked(
    tx: Transaction, selector: Selector, until: float | None = None, narrowed: Sequence[ColumnElement[bool]] = ()
) -> ColumnElement[bool]:
    """Gives the SQL condition for the rows of `outcomes` that a selector picks.

    It may hold for two rows of a cell, of which `of_rows` keeps one.
    """
    which = and_(*conditions(tx, selector), *narrowed, *([] if until is None else [outcomes.c.finished_at <= until]))
    if "job" in selector.terms:
        return which
    if not selector.labels and until is None:
        return which & outcomes.c.is_standing
    if _names_experiments(selector):
        return outcomes.c.result_id.in_(_latest_among(which))
    # A standing that fits is its cell's latest result that fits, unless a later one was set aside and a label may pick
    # that. Only the other cells' history need be read.
    other = outcomes.alias("other")
    fits = and_(*_in_labelled_jobs(other, selector), *([] if until is None else [other.c.finished_at <= until]))
    standing = exists().where(other.c.is_standing, *(other.c[name] == outcomes.c[name] for name in CellKey._fields))
    fitting = select(outcomes.c.result_id).where(which, outcomes.c.is_standing).correlate(None)
    if not selector.labels:
        return outcomes.c.result_id.in_(union_all(fitting, _latest_among(which & standing.where(~fits))))
    passed = _latest_among(which & standing.where(~fits | other.c.is_overtaken))
    only_aside = _latest_among(which & outcomes.c.is_aside & ~standing)
    return outcomes.c.result_id.in_(union_all(fitting.where(~outcomes.c.is_overtaken), passed, only_aside))


def of_rows(tx: Transaction, selector: Selector, rows: Sequence[Sequence[Any]]) -> list[Standing]:
    """Turns the rows that a selector picked into standings: one for each cell, with its known issue."""
    job_ids = {row[-1] for row in rows}
    cells = from_rows(rows, known_issues.matchers(tx, job_ids))
    # A confirming run repeats a job's cell, and a cell that has run on a virtual target has two standings.
    is_plain = len(job_ids) == 1 or not ("job" in selector.terms or RunOn.DEVICE in {cell.run_on for cell in cells})
    return cells if is_plain else _one_for_each_cell(cells)


def with_ids(tx: Transaction, query: Select[Any], ids: Iterable[int]) -> list[AnyRow]:
    """Runs a query of `outcomes` for these results' ids, a few thousand at a time."""
    wanted = sorted(set(ids))
    chunks = (wanted[start : start + IDS_AT_ONCE] for start in range(0, len(wanted), IDS_AT_ONCE))
    # Written into the statement: binding thousands of numbers takes longer than running it.
    query = query.where(outcomes.c.result_id.in_(bindparam("ids", expanding=True, literal_execute=True)))
    return [row for chunk in chunks for row in tx.all(query, {"ids": chunk})]


def from_rows(rows: Iterable[Sequence[Any]], matchers: Mapping[int, IssueMatcher]) -> list[Standing]:
    """Turns rows of `COLUMNS` into standings, each with the known issue that covers it. `matchers` is by job."""
    found = []
    for row in rows:
        fields = list(row)
        fields[_VERDICT_AT] = _VERDICTS[fields[_VERDICT_AT]]
        job_id, fields[-1] = fields[-1], None
        cell = Standing._make(fields)
        issue = cell.signature and matchers[job_id].covering(cell)
        found.append(cell._replace(known_issue=issue) if issue else cell)
    return found


def failing(tx: Transaction) -> list[Standing]:
    """Gives the default view's failures, without reading the other results, which are most."""
    which = (outcomes.c.is_standing, outcomes.c.verdict.in_(FAILURES), *conditions(tx, Selector()))
    rows = tx.all(select(*COLUMNS).where(*which))
    return from_rows(rows, known_issues.matchers(tx, {row.job_id for row in rows}))


def has_any(tx: Transaction, selector: Selector) -> bool:
    """Tells whether a selector picks any result."""
    # In an index's order, or PostgreSQL may read from the oldest result on, in the hope of an early match.
    query = select(outcomes.c.result_id).where(*conditions(tx, selector)).limit(1)
    if selector.labels or "job" in selector.terms:
        return tx.first(query.order_by(outcomes.c.job_id)) is not None
    return tx.first(query.where(outcomes.c.is_standing).order_by(outcomes.c.sdk, outcomes.c.recipe)) is not None


def dimensions(tx: Transaction) -> Dimensions:
    """Gives the SDKs, recipes, SoCs and builds that have results. Only releases count for the first three."""
    query = select(outcomes.c.sdk, outcomes.c.recipe, outcomes.c.soc, outcomes.c.build).distinct()
    rows, releases = tx.all(query.where(outcomes.c.is_standing)), _releases(tx)
    released = [row for row in rows if row.build in releases] or rows
    sdks, recipes, socs = ({row[at] for row in released} for at in range(3))
    its_builds = sorted({row.build for row in rows}, key=lambda name: (name not in releases, version_order(name), name))
    return Dimensions(sorted(sdks, key=version_order), sorted(recipes), sorted(socs, key=soc_order), its_builds)


def found_by(tx: Transaction, search: Search, only_failures: bool = False) -> Counter[str]:
    """Counts the latest results that a search finds, by build. The releases count together, under the empty name."""
    facts = (outcomes.c.case, outcomes.c.verdict, outcomes.c.signature, outcomes.c.build)
    verdicts = [each for each in Verdict if each.is_failure or not only_failures]
    which = (outcomes.c.is_standing, outcomes.c.verdict.in_(verdicts), outcomes.c.runtime_sdk == outcomes.c.sdk)
    found, releases = Counter[str](), _releases(tx)
    for *texts, build, count in tx.all(select(*facts, func.count()).where(*which).group_by(*facts)):
        if search.finds(*texts):
            found["" if build in releases else build] += count
    return found


def _releases(tx: Transaction) -> Sequence[str]:
    return tx.run(select(builds.c.name).where(builds.c.kind == "release")).scalars().all()


def conditions(
    tx: Transaction, selector: Selector, with_aside: bool = False, with_experiments: bool = False
) -> Iterator[ColumnElement[bool]]:
    """Yields the SQL conditions under which a row of `outcomes` fits a selector, whether or not it is the latest.

    A result that was set aside fits only a job or a label, unless `with_aside` is set. So does the experiment of
    a triage or a hunt, unless `with_experiments` is.
    """
    terms = selector.terms
    yield from (outcomes.c[kind] == terms[kind] for kind in ("sdk", "soc", "build") if kind in terms)
    if executor := terms.get("executor"):
        # A cell that failed to compile never reached its executor, yet belongs with those that did.
        run_on = RunOn.DEVICE if executor == Executor.VIRTUAL else executor
        yield (outcomes.c.run_on == run_on) & outcomes.c.executor.in_((executor, Executor.NONE))
    yield from _in_labelled_jobs(outcomes, selector)
    if "job" in terms:
        job = tx.value(select(jobs.c.id).where(jobs.c.public_id == terms["job"])) or 0
        confirmations = select(jobs.c.id).where(jobs.c.parent_id == job, jobs.c.purpose == Purpose.CONFIRMATION)
        yield outcomes.c.job_id.in_([job, *tx.run(confirmations).scalars()])
        return
    if not (with_experiments or _names_experiments(selector)):
        yield ~outcomes.c.is_experiment
    if not (selector.labels or with_aside):
        yield ~outcomes.c.is_aside
    if "build" not in terms:
        yield outcomes.c.build.in_(_releases(tx))
    # No term tells these from the cells that ran on their own SDK.
    # PostgreSQL takes two columns to be equal in one row of 200, and would plan for a handful. Of this it expects half.
    yield case((outcomes.c.runtime_sdk == outcomes.c.sdk, true()), else_=false())


def _names_experiments(selector: Selector) -> bool:
    return TRIAGE_LABEL in selector.labels or HUNT_LABEL in selector.labels


def _in_labelled_jobs(table: FromClause, selector: Selector) -> Iterator[ColumnElement[bool]]:
    for key, value in selector.labels.items():
        # Release 0.1.0 stored the spaces around a value.
        has_value = func.trim(labels.c.value) == value
        yield table.c.job_id.in_(select(labels.c.job_id).where(labels.c.key == key, has_value))


def _latest_among(which: ColumnElement[bool]) -> Select[Any]:
    cell = [outcomes.c[name] for name in CellKey._fields]
    newest_first = [outcomes.c.finished_at.desc(), outcomes.c.result_id.desc()]
    among = (
        select(
            *cell,
            outcomes.c.result_id,
            outcomes.c.finished_at,
            outcomes.c.case_digest,
            func.first_value(outcomes.c.case_digest).over(partition_by=cell, order_by=newest_first).label("latest"),
            case((outcomes.c.verdict.in_(CONCLUSIVE), 0), else_=1).label("inconclusive"),
        )
        .where(which)
        .subquery()
    )
    rank = func.row_number().over(
        partition_by=[among.c[name] for name in CellKey._fields],
        order_by=[among.c.inconclusive, among.c.finished_at.desc(), among.c.result_id.desc()],
    )
    ranked = select(among.c.result_id, rank.label("rank")).where(among.c.case_digest == among.c.latest).subquery()
    return select(ranked.c.result_id).where(ranked.c.rank == 1)


def _one_for_each_cell(cells: list[Standing]) -> list[Standing]:
    kept: dict[object, Standing] = {}
    for key, cell in zip(map(CellKey.of, cells), cells, strict=True):
        if (other := kept.setdefault(key, cell)) is not cell:
            kept[key] = max(cell, other, key=lambda each: (each.verdict.is_conclusive, each.id))
    return list(kept.values())


def issue_statuses(tx: Transaction, issues: Sequence[StoredIssue] | None = None) -> list[IssueStatus]:
    """Tells for each known issue which of the latest results it covers, and which have started to pass.

    Without `issues`, it takes the service's own.
    """
    issues = known_issues.listed(tx) if issues is None else issues
    if not issues:
        return []
    # No issue bears on a cell that has never failed, unless it names the case in full.
    named = {case for issue in issues for case in issue.cases}
    is_relevant = outcomes.c.last_failure.is_not(None) | outcomes.c.case.in_(named)
    query = select(*COLUMNS).where(is_picked(tx, Selector(), narrowed=[is_relevant]))
    return statuses_of(issues, of_rows(tx, Selector(), tx.all(query)), known_issues.today(tx))
