"""Reads a sweep as the API shows it: one that has not ended comes with its counts so far, and what holds it up."""

from hexrig.sweep import Sweep, SweepState
from hexrig.toolchain import ToolchainState
from hexrig_service.faults import hunts
from hexrig_service.lab import presence, toolchains
from hexrig_service.queue import job_view, jobs
from hexrig_service.store.database import Transaction

NO_SCHEDULER = "No scheduler is running, so the sweep does not move on; start `hexrig scheduler`."


def of(tx: Transaction, sweep: Sweep) -> Sweep:
    """Adds to a stored sweep what changes from moment to moment."""
    if sweep.state.has_ended:
        return sweep
    its_jobs = {job_id: job_view.of(tx, jobs.find(tx, job_id)) for job_id in sweep.job_ids}
    waiting = [] if presence.has_scheduler(tx) else [NO_SCHEDULER]
    if sweep.state is SweepState.PROVING:
        waiting += [
            each.waiting or f"The build {each.build} is being proven with SDK {each.sdk}."
            for each in toolchains.listed(tx)
            if each.build == sweep.build and each.state is ToolchainState.UNPROVEN
        ]
    for job in its_jobs.values():
        waiting += job.waiting
        if job.state == "queued" and not job.waiting:
            waiting.append(f"The job {job.id} waits for its turn, at priority {job.priority}.")
    if sweep.hunt and all(job.state.has_ended for job in its_jobs.values()) and not hunts.find(tx, sweep.hunt).ended_at:
        waiting.append(f"Its jobs have ended, and its hunt {sweep.hunt} goes on.")
    counted = tuple(job.model_copy(update={"verdicts": its_jobs[job.id].verdicts}) for job in sweep.jobs)
    return sweep.model_copy(update={"jobs": counted, "waiting": tuple(dict.fromkeys(waiting))})
