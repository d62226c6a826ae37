"""Keeps jobs: their plans, labels and states.

queued ─▶ running ─▶ finished    every cell has a verdict, and its follow-ups have finished
   └─────────┴─────▶ cancelled   cells without a verdict never get one

A job and its follow-ups are cancelled together. `submit.follow_ups` starts them, and finishes a job that may need any.

Invariants: a job gets no lease until its toolchains are ready. Its plan never changes, and an ended job stays ended.
This module alone changes jobs. It writes no cells, which `job_creation` does, and does not decide whose turn it is,
which `turns` does.
"""

import secrets
from collections.abc import Collection, Mapping
from itertools import product
from typing import NotRequired, TypedDict, Unpack

from sqlalchemy import ColumnElement, bindparam, exists, insert, select, update

from hexrig.cell import RunOn
from hexrig.compare.selector import parse_selector
from hexrig.errors import NotFoundError
from hexrig.job import Asked, JobState, Purpose
from hexrig.latency import LatencyRequest
from hexrig.record import Record
from hexrig.result import Verdict
from hexrig.toolchain import ToolchainState
from hexrig.values.durations import DAY_S
from hexrig.work import Limits
from hexrig_service.lab import toolchains
from hexrig_service.lab.phone_health import Pair
from hexrig_service.lab.phone_matching import PhoneChoice
from hexrig_service.queue import leases, paths, steps, tallies
from hexrig_service.store import events, schema
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow, columns_of
from hexrig_service.store.schema import cells, jobs, labels
from hexrig_service.store.states import ACTIVE_JOB_STATES, Deletion, StepState

_COLUMNS = columns_of(JobRow, jobs)
_JOBS = select(*_COLUMNS)
_IS_ACTIVE = jobs.c.state.in_(ACTIVE_JOB_STATES)
_IS_KEPT = jobs.c.deletion.is_(None)
# Built once: every report asks.
_HAS_OPEN_CELLS = select(exists().where(cells.c.job_id == bindparam("job"), cells.c.verdict.is_(None)))
# These too: every claim and every poll runs them.
_BY_ID = _JOBS.where(jobs.c.id == bindparam("job"))
_BY_PUBLIC_ID = _JOBS.where(jobs.c.public_id == bindparam("job"))
_ACTIVE = _JOBS.where(_IS_ACTIVE).order_by(jobs.c.priority.desc(), jobs.c.served_at, jobs.c.id)
_FOLLOW_UPS = _JOBS.where(jobs.c.parent_id == bindparam("job")).order_by(jobs.c.id)
_RERUNS = select(jobs.c.public_id).where(jobs.c.original_id == bindparam("job"), _IS_KEPT).order_by(jobs.c.id)
_LABELS = select(labels).where(labels.c.job_id == bindparam("job")).order_by(labels.c.key)


class Plan(Record):
    """What a job runs and how: its request, with builds, SDKs and defaults resolved, and without its cases."""

    builds: list[str]
    sdks: list[str]
    socs: list[str]
    run_on: RunOn
    batches: int
    baseline: str | None
    fresh: bool
    plain: bool
    limits: Limits
    unserved_timeout_s: float
    queue_timeout_s: float
    rerun_every: int | None = None
    phones: PhoneChoice = PhoneChoice()
    runtime_sdk: str | None = None
    latency: LatencyRequest | None = None
    chosen_cells: int | None = None
    """The number of cells, where the job is not every combination."""
    baseline_at: float | None = None
    """When the baseline was fixed, if not at this job's submission: a rerun keeps its original's."""
    fill_baseline: bool = False
    confirm: bool = False
    fail_on_drift: bool = False
    rerun_of: str | None = None
    trace: bool = False
    asked: Asked | None = None

    @property
    def all_sdks(self) -> list[str]:
        """Lists the SDKs that the job compiles with, and its runtime SDK if it has one."""
        return list(dict.fromkeys([*self.sdks, self.runtime_sdk])) if self.runtime_sdk else self.sdks

    @property
    def pairs(self) -> list[Pair]:
        """Lists the toolchains that must be ready before the job starts."""
        return list(product(self.builds, self.all_sdks))

    @property
    def baseline_pairs(self) -> list[Pair]:
        """Lists the toolchains that the baseline's missing cells would be run with."""
        if not (self.fill_baseline and self.baseline):
            return []
        terms = parse_selector(self.baseline).terms
        return list(dict.fromkeys((terms.get("build", b), terms.get("sdk", s)) for b in self.builds for s in self.sdks))

    def why_plain(self, tx: Transaction) -> str | None:
        """Says why the job takes the plain path at present, if it does."""
        return paths.why_plain(tx, self.plain, [*self.pairs, *self.baseline_pairs])

    @property
    def runtime_pairs(self) -> list[Pair]:
        """Lists the toolchains that run the job's programs."""
        return list(product(self.builds, [self.runtime_sdk] if self.runtime_sdk else self.sdks))

    @property
    def targets(self) -> int:
        """Counts the combinations of SoC and SDK."""
        return len(self.socs) * len(self.sdks)

    @property
    def cells(self) -> int:
        """Counts the job's cells."""
        return self.chosen_cells or self.batches * self.targets


class NewJob(TypedDict):
    """The columns of a new job that its maker chooses."""

    name: str | None
    submitter: str
    priority: int
    concurrency_group: NotRequired[str | None]
    parent_id: NotRequired[int]
    original_id: NotRequired[int]
    purpose: NotRequired[Purpose | None]


def plan_of(job: JobRow) -> Plan:
    """Parses the plan that is stored with a job."""
    return Plan.model_validate_json(job.plan)


def find(tx: Transaction, public_id: str, even_deleted: bool = False) -> JobRow:
    """Gives the job that has this public id, or raises NotFoundError."""
    found = tx.rows(JobRow, _BY_PUBLIC_ID, {"job": public_id}) if public_id.isalnum() else []
    if not found:
        raise NotFoundError(f"there is no job {public_id!r}")
    if found[0].deletion and not even_deleted:
        raise NotFoundError(f"the job {public_id} was deleted")
    return found[0]


def by_id(tx: Transaction, job_id: int) -> JobRow:
    """Gives a job that another row refers to."""
    return tx.rows(JobRow, _BY_ID, {"job": job_id})[0]


def newest(tx: Transaction, *which: ColumnElement[bool], limit: int | None = None) -> list[JobRow]:
    """Lists the jobs that meet these conditions, newest first, without those that were deleted."""
    return tx.rows(JobRow, _JOBS.where(_IS_KEPT, *which).order_by(jobs.c.id.desc()).limit(limit))


def active(tx: Transaction) -> list[JobRow]:
    """Lists the jobs that have not ended: by priority, and then the one that was served longest ago first."""
    return tx.rows(JobRow, _ACTIVE)


def follow_ups_of(tx: Transaction, job_id: int) -> list[JobRow]:
    """Lists a job's follow-ups, oldest first."""
    return tx.rows(JobRow, _FOLLOW_UPS, {"job": job_id})


def reruns_of(tx: Transaction, job_id: int) -> list[str]:
    """Lists the public ids of a job's reruns, oldest first."""
    return [row.public_id for row in tx.all(_RERUNS, {"job": job_id})]


def labels_of(tx: Transaction, job_id: int) -> dict[str, str]:
    """Gives a job's labels, by key."""
    rows = tx.all(_LABELS, {"job": job_id})
    return {row.key: row.value for row in rows}


def verdict_counts(tx: Transaction, job_id: int) -> dict[Verdict, int]:
    """Counts a job's results by verdict, best first."""
    return tallies.of_job(tx, job_id)[0]


def add(tx: Transaction, plan: Plan, its_labels: Mapping[str, str], **columns: Unpack[NewJob]) -> JobRow:
    """Writes a queued job that has no cells yet, and whose toolchains are not known to be ready."""
    row = {
        "public_id": secrets.token_hex(6),
        "state": JobState.QUEUED,
        "plan": plan.model_dump_json(),
        "toolchains_ready": False,
        "created_at": tx.now,
    }
    (job,) = tx.rows(JobRow, insert(jobs).returning(*_COLUMNS), row | columns)
    tx.run_each(insert(labels), [{"job_id": job.id, "key": key, "value": value} for key, value in its_labels.items()])
    events.tell(tx, "job accepted", job.id)
    return job


def mark_ready(tx: Transaction, job_id: int) -> None:
    """Notes that all of a job's toolchains are proven, so that it can get leases."""
    tx.run(update(jobs).where(jobs.c.id == job_id).values(toolchains_ready=True))


def mark_deletion(tx: Transaction, job_ids: Collection[int], deletion: Deletion) -> None:
    """Notes that these ended jobs are being deleted, or have been. Nobody finds them from then on."""
    tx.run(update(jobs).where(jobs.c.id.in_(job_ids)).values(deletion=deletion))


def mark_unserved(tx: Transaction, job_id: int, since: float | None) -> None:
    """Notes since when nobody could serve some of a job's steps, or with None that somebody can."""
    tx.run(update(jobs).where(jobs.c.id == job_id).values(unserved_since=since))


def mark_served(tx: Transaction, job_id: int) -> None:
    """Notes that a job has just got a lease, which makes it running and sends it behind others of its priority."""
    tx.run(update(jobs).where(jobs.c.id == job_id).values(state=JobState.RUNNING, served_at=tx.now))


def finish_if_complete(tx: Transaction, job_id: int) -> None:
    """Finishes a job if all its cells have verdicts.

    One that may need follow-ups is only marked as judged, for `submit.follow_ups` to go on with.
    """
    if tx.value(_HAS_OPEN_CELLS, {"job": job_id}):
        return
    plan = plan_of(by_id(tx, job_id))
    if plan.confirm or plan.fill_baseline:
        tx.run(update(jobs).where(jobs.c.id == job_id).values(is_judged=True))
    else:
        finish(tx, job_id)


def finish(tx: Transaction, job_id: int) -> None:
    """Marks a job as finished, unless it has ended."""
    tx.run(update(jobs).where(jobs.c.id == job_id, _IS_ACTIVE).values(state=JobState.FINISHED, ended_at=tx.now))
    events.tell(tx, "job finished", job_id)


def cancel(tx: Transaction, job: JobRow, reason: str | None = None, by: str | None = None) -> None:
    """Cancels a job together with its parent or follow-ups, and their steps and leases.

    The service gives a `reason`, and a caller is named in `by`. Holders of its leases learn of it at their next
    heartbeat or report.
    """
    if job.state not in ACTIVE_JOB_STATES:
        return
    head = job.parent_id or job.id
    family = update(jobs).where((jobs.c.id == head) | (jobs.c.parent_id == head), _IS_ACTIVE).returning(jobs.c.id)
    ended = family.values(state=JobState.CANCELLED, reason=reason, cancelled_by=by, ended_at=tx.now)
    ids = list(tx.run(ended).scalars())
    events.tell(tx, "job cancelled", head, reason=reason)
    steps.cancel_of_jobs(tx, ids)
    leases.cancel_of_jobs(tx, ids)


def finish_cancelling(tx: Transaction) -> bool:
    """Cancels some of the queued steps that cancelling large jobs has left, and tells whether more may be left."""
    is_queued = exists().where(schema.steps.c.job_id == jobs.c.id, schema.steps.c.state == StepState.QUEUED)
    lately = (jobs.c.state == JobState.CANCELLED, jobs.c.ended_at > tx.now - DAY_S)
    job_ids = tx.run(select(jobs.c.id).where(*lately, is_queued).limit(1)).scalars().all()
    return bool(job_ids) and steps.cancel_of_jobs(tx, job_ids)


def supersede(tx: Transaction, newer: JobRow) -> None:
    """Cancels the older jobs in a new job's concurrency group.

    A group is its submitter's own, so two repositories can both have a `pr-12`.
    """
    in_group = (jobs.c.concurrency_group == newer.concurrency_group) & (jobs.c.submitter == newer.submitter)
    # A large job takes long to write, and a newer one may have come meanwhile.
    newer = newest(tx, in_group, limit=1)[0]
    for job in newest(tx, _IS_ACTIVE, in_group, jobs.c.id < newer.id):
        cancel(tx, job, f"The newer job {newer.public_id} of the group {newer.concurrency_group} took its place.")


def follow_toolchains(tx: Transaction) -> None:
    """Starts the jobs whose toolchains have become ready, and cancels those with one that has failed."""
    for job in active(tx):
        if job.toolchains_ready:
            continue
        its_toolchains = toolchains.listed(tx, plan_of(job).pairs)
        if reasons := [toolchain.reason for toolchain in its_toolchains if toolchain.reason]:
            cancel(tx, job, reasons[0])
        elif all(toolchain.state is ToolchainState.READY for toolchain in its_toolchains):
            mark_ready(tx, job.id)
