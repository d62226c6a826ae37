"""Comparisons of stored results: between two selectors, or of a job against its baseline."""

from hexrig.changes import Change, compare
from hexrig.errors import InputError
from hexrig.sdks import resolve_sdk
from hexrig.selector import Selector, parse_selector
from hexrig_service import inventory, jobs, results
from hexrig_service.database import AnyRow, Transaction


def resolved(tx: Transaction, text: str) -> Selector:
    """The selector with its SDK in full, after a check that what it names exists."""
    selector = parse_selector(text)
    terms = selector.terms
    if "sdk" in terms:
        terms["sdk"] = resolve_sdk(terms["sdk"], inventory.all_sdks(tx))
    if "build" in terms:
        inventory.build_named(tx, terms["build"])
    if "job" in terms:
        jobs.find(tx, terms["job"])
    return selector


def with_results(tx: Transaction, text: str, field: str) -> Selector:
    """A selector that picks nothing is an error: as a baseline it would let anything pass."""
    try:
        selector = resolved(tx, text)
    except InputError as error:
        raise InputError(error.message, field) from error
    if not results.has_any(tx, selector):
        raise InputError(f"no result matches {selector}; run its cells first", field)
    return selector


def between(tx: Transaction, base_text: str, candidate_text: str) -> list[Change]:
    base, candidate = with_results(tx, base_text, "base"), with_results(tx, candidate_text, "candidate")
    return compare(base, results.latest(tx, base), candidate, results.latest(tx, candidate))


def against_baseline(tx: Transaction, job: AnyRow) -> list[Change]:
    """The baseline is what its selector picked when the job was submitted."""
    baseline = jobs.plan_of(job).baseline
    if baseline is None:
        raise InputError(f"the job {job.public_id} was submitted without a baseline; use /compare")
    base, candidate = parse_selector(baseline), Selector({"job": job.public_id})
    base_results = results.latest(tx, base, until=job.created_at)
    return compare(base, base_results, candidate, results.of_job(tx, job.id), for_gate=True)
