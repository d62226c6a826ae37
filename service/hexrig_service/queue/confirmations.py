"""Confirms failures by running their cells again, plainly and with nothing reused.

A job's gate and a sweep's news both use it.
"""

from collections.abc import Iterable

from hexrig.job import Purpose
from hexrig_service.queue import job_creation, jobs
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow


def start(tx: Transaction, job: JobRow, cell_ids: Iterable[int]) -> JobRow | None:
    """Starts a follow-up that runs those of these cells that are the job's. Gives None if none is."""
    own = job_creation.choices_of(tx, job.id)
    if not (chosen := [own[cell] for cell in cell_ids if cell in own]):
        return None
    afresh = jobs.plan_of(job).model_copy(update={"fresh": True, "plain": True})
    return job_creation.add_follow_up(tx, job, Purpose.CONFIRMATION, chosen, afresh)


def first_runs(tx: Transaction, job: JobRow) -> dict[int, int]:
    """Gives the id of each of the job's cells that was run again, by the id of the cell that was to confirm it."""
    reruns = [each for each in jobs.follow_ups_of(tx, job.id) if each.purpose is Purpose.CONFIRMATION]
    own = {choice: cell for cell, choice in job_creation.choices_of(tx, job.id).items()} if reruns else {}
    return {cell: own[choice] for each in reruns for cell, choice in job_creation.choices_of(tx, each.id).items()}
