"""Compares stored results: those of two selectors, or a job's with its baseline."""

from collections.abc import Iterable, Sequence
from functools import partial

from hexrig.changes import Change
from hexrig.compare.change_rules import Pair, in_words, may_be_the_rules, pair_of
from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.pairing import pair_up
from hexrig.compare.selector import Selector, parse_selector
from hexrig.compare.standing import Standing, judged_facts
from hexrig.compare.summary import summarize
from hexrig.comparison import Comparison
from hexrig.errors import InputError
from hexrig.judging.form import RULES_VERSION
from hexrig.values.sdks import resolve_sdk
from hexrig_service.compare import job_baselines
from hexrig_service.lab import builds_and_sdks
from hexrig_service.queue import jobs
from hexrig_service.results import known_issues, rejudging, results, standings
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow

Sides = tuple[Standing | None, Standing | None]


def resolved(tx: Transaction, text: str) -> Selector:
    """Parses a selector, spells its SDK and build as stored, and checks that they and its job exist."""
    selector = parse_selector(text)
    terms = selector.terms
    if "sdk" in terms:
        terms["sdk"] = resolve_sdk(terms["sdk"], builds_and_sdks.all_sdks(tx))
    if "build" in terms:
        terms["build"] = builds_and_sdks.build_named(tx, terms["build"]).name
    if "job" in terms:
        jobs.find(tx, terms["job"])
    return selector


def with_results(tx: Transaction, text: str, field: str) -> Selector:
    """Resolves a selector, and refuses it in the name of `field` unless it picks a result.

    A selector that picks nothing is an error: as a baseline it would let anything pass.
    """
    try:
        selector = resolved(tx, text)
    except InputError as error:
        raise InputError(error.message, field) from error
    if not standings.has_any(tx, selector):
        raise InputError(f"no result matches {selector}; run its cells first", field)
    return selector


def paired(
    tx: Transaction, store: ArtifactStore, base_text: str, candidate_text: str, fail_on_drift: bool = False
) -> list[Pair]:
    """Pairs the results of two selectors cell by cell, each pair with its kind of change."""
    base, candidate = with_results(tx, base_text, "base"), with_results(tx, candidate_text, "candidate")
    cells = pair_up(base, standings.picked(tx, base), candidate, standings.picked(tx, candidate), for_gate=False)
    return pairs_of(tx, store, cells, issues_for(tx, candidate), fail_on_drift)


def pairs_of(
    tx: Transaction, store: ArtifactStore, cells: Iterable[Sides], issues: IssueMatcher, fail_on_drift: bool
) -> list[Pair]:
    """Decides how each cell changed. Where different rules judged its two sides, both count by today's."""
    pairs = [pair_of(before, after, issues, fail_on_drift) for before, after in cells]
    doubtful = {at: pair for at, pair in enumerate(pairs) if may_be_the_rules(pair)}
    sides = (side for pair in doubtful.values() for side in (pair.base, pair.candidate) if side)
    again = rejudging.by_todays_rules(tx, store, {side.id for side in sides if side.rules_version < RULES_VERSION})

    def today(side: Standing | None) -> Standing | None:
        result = again.get(side.id) if side else None
        return side._replace(**judged_facts(result, result.phone_model)) if side and result else side

    for at, pair in doubtful.items():
        pairs[at] = pair_of(today(pair.base), today(pair.candidate), issues, fail_on_drift)
    return pairs


def issues_for(tx: Transaction, candidate: Selector) -> IssueMatcher:
    """Gives the known issues that hold for a candidate: the service's own, and its job's if it names one."""
    return known_issues.matcher(tx, jobs.find(tx, candidate.terms["job"]).id if "job" in candidate.terms else None)


def paired_with_baseline(tx: Transaction, store: ArtifactStore, job: JobRow, fail_on_drift: bool = False) -> list[Pair]:
    """Pairs a job's results with those that its baseline's selector picked when the job was submitted."""
    issues, fail_on_drift = known_issues.matcher(tx, job.id), fail_on_drift or jobs.plan_of(job).fail_on_drift
    return pairs_of(tx, store, job_baselines.with_bases(tx, job), issues, fail_on_drift)


def in_full(tx: Transaction, pairs: Sequence[Pair]) -> list[Change]:
    """Reads the whole results of these pairs, and gives each pair as a change that is described in words."""
    found = results.by_ids(tx, (side.id for pair in pairs for side in (pair.base, pair.candidate) if side))
    return [
        in_words(pair, *(found[side.id] if side else None for side in (pair.base, pair.candidate))) for pair in pairs
    ]


def summary(tx: Transaction, pairs: Sequence[Pair], base_text: str, candidate_text: str) -> Comparison:
    """Counts the pairs by kind of change, and groups them by cause."""
    return summarize(pairs, partial(in_full, tx), base_text, candidate_text)
