"""Starts a job's follow-ups once its own cells have verdicts, and then finishes the job.

First come the cells that its baseline lacks, then a fresh run of each new failure. Each is a job of its own, so the
job's results stay the cells that were asked for.

Deciding means comparing the whole job, which is too long for a report's transaction. So it is done on a
snapshot, and written only if nobody else has moved the job on meanwhile.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import exists, select

from hexrig.errors import InputError
from hexrig.job import Purpose
from hexrig_service.compare import gates, job_baselines
from hexrig_service.queue import confirmations, job_creation, jobs
from hexrig_service.service import Service
from hexrig_service.store import schema
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import OvertakenError, Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.states import ACTIVE_JOB_STATES

_FOLLOW_UP = schema.jobs.alias("follow_up")
IS_DUE = (
    schema.jobs.c.state.in_(ACTIVE_JOB_STATES)
    & schema.jobs.c.is_judged
    & ~exists().where(_FOLLOW_UP.c.parent_id == schema.jobs.c.id, _FOLLOW_UP.c.state.in_(ACTIVE_JOB_STATES))
)

log = logging.getLogger(__name__)


def advance(service: Service) -> None:
    """Starts the next follow-up of each job whose cells all have verdicts, or finishes the job."""
    with service.database.read() as tx:
        due = jobs.newest(tx, IS_DUE)
    for job in reversed(due):
        try:
            _advance(service, job)
        except Exception:
            log.exception("could not move a job on", extra={"job": job.public_id})


def _advance(service: Service, job: JobRow) -> None:
    is_still_due = select(exists().where(schema.jobs.c.id == job.id, IS_DUE))
    with service.database.read() as tx:
        if not tx.value(is_still_due):
            return
        done = _purposes(tx, job)
        start = _next(tx, service.artifacts, job, done)

    def is_as_read(tx: Transaction) -> bool:
        # By its turn, it sees the follow-up that it has added itself.
        others = [each.purpose for each in jobs.follow_ups_of(tx, job.id) if each.id not in started]
        return others == done and jobs.by_id(tx, job.id).state in ACTIVE_JOB_STATES

    started: list[int] = []
    try:
        with suppress(OvertakenError), service.database.write_new(job_creation.OWN_TABLES, is_as_read) as tx:
            if start is None:
                jobs.finish(tx, job.id)
            elif follow_up := start(tx):
                started.append(follow_up.id)
    except InputError as error:
        with service.database.write() as tx:
            jobs.cancel(tx, job, error.message)


def _purposes(tx: Transaction, job: JobRow) -> list[Purpose | None]:
    return [each.purpose for each in jobs.follow_ups_of(tx, job.id)]


def _next(
    tx: Transaction, store: ArtifactStore, job: JobRow, done: list[Purpose | None]
) -> Callable[[Transaction], JobRow | None] | None:
    """Gives the function that starts the job's next follow-up, or None if it needs no more."""
    plan = jobs.plan_of(job)
    if plan.fill_baseline and not done:
        missing, its_plan = job_baselines.missing(tx, job)
        if missing:
            return lambda writing: job_creation.add_follow_up(writing, job, Purpose.BASELINE, missing, its_plan)
    if plan.confirm and Purpose.CONFIRMATION not in done and (failures := _new_failures(tx, store, job, plan)):
        return lambda writing: confirmations.start(writing, job, failures)
    return None


def _new_failures(tx: Transaction, store: ArtifactStore, job: JobRow, plan: jobs.Plan) -> list[int]:
    """Lists the ids of the job's cells that fail the gate and are to be confirmed.

    Without a baseline, a failure is new if its cell's previous result was another.
    """
    try:
        pairs = gates.pairs_of(tx, store, job)
    except InputError:
        # The baseline cannot be paired, and the gate will say why.
        return []
    return [pair.either.id for pair in pairs if pair.fails_gate and (plan.baseline or pair.either.is_new)]
