"""Claims: which work a worker gets next. `phone_claims` decides for phones, and `turns` between jobs."""

from sqlalchemy import select, update

from hexrig.toolchain import ToolchainState
from hexrig.work import Claim, Lease, Limits, ProofBatch, StudyBatch
from hexrig_service.lab import builds_and_sdks, known_good, phones
from hexrig_service.queue import jobs, leases, studies, turns
from hexrig_service.queue.leases import Applicant
from hexrig_service.service import Service
from hexrig_service.store import events, schema
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import toolchains
from hexrig_service.store.states import WORKER_QUEUE
from hexrig_service.triage.origin import Origin
from hexrig_service.work import offers
from hexrig_service.work.offers import Granted
from hexrig_service.work.phone_claims import PhoneClaim

HEARTBEATS_IN_PERIOD = 10

_WANTED_PROGRAM = select(schema.known_good).where(known_good.IS_WANTED).limit(1)


def claim_work(service: Service, request: Claim, owner: str) -> Lease | None:
    if service.artifacts.problem():
        # Its reports could not be stored, and it would use up its attempts.
        return None
    claim = Applicant(holder=request.holder, phone=request.phone, owner=owner)
    period_s = service.settings.lease_period_s
    limits = Limits(timeout_s=service.settings.step_timeout_s, memory_mb=service.settings.step_memory_mb)
    granted, needs_worker = None, False
    with service.database.write() as tx:
        if claim.phone is None:
            granted = (
                _proofs(tx, claim, limits, period_s)
                or _known_good(tx, claim, limits, period_s)
                or _steps_or_study(tx, claim, period_s)
            )
        elif (phone := phones.sight(tx, claim.holder, claim.phone)).soc:
            phone_claim = PhoneClaim(tx, claim, phone, phone.soc, period_s, limits)
            granted, needs_worker = phone_claim.serve(), phone_claim.needs_worker
        job = events.public_id(tx, granted[0].job_id) if granted and granted[0].job_id else None
    if needs_worker:
        service.dispatcher.nudge()
    if granted is None:
        return None
    lease, batch = granted
    interval_s = period_s / HEARTBEATS_IN_PERIOD
    return Lease(id=lease.id, token=lease.token, job=job, heartbeat_interval_s=interval_s, batch=batch)


def _proofs(tx: Transaction, claim: Applicant, limits: Limits, period_s: float) -> Granted | None:
    is_open = (toolchains.c.state == ToolchainState.UNPROVEN) & toolchains.c.lease_id.is_(None)
    build = tx.value(select(toolchains.c.build).where(is_open).limit(1))
    if build is None:
        return None
    lease = leases.grant(tx, claim, None, period_s)
    taken = update(toolchains).where(is_open, toolchains.c.build == build).values(lease_id=lease.id)
    versions = set(tx.run(taken.returning(toolchains.c.sdk)).scalars())
    sdks = {version: sdk for version, sdk in builds_and_sdks.all_sdks(tx).items() if version in versions}
    return lease, ProofBatch(build=builds_and_sdks.build_named(tx, build), sdks=sdks, limits=limits)


def _known_good(tx: Transaction, claim: Applicant, limits: Limits, period_s: float) -> Granted | None:
    if (program := tx.first(_WANTED_PROGRAM)) is None:
        return None
    lease = leases.grant(tx, claim, None, period_s)
    tx.run(update(schema.known_good).filter_by(id=program.id).values(lease_id=lease.id))
    sdks = {program.sdk: builds_and_sdks.all_sdks(tx)[program.sdk]}
    return lease, ProofBatch(
        build=builds_and_sdks.build_named(tx, program.build), sdks=sdks, limits=limits, soc=program.soc
    )


def _steps_or_study(tx: Transaction, claim: Applicant, period_s: float) -> Granted | None:
    """A study goes before its triage's experiments, on which a large model could spend the whole budget."""
    in_turn = turns.jobs_in_turn(tx, WORKER_QUEUE)
    return (
        _steps(tx, claim, [job for job in in_turn if job.priority > studies.PRIORITY], period_s)
        or _study(tx, claim, period_s)
        or _steps(tx, claim, [job for job in in_turn if job.priority <= studies.PRIORITY], period_s)
    )


def _steps(tx: Transaction, claim: Applicant, in_turn: list[AnyRow], period_s: float) -> Granted | None:
    for job in in_turn:
        if chosen := offers.choose(tx, job.id, jobs.plan_of(job), WORKER_QUEUE):
            return offers.lease_steps(tx, claim, job, chosen, WORKER_QUEUE, period_s)
    return None


def _study(tx: Transaction, claim: Applicant, period_s: float) -> Granted | None:
    if (triage := studies.next_wanted(tx)) is None:
        return None
    lease, origin = leases.grant(tx, claim, None, period_s), Origin.of(tx, triage.cell_id)
    studies.take(tx, triage, lease.id)
    result = origin.result
    return lease, StudyBatch(
        case=origin.case,
        recipe=origin.recipe,
        build=builds_and_sdks.build_named(tx, result.build),
        sdk=builds_and_sdks.all_sdks(tx)[result.sdk],
        soc=result.soc,
        limits=origin.plan.limits,
        failed=result,
        known=studies.study_of(triage),
    )
