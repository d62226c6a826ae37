"""Says why nobody is there to do a job's work, and ends the work that has waited too long for anyone or its turn."""

from collections.abc import Iterator
from itertools import compress, product
from typing import NamedTuple

from sqlalchemy import ColumnElement, Integer, Select, and_, bindparam, exists, select

from hexrig.cell import RunOn
from hexrig.devices import DeviceState
from hexrig.judging.lab_faults import infra_error
from hexrig.toolchain import ToolchainState
from hexrig_service.lab import builds_and_sdks, known_good, phones, presence
from hexrig_service.lab.ability_matching import Able, nobody_able, too_large
from hexrig_service.lab.phone_health import Kit
from hexrig_service.lab.phone_matching import LabPhone, PhoneChoice
from hexrig_service.lab.toolchains import NO_WORKER
from hexrig_service.queue import jobs, steps
from hexrig_service.store import schema
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema import batches, cases, cells
from hexrig_service.store.states import WORKER_QUEUE, StepState

MAX_NAMED_PHONES = 4
LOOKED_AT_AFTER_S = 2.0
ENDED_AT_ONCE = 250


class Lane(NamedTuple):
    """Some of a job's queued steps, and why nobody can take them."""

    steps: ColumnElement[bool]
    reasons: list[str]


def lanes_of(tx: Transaction, job: JobRow) -> list[Lane]:
    """Lists what nobody who is there could do for a job."""
    plan = jobs.plan_of(job)
    for_phones = _for_phones(tx, job, plan) if plan.run_on is RunOn.DEVICE else ()
    return [*_for_workers(tx, job), *_too_large(tx, job), *for_phones]


def reasons_of(tx: Transaction, job: JobRow) -> list[str]:
    """Says why nobody can serve some of a job's work. Where a scheduler has just found no reason, it looks for none."""
    is_served = (
        job.unserved_since is None and tx.now - job.created_at > LOOKED_AT_AFTER_S and presence.has_scheduler(tx)
    )
    return [] if is_served else [reason for lane in lanes_of(tx, job) for reason in lane.reasons]


class _Beyond(NamedTuple):
    """The steps that no worker can take, for whichever job is bound as `job`."""

    steps: ColumnElement[bool]
    has_any: Select[bool]
    reasons: list[str]


def _for_workers(tx: Transaction, job: JobRow) -> Iterator[Lane]:
    # Built once for all jobs: building it takes longer than asking.
    if _Beyond not in tx.remembered:
        tx.remembered[_Beyond] = _beyond_workers(tx)
    if (beyond := tx.remembered[_Beyond]) and tx.value(beyond.has_any, {"job": job.id}):
        yield Lane(beyond.steps.params(job=job.id), beyond.reasons)


def _beyond_workers(tx: Transaction) -> _Beyond | None:
    workers, job_id = presence.workers(tx), bindparam("job", type_=Integer)
    by_memory = sorted(workers, key=lambda worker: (worker.memory_mb is None, worker.memory_mb))
    abilities = [Able(tx, worker) for worker in {worker.abilities: worker for worker in by_memory}.values()]
    which = _is_queued(job_id, WORKER_QUEUE)
    if reasons := presence.halt(tx) or ([] if workers else [NO_WORKER]):
        return _Beyond(which, select(exists().where(which)), reasons)
    if any(able.lacking for able in abilities) and all(
        able.lacking or able.is_too_small_for_some for able in abilities
    ):
        fits_one = Able(tx, by_memory[-1]).has_room_for_cell()
        which &= _has_cell(job_id, fits_one, *(~able.takes_cell() for able in abilities))
        return _Beyond(which, select(exists().where(which)), [nobody_able(workers)])
    return None


def _too_large(tx: Transaction, job: JobRow) -> Iterator[Lane]:
    workers = presence.workers(tx)
    if not workers or any(worker.memory_mb is None for worker in workers):
        return
    is_in_job = exists().where(batches.c.job_id == job.id, batches.c.case_id == cases.c.id)
    is_beyond_all = cases.c.memory_mb > max(worker.memory_mb or 0 for worker in workers)
    for case in tx.all(select(cases.c.id, cases.c.name, cases.c.memory_mb).where(is_beyond_all, is_in_job)):
        waiting = _is_queued(job.id, WORKER_QUEUE) & _has_cell(job.id, batches.c.case_id == case.id)
        if (reason := too_large(case.name, case.memory_mb, workers)) and tx.value(select(exists().where(waiting))):
            yield Lane(waiting, [reason])


def _for_phones(tx: Transaction, job: JobRow, plan: jobs.Plan) -> Iterator[Lane]:
    lab, agents = phones.listed(tx), presence.live(tx, "agent")
    builds, sdks = builds_and_sdks.all_builds(tx), builds_and_sdks.all_sdks(tx)
    socs = sorted(plan.socs)
    are_open = [exists().where(cells.c.job_id == job.id, cells.c.verdict.is_(None), cells.c.soc == soc) for soc in socs]
    for soc, (name, version) in product(compress(socs, tx.all(select(*are_open))[0]), plan.runtime_pairs):
        build, sdk = builds[name], sdks[version]
        kit = builds_and_sdks.kit(build, sdk, soc)
        no_phone = _no_phone(soc, plan.phones, kit, lab, tx.now)
        unable = [a for a in agents if not ((able := Able(tx, a)).drives(build) and able.knows(sdk, plan.latency))]
        if unable and not no_phone:
            of_others = [phone for phone in lab if all(phone.agent != agent.name for agent in unable)]
            no_phone = [nobody_able(unable)] if _no_phone(soc, plan.phones, kit, of_others, tx.now) else []
        missing = builds_and_sdks.missing_android_files(build, sdk, soc)
        if reasons := presence.halt(tx) + no_phone + _no_known_good(tx, kit, soc) + missing:
            with_kit = _has_cell(job.id, batches.c.build == name, cells.c.runtime_sdk == version)
            yield Lane(_is_queued(job.id, soc) & with_kit, reasons)
    if agents and all(Able(tx, agent).lacking for agent in agents):
        beyond_all = _has_cell(job.id, *(~Able(tx, agent).takes_program() for agent in agents))
        if tx.value(select(exists().where(waiting := _is_queued(job.id) & beyond_all))):
            yield Lane(waiting, [nobody_able(agents)])


def _has_cell(job_id: int | ColumnElement[int], *which: ColumnElement[bool]) -> ColumnElement[bool]:
    its_cells = select(cells.c.id).join(batches).where(cells.c.job_id == job_id, *which)
    return schema.steps.c.cell_id.in_(its_cells.correlate(None))


def _is_queued(job_id: int | ColumnElement[int], queue: str | None = None) -> ColumnElement[bool]:
    step = schema.steps.c
    return and_(step.job_id == job_id, step.state == StepState.QUEUED, *([step.queue == queue] if queue else []))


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


def end_overdue(tx: Transaction) -> bool:
    """Gives `infra_error` to the cells that have waited too long, for their turn or for anyone to serve them.

    It ends only so many at once, and tells whether more may be left.
    """
    left = ENDED_AT_ONCE
    for job in sorted(jobs.active(tx), key=lambda job: jobs.plan_of(job).cells):
        plan = jobs.plan_of(job)
        if tx.now - job.created_at >= plan.queue_timeout_s:
            reason = f"it was still waiting for its turn at the job's queue timeout of {plan.queue_timeout_s:g} s"
            left -= _abandon(tx, job, Lane(_is_queued(job.id), [reason]), left)
        lanes = lanes_of(tx, job)
        since = (job.unserved_since or tx.now) if lanes else None
        if since != job.unserved_since:
            jobs.mark_unserved(tx, job.id, since)
        if since and tx.now - since >= plan.unserved_timeout_s:
            for lane in lanes:
                left -= _abandon(tx, job, lane, left)
    return not left


def _abandon(tx: Transaction, job: JobRow, lane: Lane, limit: int) -> int:
    if ended := steps.abandon(tx, lane.steps, infra_error(" ".join(lane.reasons)), limit):
        jobs.finish_if_complete(tx, job.id)
    return ended
