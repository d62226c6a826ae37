"""Gives the gate's answer for a stored job, or for two selectors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from hexrig.compare.change_rules import Pair, pair_of
from hexrig.compare.gate_rules import Entry, Problem, decide
from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.errors import InputError
from hexrig.exit_status import ExitStatus
from hexrig.gate import Gate
from hexrig.job import JobState
from hexrig.result import Result
from hexrig.toolchain import ToolchainState
from hexrig.values.counts import counted
from hexrig_service.compare import comparisons
from hexrig_service.lab import toolchains
from hexrig_service.queue import confirmations, jobs
from hexrig_service.results import known_issues, results, standings
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow


class Decided(NamedTuple):
    """The gate's answer, with the results that it was decided from."""

    gate: Gate
    pairs: list[Pair]
    first_runs: dict[int, Result]
    """The first results of the cells that were run again, by the id of the cell that was to confirm each."""


def of_selectors(tx: Transaction, store: ArtifactStore, base: str, candidate: str, fail_on_drift: bool) -> Decided:
    """Decides whether the candidate's results pass against the base's."""
    pairs = comparisons.paired(tx, store, base, candidate, fail_on_drift)
    base, candidate = (str(comparisons.resolved(tx, text)) for text in (base, candidate))
    return Decided(of_pairs(tx, pairs, base, candidate), pairs, {})


def of_pairs(tx: Transaction, pairs: Sequence[Pair], base: str, candidate: str) -> Gate:
    """Decides whether these pairs of two selectors pass."""
    warnings = [*_runner_warnings(tx, pairs), *_expiries(tx, pairs, None)]
    return decide([Entry(pair) for pair in pairs], partial(comparisons.in_full, tx), base, candidate, None, warnings)


def of_job(tx: Transaction, store: ArtifactStore, job: JobRow) -> Decided:
    """Decides whether a job passes. One that was cancelled or has not ended never does."""
    plan, issues = jobs.plan_of(job), known_issues.matcher(tx, job.id)
    problem = _problem(tx, job)
    try:
        pairs = pairs_of(tx, store, job)
    except InputError as error:
        pairs, problem = _without_bases(tx, job), Problem(ExitStatus.BAD_INPUT, str(error), silences_cells=True)
    first_runs = _first_runs(tx, job)

    def entry(pair: Pair) -> Entry:
        first = first_runs.get(pair.either.id)
        first_pair = pair_of(pair.base, Standing.of(first), issues, plan.fail_on_drift) if first else None
        failed_first = first_pair if first_pair and first_pair.fails_gate else None
        return Entry(pair, failed_first, issues.outdated_by(pair.either))

    warnings = [*_runner_warnings(tx, pairs), *_expiries(tx, pairs, job.id)]
    if plan.confirm and not problem and (lost := len(first_runs.keys() - {pair.either.id for pair in pairs})):
        warnings.append(f"The lab could not run {counted(lost, 'failure')} again, so the first run stands.")
    in_words = partial(comparisons.in_full, tx)
    gate = decide([*map(entry, pairs)], in_words, plan.baseline, f"job:{job.public_id}", problem, warnings)
    return Decided(gate, pairs, first_runs)


def pairs_of(tx: Transaction, store: ArtifactStore, job: JobRow) -> list[Pair]:
    """Pairs a job's results with its baseline's. Without a baseline, the pairs have no base."""
    return comparisons.paired_with_baseline(tx, store, job) if jobs.plan_of(job).baseline else _without_bases(tx, job)


def _first_runs(tx: Transaction, job: JobRow) -> dict[int, Result]:
    first_ids = confirmations.first_runs(tx, job)
    found = results.by_ids(tx, first_ids.values())
    return {cell: found[first] for cell, first in first_ids.items()}


def _without_bases(tx: Transaction, job: JobRow) -> list[Pair]:
    issues, cells = known_issues.matcher(tx, job.id), standings.picked(tx, Selector({"job": job.public_id}))
    in_order = sorted(cells, key=lambda cell: (cell.case, cell.recipe, cell.id))
    return [pair_of(None, cell, issues, fail_on_drift=False) for cell in in_order]


def _problem(tx: Transaction, job: JobRow) -> Problem | None:
    if job.state == JobState.FINISHED:
        return None
    if job.state != JobState.CANCELLED:
        return Problem(ExitStatus.LAB_FAILED, f"The job is still {job.state}.", silences_cells=True)
    plan = jobs.plan_of(job)
    states = {each.state for each in toolchains.listed(tx, [*plan.pairs, *plan.baseline_pairs])}
    status = ExitStatus.BAD_INPUT if ToolchainState.REFUSED in states else ExitStatus.LAB_FAILED
    reason = job.reason or "The job was cancelled; its results so far are kept."
    return Problem(status, reason, silences_cells=plan.confirm or plan.fill_baseline)


def _runner_warnings(tx: Transaction, pairs: Sequence[Pair]) -> list[str]:
    builds = {side.build for pair in pairs for side in (pair.base, pair.candidate) if side}
    return [warning for build, warning in toolchains.runner_warnings(tx).items() if build in builds]


def _expiries(tx: Transaction, pairs: Sequence[Pair], job_id: int | None) -> Iterator[str]:
    """Yields a warning for each expired known issue that would have covered a failure, to say why it now counts."""
    expired = known_issues.expired(tx, job_id)
    uncovered = Counter(expired.covering(pair.either, pair.cause) for pair in pairs if pair.fails_gate)
    for issue, count in uncovered.items():
        if issue:
            yield f"The known issue for {counted(count, 'failing cell')} expired on {issue.expires}: {issue.reason}"
