"""Judges the runs whose outputs are too large to be judged within their reports. The scheduler does, one at a time."""

from sqlalchemy import func, select

from hexrig.attempt import AttemptOutcome
from hexrig.judging.lab_faults import Observed
from hexrig.observation import ExecuteObservation, ScoreObservation
from hexrig_service.queue import jobs, leases, steps
from hexrig_service.results import cell_facts
from hexrig_service.service import OUTAGES, Service
from hexrig_service.store.database import AnyRow
from hexrig_service.store.schema import observations, unjudged_runs
from hexrig_service.work import intake, reuse

MAX_TRIES = 5
"""A run that stops the scheduler, as for lack of memory, must not do so for ever."""

_NEXT = (
    select(unjudged_runs, func.coalesce(unjudged_runs.c.facts, observations.c.facts).label("observed"))
    .select_from(unjudged_runs.outerjoin(observations))
    .order_by(unjudged_runs.c.tries, unjudged_runs.c.lease_id)
    .limit(1)
)


def judge_all(service: Service) -> None:
    """Judges the runs that were set aside, until none is left."""
    while True:
        with service.database.read() as tx:
            run = tx.first(_NEXT)
        if run is None:
            return
        with service.database.write() as tx:
            steps.note_judging(tx, run.cell_id, run.tries + 1)
        try:
            _judge(service, run)
        except OUTAGES:
            with service.database.write() as tx:
                steps.note_judging(tx, run.cell_id, run.tries)
            raise


def _judge(service: Service, run: AnyRow) -> None:
    kind = ScoreObservation if run.kind == "score" else ExecuteObservation
    observation: Observed = kind.model_validate_json(run.observed)
    with service.database.read() as tx:
        lease, cell = leases.by_id(tx, run.lease_id), cell_facts.cell_by_id(tx, run.cell_id)
        executed = cell_facts.execute_observations(tx, [cell.id]) if run.kind == "score" else {}
        earlier = intake.Earlier(cell_facts.compile_observations(tx, [cell.id]), executed)
    if run.tries >= MAX_TRIES:
        assessed = intake.Assessed(
            cell, observation, f"the scheduler stopped {run.tries} times while it judged the run"
        )
    else:
        assessed = intake.assess(service.artifacts, lease, cell, observation, earlier)
    with service.database.write() as tx:
        if (step := steps.take_back(tx, cell.id, lease.id)) is None:
            return
        if run.reused_id is None:
            intake.commit(tx, lease, [assessed])
        elif assessed.judgement and not assessed.fault and reuse.may_stand(assessed.judgement):
            steps.complete(tx, lease, {step: run.reused_id}, AttemptOutcome.REUSED)
            steps.give_verdicts(tx, {cell.id: assessed.judgement}, reused=True)
        else:
            steps.requeue(tx, step)
        jobs.finish_if_complete(tx, cell.job_id)
