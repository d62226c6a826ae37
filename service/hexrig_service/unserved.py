"""Work that nobody is there to do: why not, and its end once the job has waited long enough."""

from typing import NamedTuple

from sqlalchemy import exists, select, update

from hexrig.judge import infra_error
from hexrig.result import RunOn
from hexrig.work import Phone
from hexrig_service import inventory, jobs, presence, schema, steps
from hexrig_service.database import AnyRow, Transaction
from hexrig_service.schema import batches, cells
from hexrig_service.states import WORKER_QUEUE, StepState
from hexrig_service.toolchains import NO_WORKER


class Lane(NamedTuple):
    """A job's steps in one queue; for phones, those of one toolchain."""

    queue: str
    build: str | None = None
    sdk: str | None = None


def reasons(tx: Transaction, job: AnyRow) -> dict[Lane, list[str]]:
    plan = jobs.plan_of(job)
    found = {}
    is_queued = (schema.steps.c.job_id == job.id) & (schema.steps.c.state == StepState.QUEUED)
    if not presence.worker_slots(tx) and tx.value(
        select(exists().where(is_queued, schema.steps.c.queue == WORKER_QUEUE))
    ):
        found[Lane(WORKER_QUEUE)] = [NO_WORKER]
    if plan.run_on is not RunOn.DEVICE:
        return found

    phones = [phone for agent in presence.live(tx, "agent") for phone in agent.phones]
    builds, sdks = inventory.all_builds(tx), inventory.all_sdks(tx)
    open_socs = select(cells.c.soc).where(cells.c.job_id == job.id, cells.c.verdict.is_(None)).distinct()
    for soc in sorted(tx.run(open_socs).scalars()):
        for build, sdk in plan.pairs:
            if lacking := _no_phone(soc, phones) + inventory.missing_android_files(builds[build], sdks[sdk], soc):
                found[Lane(soc, build, sdk)] = lacking
    return found


def _no_phone(soc: str, phones: list[Phone]) -> list[str]:
    if any(phone.soc == soc and not phone.problem for phone in phones):
        return []
    others = ", ".join(f"{phone.serial} ({phone.problem or phone.soc})" for phone in phones)
    detail = f"there are only {others}" if others else "run `hexrig agent` on a host that has one"
    return [f"No phone with {soc} is ready: {detail}."]


def end_overdue(tx: Transaction) -> None:
    for job in jobs.active(tx):
        lanes = reasons(tx, job)
        since = (job.unserved_since or tx.now) if lanes else None
        if since != job.unserved_since:
            tx.run(update(schema.jobs).where(schema.jobs.c.id == job.id).values(unserved_since=since))
        if since and tx.now - since >= jobs.plan_of(job).unserved_timeout_s:
            for lane, why in lanes.items():
                _end_lane(tx, job.id, lane, " ".join(why))


def _end_lane(tx: Transaction, job_id: int, lane: Lane, reason: str) -> None:
    step = schema.steps.c
    which = (step.job_id == job_id) & (step.state == StepState.QUEUED) & (step.queue == lane.queue)
    if lane.build:
        in_lane = (cells.c.job_id == job_id) & (batches.c.build == lane.build) & (cells.c.runtime_sdk == lane.sdk)
        which &= step.cell_id.in_(select(cells.c.id).join(batches).where(in_lane).correlate(None))
    steps.abandon(tx, job_id, which, infra_error(reason))
