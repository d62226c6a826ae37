"""Decides which work a claim gets next. `phone_claims` decides for phones, and `turns` between jobs."""

from hexrig.work import Claim, Lease
from hexrig_service import triage
from hexrig_service.lab import phones
from hexrig_service.queue import studies, turns
from hexrig_service.service import Service
from hexrig_service.store import events
from hexrig_service.store.database import Transaction
from hexrig_service.store.states import WORKER_QUEUE
from hexrig_service.work import draw_work, known_good_work, proof_work, step_work, study_work
from hexrig_service.work.applicant import Applicant, Granted
from hexrig_service.work.phone_claims import PhoneClaim

HEARTBEATS_IN_PERIOD = 10


def claim_work(service: Service, claim: Claim, owner: str) -> Lease | None:
    """Grants the next lease that this worker or phone can do, if there is any. `owner` names its bearer token."""
    if service.artifacts.problem():
        # Its reports could not be stored, and it would use up its attempts.
        return None
    # Most claims find nothing, and those wait for no turn.
    return service.database.look_or_write(lambda tx: _claim(tx, service, claim, owner))


def _claim(tx: Transaction, service: Service, claim: Claim, owner: str) -> Lease | None:
    applicant, granted = Applicant(tx, claim, owner, service.settings), None
    if claim.phone is None:
        # At the scheduler's next round, a study or an experiment would have the slot that a remedy has just left.
        triage.seek_remedies(tx, service)
        granted = _for_worker(applicant)
    elif (phone := phones.sight(tx, claim.holder, claim.phone)).soc:
        granted = PhoneClaim(tx, applicant, phone, phone.soc).serve()
    if granted is None:
        return None
    lease, batch = granted
    job = events.public_id(tx, lease.job_id) if lease.job_id else None
    interval_s = service.settings.lease_period_s / HEARTBEATS_IN_PERIOD
    return Lease(id=lease.id, token=lease.token, job=job, heartbeat_interval_s=interval_s, batch=batch)


def _for_worker(applicant: Applicant) -> Granted | None:
    """A triage's remedies go before its study, and that before its experiments, which could take the whole budget."""
    if granted := proof_work.claim(applicant) or known_good_work.claim(applicant):
        return granted
    in_turn = turns.jobs_in_turn(applicant.tx, WORKER_QUEUE)
    return (
        step_work.claim(applicant, [job for job in in_turn if job.priority > studies.PRIORITY])
        or study_work.claim(applicant)
        or draw_work.claim(applicant)
        or step_work.claim(applicant, [job for job in in_turn if job.priority <= studies.PRIORITY])
    )
