"""What is left of a job once its own cells have verdicts: first the cells that its baseline lacks, then a fresh
run of each new failure. Each is a job of its own, a follow-up, so the job's results stay the cells that were asked for.

Deciding means comparing the whole job, which is too long for a report's transaction. So it is done on a
snapshot, and written only if nobody else has moved the job on meanwhile.
"""

import logging
from dataclasses import dataclass

from sqlalchemy import exists, select

from hexrig.errors import InputError
from hexrig.job import Purpose
from hexrig_service.compare import gates, job_baselines
from hexrig_service.queue import job_creation, jobs
from hexrig_service.queue.job_creation import Choice
from hexrig_service.results import known_issues
from hexrig_service.service import Service
from hexrig_service.store import schema
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.states import ACTIVE_JOB_STATES

_FOLLOW_UP = schema.jobs.alias("follow_up")
IS_DUE = (
    schema.jobs.c.state.in_(ACTIVE_JOB_STATES)
    & schema.jobs.c.is_judged
    & ~exists().where(_FOLLOW_UP.c.parent_id == schema.jobs.c.id, _FOLLOW_UP.c.state.in_(ACTIVE_JOB_STATES))
)
NO_GATE = {"baseline": None, "fill_baseline": False, "confirm": False, "fail_on_drift": False, "rerun_of": None}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    purpose: Purpose
    cells: list[Choice]
    plan: jobs.Plan


def advance(service: Service) -> None:
    """Start the next follow-up of each job that is due, or finish it."""
    with service.database.read() as tx:
        due = tx.all(select(schema.jobs).where(IS_DUE))
    for job in due:
        try:
            _advance(service, job)
        except Exception:
            log.exception("could not move a job on", extra={"job": job.public_id})


def _advance(service: Service, job: AnyRow) -> None:
    is_still_due = select(exists().where(schema.jobs.c.id == job.id, IS_DUE))
    with service.database.read() as tx:
        if not tx.value(is_still_due):
            return
        done = _purposes(tx, job)
        wanted = _next(tx, job, done)
    with service.database.write() as tx:
        if not tx.value(is_still_due) or _purposes(tx, job) != done:
            return
        if wanted is None:
            jobs.finish(tx, job.id)
            return
        try:
            start(tx, job, wanted)
        except InputError as error:
            jobs.cancel(tx, job, error.message)
    service.dispatcher.nudge()


def _purposes(tx: Transaction, job: AnyRow) -> list[str]:
    return [each.purpose for each in jobs.follow_ups_of(tx, job.id)]


def _next(tx: Transaction, job: AnyRow, done: list[str]) -> Wanted | None:
    plan = jobs.plan_of(job)
    if plan.fill_baseline and not done:
        missing, its_plan = job_baselines.missing(tx, job)
        if missing:
            return Wanted(Purpose.BASELINE, missing, its_plan)
    if plan.confirm and Purpose.CONFIRMATION not in done and (failures := _new_failures(tx, job, plan)):
        choices = job_creation.choices_of(tx, job.id)
        return confirmation(job, [choices[cell] for cell in failures])
    return None


def confirmation(job: AnyRow, cells: list[Choice]) -> Wanted:
    return Wanted(Purpose.CONFIRMATION, cells, jobs.plan_of(job).model_copy(update={"fresh": True}))


def _new_failures(tx: Transaction, job: AnyRow, plan: jobs.Plan) -> list[int]:
    """Without a baseline, a failure is new if its cell's previous result was another."""
    try:
        pairs = gates.pairs_of(tx, job)
    except InputError:
        # The baseline cannot be paired, and the gate will say why.
        return []
    return [pair.either.id for pair in pairs if pair.fails_gate and (plan.baseline or pair.either.is_new)]


def start(tx: Transaction, job: AnyRow, wanted: Wanted) -> AnyRow:
    # A rerun is a later result of the same branch or commit. A baseline's cells are not of that commit.
    labels = jobs.labels_of(tx, job.id) if wanted.purpose is Purpose.CONFIRMATION else {}
    follow_up = job_creation.add_job_of(
        tx,
        wanted.cells,
        wanted.plan.model_copy(update=NO_GATE),
        labels,
        name=f"{wanted.purpose} of {job.name or job.public_id}",
        submitter=job.submitter,
        priority=job.priority,
        parent_id=job.id,
        purpose=wanted.purpose,
    )
    known_issues.add_for_job(tx, follow_up.id, known_issues.of_job(tx, job.id), job.submitter)
    return follow_up
