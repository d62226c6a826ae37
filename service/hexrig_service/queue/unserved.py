"""Work that nobody is there to do, or whose turn never comes: why not, and its end after long enough."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, exists, select, update

from hexrig.cell import RunOn
from hexrig.devices import DeviceState
from hexrig.judging.judge import infra_error
from hexrig.toolchain import ToolchainState
from hexrig_service.lab import builds_and_sdks, known_good, phones, presence
from hexrig_service.lab.phone_health import Kit
from hexrig_service.lab.phone_matching import LabPhone, PhoneChoice
from hexrig_service.lab.toolchains import NO_WORKER
from hexrig_service.queue import jobs, steps
from hexrig_service.store import schema
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import batches, cells
from hexrig_service.store.states import WORKER_QUEUE, StepState

MAX_NAMED_PHONES = 4


class Lane(NamedTuple):
    """A job's steps in one queue; for phones, those of one toolchain."""

    queue: str
    build: str | None = None
    sdk: str | None = None


def reasons(tx: Transaction, job: AnyRow) -> dict[Lane, list[str]]:
    plan = jobs.plan_of(job)
    found = {}
    halt = presence.halt(tx)
    for_workers = halt or ([] if presence.worker_slots(tx) else [NO_WORKER])
    if for_workers and tx.value(select(exists().where(_is_queued(job.id), schema.steps.c.queue == WORKER_QUEUE))):
        found[Lane(WORKER_QUEUE)] = for_workers
    if plan.run_on is not RunOn.DEVICE:
        return found

    lab = phones.listed(tx)
    builds, sdks = builds_and_sdks.all_builds(tx), builds_and_sdks.all_sdks(tx)
    open_socs = select(cells.c.soc).where(cells.c.job_id == job.id, cells.c.verdict.is_(None)).distinct()
    for soc in sorted(tx.run(open_socs).scalars()):
        for build, sdk in plan.runtime_pairs:
            kit = builds_and_sdks.kit(builds[build], sdks[sdk], soc)
            lacking = halt + _no_phone(soc, plan.phones, kit, lab, tx.now) + _no_known_good(tx, kit, soc)
            if lacking := lacking + builds_and_sdks.missing_android_files(builds[build], sdks[sdk], soc):
                found[Lane(soc, build, sdk)] = lacking
    return found


def _is_queued(job_id: int) -> ColumnElement[bool]:
    return (schema.steps.c.job_id == job_id) & (schema.steps.c.state == StepState.QUEUED)


def _no_phone(soc: str, choice: PhoneChoice, kit: Kit, lab: list[LabPhone], now: float) -> list[str]:
    if any(phone.fits(soc, choice) and phone.is_worth_waiting_for(kit, now) for phone in lab):
        return []

    def describe(phone: LabPhone) -> str:
        state, reason = phone.status(now)
        if phone.soc and not phone.fits(soc, choice):
            return ", ".join([phone.soc, f"pool {phone.pool}", *(f"tag {tag}" for tag in phone.tags)])
        return f"it failed the known-good program with {kit}" if state is DeviceState.READY else f"{state}: {reason}"

    nearest = sorted(lab, key=lambda phone: (not phone.fits(soc, choice), bool(phone.soc)))[:MAX_NAMED_PHONES]
    others = ", ".join(f"{phone.serial} ({describe(phone)})" for phone in nearest)
    more = f" and {len(lab) - len(nearest)} more" if len(lab) > len(nearest) else ""
    detail = f"there are only {others}{more}" if others else "run `hexrig agent` on a host that has one"
    return [f"No phone with {', '.join(filter(None, (soc, str(choice))))} is ready: {detail}."]


def _no_known_good(tx: Transaction, kit: Kit, soc: str) -> list[str]:
    program = known_good.find(tx, kit.pair, soc)
    if program is None or program.state == ToolchainState.READY:
        return []
    return [program.reason] if program.reason else [] if presence.worker_slots(tx) else [NO_WORKER]


def end_overdue(tx: Transaction) -> None:
    for job in jobs.active(tx):
        if tx.now - job.created_at >= (timeout_s := jobs.plan_of(job).queue_timeout_s):
            reason = f"it was still waiting for its turn at the job's queue timeout of {timeout_s:g} s"
            steps.abandon(tx, job.id, _is_queued(job.id), infra_error(reason))
        lanes = reasons(tx, job)
        since = (job.unserved_since or tx.now) if lanes else None
        if since != job.unserved_since:
            tx.run(update(schema.jobs).where(schema.jobs.c.id == job.id).values(unserved_since=since))
        if since and tx.now - since >= jobs.plan_of(job).unserved_timeout_s:
            for lane, why in lanes.items():
                _end_lane(tx, job.id, lane, " ".join(why))


def _end_lane(tx: Transaction, job_id: int, lane: Lane, reason: str) -> None:
    step = schema.steps.c
    which = _is_queued(job_id) & (step.queue == lane.queue)
    if lane.build:
        in_lane = (cells.c.job_id == job_id) & (batches.c.build == lane.build) & (cells.c.runtime_sdk == lane.sdk)
        which &= step.cell_id.in_(select(cells.c.id).join(batches).where(in_lane).correlate(None))
    steps.abandon(tx, job_id, which, infra_error(reason))
