"""Comparisons of stored results: between two selectors, or of a job against its baseline."""

from collections.abc import Sequence
from functools import partial

from hexrig.changes import Change
from hexrig.compare.change_rules import Pair, in_words, pair_of
from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.pairing import pair_up
from hexrig.compare.selector import Selector, parse_selector
from hexrig.compare.summary import summarize
from hexrig.comparison import Comparison
from hexrig.errors import InputError
from hexrig.values.sdks import resolve_sdk
from hexrig_service.compare import job_baselines
from hexrig_service.lab import builds_and_sdks
from hexrig_service.queue import jobs
from hexrig_service.results import known_issues, results, standings
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow


def resolved(tx: Transaction, text: str) -> Selector:
    """The selector with its SDK in full, after a check that what it names exists."""
    selector = parse_selector(text)
    terms = selector.terms
    if "sdk" in terms:
        terms["sdk"] = resolve_sdk(terms["sdk"], builds_and_sdks.all_sdks(tx))
    if "build" in terms:
        builds_and_sdks.build_named(tx, terms["build"])
    if "job" in terms:
        jobs.find(tx, terms["job"])
    return selector


def with_results(tx: Transaction, text: str, field: str) -> Selector:
    """A selector that picks nothing is an error: as a baseline it would let anything pass."""
    try:
        selector = resolved(tx, text)
    except InputError as error:
        raise InputError(error.message, field) from error
    if not standings.has_any(tx, selector):
        raise InputError(f"no result matches {selector}; run its cells first", field)
    return selector


def paired(tx: Transaction, base_text: str, candidate_text: str, fail_on_drift: bool = False) -> list[Pair]:
    base, candidate = with_results(tx, base_text, "base"), with_results(tx, candidate_text, "candidate")
    cells = pair_up(base, standings.picked(tx, base), candidate, standings.picked(tx, candidate), for_gate=False)
    issues = issues_for(tx, candidate)
    return [pair_of(before, after, issues, fail_on_drift) for before, after in cells]


def issues_for(tx: Transaction, candidate: Selector) -> IssueMatcher:
    return known_issues.matcher(tx, jobs.find(tx, candidate.terms["job"]).id if "job" in candidate.terms else None)


def paired_with_baseline(tx: Transaction, job: JobRow, fail_on_drift: bool = False) -> list[Pair]:
    """The baseline is what its selector picked when the job was submitted."""
    issues, fail_on_drift = known_issues.matcher(tx, job.id), fail_on_drift or jobs.plan_of(job).fail_on_drift
    return [pair_of(before, after, issues, fail_on_drift) for before, after in job_baselines.with_bases(tx, job)]


def in_full(tx: Transaction, pairs: Sequence[Pair]) -> list[Change]:
    found = results.by_ids(tx, (side.id for pair in pairs for side in (pair.base, pair.candidate) if side))
    return [
        in_words(pair, *(found[side.id] if side else None for side in (pair.base, pair.candidate))) for pair in pairs
    ]


def summary(tx: Transaction, pairs: Sequence[Pair], base_text: str, candidate_text: str) -> Comparison:
    return summarize(pairs, partial(in_full, tx), base_text, candidate_text)


def between(tx: Transaction, base_text: str, candidate_text: str) -> list[Change]:
    return in_full(tx, paired(tx, base_text, candidate_text))


def against_baseline(tx: Transaction, job: JobRow) -> list[Change]:
    return in_full(tx, paired_with_baseline(tx, job))
