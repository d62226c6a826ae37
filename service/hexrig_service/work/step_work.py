"""The lease for a job's steps: a worker compiles, emulates or scores cells, or a phone runs their programs.

`offers` picks the steps and makes their batch, and `intake` judges what is reported of them.
"""

from collections.abc import Iterable

from hexrig.attempt import AttemptOutcome
from hexrig.errors import InputError
from hexrig.work import Report, StepReport
from hexrig_service.lab import phones
from hexrig_service.queue import jobs, leases, steps, turns
from hexrig_service.queue.leases import Fence
from hexrig_service.results import cell_facts
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow, LeaseRow
from hexrig_service.store.states import WORKER_QUEUE, LeaseKind, LeaseState
from hexrig_service.work import intake, offers
from hexrig_service.work.applicant import Applicant, Granted
from hexrig_service.work.offers import Offer


def claim(applicant: Applicant, in_turn: Iterable[JobRow]) -> Granted | None:
    """Leases a worker the next steps of the first of these jobs that has any for it."""
    for job in in_turn:
        if offer := offers.choose(applicant.tx, job, WORKER_QUEUE, applicant.able.takes_cell()):
            return accept(applicant, offer)
    return None


def accept(applicant: Applicant, offer: Offer) -> Granted:
    """Leases the offered steps, which uses up their submitter's turn."""
    tx, job = applicant.tx, offer.job
    lease = applicant.grant(LeaseKind.STEPS, job.id)
    steps.take(tx, offer.kind, offer.cell_ids, lease.id)
    jobs.mark_served(tx, job.id)
    turns.take(tx, job.submitter, offer.queue, lease.id)
    return lease, offers.batch_of(tx, offer)


def take_report(service: Service, fence: Fence, lease: LeaseRow, report: Report) -> None:
    """Judges the reported steps outside any transaction, and then commits them all at once.

    A large run is only stored, for `large_runs` to judge.
    """
    with service.database.read() as tx:
        news = _unheard(tx, fence, report)
        cells = cell_facts.cells_by_id(tx, {step.cell for step in news})
        to_score = [step.cell for step in news if step.observation.step == "score"]
        earlier = intake.Earlier(
            cell_facts.compile_observations(tx, cells),
            cell_facts.execute_observations(tx, to_score) if to_score else {},
        )
    if not news:
        return
    large = [step for step in news if intake.must_wait(step.cell, step.observation, earlier)]
    assessed = [
        intake.assess(service.artifacts, lease, cells[step.cell], step.observation, earlier)
        for step in news
        if step not in large
    ]
    with service.database.write() as tx:
        intake.commit(tx, leases.fenced(tx, fence), assessed, set(report.left_runs))
        for each in large:
            if (step := steps.held_by(tx, lease.id).get(each.cell)) and step.kind == each.observation.step:
                steps.set_aside(tx, lease, step, each.observation.model_dump_json(exclude_none=True))
        jobs.finish_if_complete(tx, cells[news[0].cell].job_id)


def _unheard(tx: Transaction, fence: Fence, report: Report) -> list[StepReport]:
    """Gives the report's steps without those that were heard before, so that sending it twice does no harm."""
    open_kinds: dict[int, str] = {cell: row.kind for cell, row in steps.held_by(tx, fence.lease_id).items()}
    news = []
    for step in report.steps:
        kind = step.observation.step
        if open_kinds.get(step.cell) == kind:
            news.append(step)
            open_kinds[step.cell] = "execute" if kind == "compile" and not step.observation.failure else ""
        elif not steps.was_attempted(tx, step.cell, fence.lease_id):
            # The step may be gone because the lease has just ended, which its holder must be told instead.
            leases.fenced(tx, fence)
            raise InputError(f"the {kind} step of cell {step.cell} is not in the lease {fence.lease_id}")
    return news


def give_back(tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
    """Queues the unreported steps again. A fault uses one of their attempts, and makes their phone suspect."""
    unreported = steps.held_by(tx, lease.id)
    if lease.serial and fault:
        pair = next((cell.runtime_pair for cell in cell_facts.cells_by_id(tx, unreported).values()), None)
        phones.change_health(tx, lease.serial, lambda health: health.after_fault(pair, fault))
    outcome = AttemptOutcome.LOST if ending is LeaseState.EXPIRED else AttemptOutcome.LAB_FAULT
    for step in unreported.values():
        if fault is None:
            steps.requeue(tx, step)
        else:
            steps.fail(tx, lease, step, outcome, fault)
    if unreported and lease.job_id:
        jobs.finish_if_complete(tx, lease.job_id)
