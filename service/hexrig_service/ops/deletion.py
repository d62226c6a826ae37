"""Deletes jobs with their results, a few hundred cells in each turn.

A job is first marked, and nobody finds it from then on, so a half-deleted one never passes a gate. The scheduler goes
on where a request, or a process that was killed, left off. This module alone deletes the rows of other entities.

The job's row stays, and so does its last cell, without a verdict: SQLite would give their ids to new ones.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import delete, exists, func, select, true, update

from hexrig.errors import InputError
from hexrig.findings import TRIAGE_LABEL
from hexrig.job import Purpose
from hexrig_service import triage
from hexrig_service.nightly import sweeps
from hexrig_service.queue import jobs
from hexrig_service.results import outcomes as outcome_rows
from hexrig_service.service import Service
from hexrig_service.store import events, schema
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema import attempts, batches, cells, incidents, labels, leases, observations, steps
from hexrig_service.store.schema.change_tables import known_issues, outcomes
from hexrig_service.store.schema.fault_tables import faults, symptoms
from hexrig_service.store.schema.triage_tables import triages
from hexrig_service.store.states import Deletion
from hexrig_service.work.reuse import emulator_key

CELLS_AT_ONCE = 200
ROWS_AT_ONCE = 500
IN_REQUEST_S = 3.0
_OWNERS = {Purpose.HUNT: "hunt", Purpose.TRIAGE: "triage"}
_IS_DUE = schema.jobs.c.deletion.in_((Deletion.MISTAKEN, Deletion.OLD))


def delete_job(service: Service, public_id: str) -> bool:
    """Marks a job as deleted, and deletes its results for a few seconds. Tells whether nothing is left to delete."""
    with service.database.write() as tx:
        if not (job := jobs.find(tx, public_id, even_deleted=True)).deletion:
            _check(tx, job)
            mark(tx, [job.id], Deletion.MISTAKEN)
    return not service.database.in_turns(_delete_some, IN_REQUEST_S)


def _check(tx: Transaction, job: JobRow) -> None:
    if job.parent_id:
        raise InputError(f"it was run for the job {jobs.by_id(tx, job.parent_id).public_id}; delete that")
    if job.purpose in _OWNERS:
        raise InputError(f"the job {job.public_id} is part of a {_OWNERS[job.purpose]}, which still reads it")
    if not job.state.has_ended:
        raise InputError(f"the job {job.public_id} is still {job.state}; cancel it first")
    for sweep in sweeps.active(tx).values():
        if job.public_id in sweep.job_ids:
            raise InputError(f"the sweep {sweep.id} still needs the job {job.public_id}; wait for it, or cancel it")


def mark(tx: Transaction, job_ids: Collection[int], why: Deletion) -> None:
    """Marks ended jobs for deleting, with their follow-ups, and with the jobs of their results' triages."""
    is_theirs = schema.jobs.c.id.in_(job_ids) | schema.jobs.c.parent_id.in_(job_ids)
    family = jobs.newest(tx, is_theirs)
    for job in family:
        # A sweep confirms the failures of a job that has ended.
        jobs.cancel(tx, job)
        events.tell(tx, "job deleted", job.id, why=why)
    jobs.mark_deletion(tx, ids := [job.id for job in family], why)
    its_triages = tx.run(select(triages.c.id).join(cells).where(cells.c.job_id.in_(ids))).scalars().all()
    for triage_id in its_triages:
        triage.cancel(tx, triage_id)
    labelled = select(labels.c.job_id).where(labels.c.key == TRIAGE_LABEL, labels.c.value.in_(map(str, its_triages)))
    experiments = jobs.newest(tx, schema.jobs.c.id.in_(labelled), schema.jobs.c.purpose == Purpose.TRIAGE)
    if experiments:
        mark(tx, [job.id for job in experiments], why)
    for table in (faults, symptoms):
        tx.run(update(table).where(table.c.triage_id.in_(its_triages)).values(triage_id=None))
    tx.run(delete(triages).where(triages.c.id.in_(its_triages)))


def go_on(service: Service) -> None:
    """Deletes what is left of the marked jobs."""
    service.database.in_turns(_delete_some)


def _delete_some(tx: Transaction) -> bool:
    """Does one turn's work, and tells whether more may be left."""
    if (job_id := tx.value(select(func.min(schema.jobs.c.id)).where(_IS_DUE))) is None:
        return False
    tx.take_turn()
    has_steps = select(steps.c.cell_id).filter_by(job_id=job_id).limit(CELLS_AT_ONCE)
    has_verdict = select(outcomes.c.result_id).filter_by(job_id=job_id).limit(CELLS_AT_ONCE)
    if cell_ids := sorted(set(tx.run(has_steps).scalars()) or tx.run(has_verdict).scalars()):
        _delete_results(tx, cell_ids, is_mistaken=jobs.by_id(tx, job_id).deletion is Deletion.MISTAKEN)
    elif not _delete_unused_rows(tx, job_id):
        for table in (labels, known_issues, schema.job_tallies):
            tx.run(delete(table).filter_by(job_id=job_id))
        jobs.mark_deletion(tx, [job_id], Deletion.DONE)
    return True


def _delete_results(tx: Transaction, cell_ids: Sequence[int], is_mistaken: bool) -> None:
    its_outcomes = tx.all(delete(outcomes).where(outcomes.c.result_id.in_(cell_ids)).returning(outcomes))
    _release_faults(tx, cell_ids, its_outcomes)
    tx.run(delete(incidents).where(incidents.c.cell_id.in_(cell_ids)))
    observed: set[int] = set()
    for table in (attempts, steps):
        gone = delete(table).where(table.c.cell_id.in_(cell_ids)).returning(table.c.observation_id)
        observed.update(filter(None, tx.run(gone).scalars()))
    _delete_observations(tx, observed)
    emptied = dict.fromkeys(("verdict", "executor", "judgement", "reused", "finished_at"))
    tx.run(update(cells).where(cells.c.id.in_(cell_ids)).values(emptied))
    # Pruning leaves the marks of later results as they are.
    outcome_rows.restore(tx, [row for row in its_outcomes if is_mistaken or row.is_standing])


def _release_faults(tx: Transaction, cell_ids: Sequence[int], gone: Sequence[AnyRow]) -> None:
    """Gives each fault that one of these cells stood for another run of the same case, or else removes it.

    The register files its other failures anew.
    """
    by_id = {row.result_id: row for row in gone}
    for fault in tx.all(select(faults.c.id, faults.c.cell_id).where(faults.c.cell_id.in_(cell_ids))):
        alike = {name: getattr(by_id[fault.cell_id], name) for name in ("case", "case_digest", "recipe", "signature")}
        if other := tx.value(select(func.max(outcomes.c.result_id)).filter_by(**alike)):
            tx.run(update(faults).filter_by(id=fault.id).values(cell_id=other))
        else:
            tx.run(delete(symptoms).filter_by(fault_id=fault.id))
            tx.run(delete(faults).filter_by(id=fault.id))


def _delete_observations(tx: Transaction, ids: Collection[int]) -> None:
    """Deletes those of these observations that no other cell has reused."""
    users = (attempts.c.observation_id, steps.c.observation_id, schema.unjudged_runs.c.reused_id)
    is_unused = [~exists().where(column == observations.c.id) for column in users]
    gone = tx.run(delete(observations).where(observations.c.id.in_(ids), *is_unused).returning(observations.c.id))
    # A run's key holds the id of its compile, which SQLite may give to another.
    keys = [emulator_key(each) for each in gone.scalars().all()]
    tx.run(update(observations).where(observations.c.reuse_key.in_(keys)).values(reuse_key=None))


def _delete_unused_rows(tx: Transaction, job_id: int) -> bool:
    """Deletes some of a job's emptied cells, then of its batches and leases. Tells whether there were any."""
    last_cell = tx.value(select(func.max(cells.c.id)).filter_by(job_id=job_id))
    for table, is_unused in (
        (cells, cells.c.id != last_cell),
        (batches, ~exists().where(cells.c.batch_id == batches.c.id)),
        (leases, true()),
    ):
        if (
            ids := tx.run(select(table.c.id).where(table.c.job_id == job_id, is_unused).limit(ROWS_AT_ONCE))
            .scalars()
            .all()
        ):
            tx.run(delete(table).where(table.c.id.in_(ids)))
            return True
    return False
