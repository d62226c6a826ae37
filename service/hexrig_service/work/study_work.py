"""The lease for a triage's study: a worker finds where a failing cell goes wrong, and reduces it."""

from hexrig.abilities import FRONT_END, RANKING
from hexrig.errors import InputError
from hexrig.findings import Outcome
from hexrig.study import Study
from hexrig.triage.front_ends import front_end_experiment
from hexrig.work import Report, StudyBatch
from hexrig_service.lab import builds_and_sdks
from hexrig_service.queue import leases, studies
from hexrig_service.queue.leases import Fence
from hexrig_service.results import cell_facts
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.store.states import LeaseKind, LeaseState
from hexrig_service.triage.origin import Origin
from hexrig_service.work.applicant import Applicant, Granted


def claim(applicant: Applicant) -> Granted | None:
    """Leases the oldest study that waits, with what earlier leases have found."""
    tx = applicant.tx
    if (triage := studies.next_wanted(tx, applicant.able)) is None:
        return None
    lease, origin = applicant.grant(LeaseKind.STUDY), Origin.of(tx, triage.cell_id)
    studies.take(tx, triage, lease.id)
    if RANKING in applicant.able.lacking and studies.study_of(triage).awaits_ranking:
        studies.take_news(tx, lease.id, Study(ranking_note="Its modules were not ranked: the worker needs an upgrade."))
    if FRONT_END in applicant.able.lacking and studies.study_of(triage).awaits_front_end:
        skipped = front_end_experiment(Outcome.SKIPPED, "The worker needs an upgrade.")
        studies.take_news(tx, lease.id, Study(front_end=skipped))
    result = origin.result
    return lease, StudyBatch(
        case=origin.case,
        recipe=origin.recipe,
        build=builds_and_sdks.build_named(tx, result.build),
        sdk=builds_and_sdks.all_sdks(tx)[result.sdk],
        soc=result.soc,
        limits=origin.plan.limits.for_need(cell_facts.cell_by_id(tx, triage.cell_id).memory_mb),
        failed=result,
        known=studies.study_of(triage),
        budget_s=triage.budget_s - triage.spent_s,
    )


def take_news(tx: Transaction, fence: Fence, news: Study) -> None:
    """Adds a finding to the study."""
    lease = leases.fenced(tx, fence)
    if lease.kind is not LeaseKind.STUDY or news.phone_dump or news.remedy_search:
        raise InputError(f"the lease {lease.id} is not for a triage, or reports what only a phone or the service can")
    studies.take_news(tx, lease.id, news)


def take_report(service: Service, fence: Fence, lease: LeaseRow, report: Report) -> None:
    """Refuses a report of observations, since a study's findings come through `take_news`."""
    raise InputError(f"the lease {lease.id} is for a study, which reports to /leases/{lease.id}/study")


def give_back(tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
    """Queues the study again, unless it is complete."""
    if triage := studies.held_by(tx, lease.id):
        studies.give_back(tx, triage, fault)
