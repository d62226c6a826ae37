"""Submits an ended job's cells again as a new job, with the very definitions that they had."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import select

from hexrig.access import Scope
from hexrig.case import Case
from hexrig.changes import ChangeKind
from hexrig.compare.change_rules import Pair
from hexrig.errors import InputError
from hexrig.job import Job, Purpose, Rerun, RerunRequest
from hexrig.result import Verdict
from hexrig_service.access.tokens import Caller
from hexrig_service.compare import gates
from hexrig_service.queue import confirmations, job_creation, jobs
from hexrig_service.queue.job_cases import CASES_WITH_CODE, check_files_kept
from hexrig_service.results import cell_facts, known_issues
from hexrig_service.service import Service
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema import batches, cases, cells
from hexrig_service.submit import idempotency


class Parts(NamedTuple):
    """The ids of a job's cells that failed, and of those that have no verdict or no answer."""

    failed: set[int]
    unfinished: set[int]


class _Rerun(RerunRequest):
    """A request for a rerun together with its job, which is what an idempotency key stands for."""

    job: str


def _cases_of(tx: Transaction, job: JobRow) -> list[Case]:
    its_cases = select(cases.c.definition).where(cases.c.id.in_(select(batches.c.case_id).filter_by(job_id=job.id)))
    return [cell_facts.parsed_case(row.definition) for row in tx.all(its_cases)]


def rerun(service: Service, public_id: str, request: RerunRequest, caller: Caller, key: str | None = None) -> Job:
    """Submits a new job of an ended job's cells, or of some of them, against the same baseline."""
    with service.database.read() as tx:
        job = jobs.find(tx, public_id)
        its_cases = _cases_of(tx, job)
        if any(isinstance(case, CASES_WITH_CODE) for case in its_cases):
            caller.require(Scope.SUBMIT_CODE)
        if not job.state.has_ended:
            raise InputError(f"the job {public_id} is still {job.state}; wait for it, or cancel it")
        for case in its_cases:
            check_files_kept(service.artifacts, case)
        choices = job_creation.choices_of(tx, job.id)
        wanted = choices if request.only == "all" else _wanted(tx, service.artifacts, job, request.only)
        chosen = [choices[cell] for cell in wanted]
    if not chosen:
        lacking = "unfinished cell" if request.only == "unfinished" else "failure"
        raise InputError(f"the job {public_id} has no {lacking} to run again", "only")
    plan = jobs.plan_of(job)
    # A later baseline could hold the original's own failures, and the rerun would pass against them.
    changes = {"fresh": request.fresh, "rerun_of": public_id, "baseline_at": plan.baseline_at or job.created_at}

    def make(tx: Transaction) -> JobRow:
        # It joins no concurrency group, as an old commit's rerun must not cancel a new commit's job.
        columns = jobs.NewJob(name=job.name, submitter=caller.name, priority=job.priority, original_id=job.id)
        if job.purpose in (Purpose.TRIAGE, Purpose.HUNT):
            columns["purpose"] = job.purpose
        new = job_creation.add_job_of(
            tx, chosen, plan.model_copy(update=changes), jobs.labels_of(tx, job.id), **columns
        )
        known_issues.add_for_job(tx, new.id, known_issues.of_job(tx, job.id), caller.name)
        return new

    return idempotency.once(service, caller.name, key, _Rerun(job=public_id, **request.model_dump()), make)


def parts_of(tx: Transaction, job: JobRow, pairs: Iterable[Pair]) -> Parts:
    """Sorts a job's cells that are not good into the failed and the unfinished. `pairs` are those with its baseline."""
    is_not_good = cells.c.verdict.is_(None) | cells.c.verdict.in_([each for each in Verdict if not each.is_good])
    rows = tx.all(select(cells.c.id, cells.c.verdict).where(cells.c.job_id == job.id, is_not_good))
    failed = {row.id for row in rows if row.verdict and Verdict(row.verdict).is_failure}
    unfinished = {row.id for row in rows}
    # A cell that passes can fail the gate too, or lack an answer for its base.
    first_runs = confirmations.first_runs(tx, job)
    for pair in pairs:
        if pair.fails_gate or pair.change is ChangeKind.INCONCLUSIVE:
            (failed if pair.fails_gate else unfinished).add(first_runs.get(pair.either.id, pair.either.id))
    return Parts(failed, unfinished - failed)


def _wanted(tx: Transaction, store: ArtifactStore, job: JobRow, only: Rerun) -> list[int]:
    parts = parts_of(tx, job, gates.pairs_of(tx, store, job))
    return sorted({"failed": parts.failed, "unfinished": parts.unfinished}.get(only, parts.failed | parts.unfinished))
