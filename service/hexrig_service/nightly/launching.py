"""Turns a schedule's definition into a sweep's jobs.

Toolchains are proved before the jobs are submitted, since one that fails would cancel a whole job.
"""

from collections.abc import Sequence

from hexrig.cell import RunOn
from hexrig.errors import InputError
from hexrig.hunt import HuntRequest
from hexrig.job import JobRequest
from hexrig.schedule import ALL_SDKS, ScheduleRequest
from hexrig.sweep import Sweep, SweepJob, SweepState, Trigger
from hexrig.toolchain import Build, Toolchain, ToolchainState
from hexrig.values.sdks import resolve_sdk, version_order
from hexrig_service.faults import hunts
from hexrig_service.lab import builds_and_sdks, toolchains
from hexrig_service.nightly import sweeps
from hexrig_service.queue import confirmations, jobs
from hexrig_service.queue.job_cases import check_uploads
from hexrig_service.results import fault_cells
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.fields import in_field
from hexrig_service.submit import submission


def build_name(service: Service, definition: ScheduleRequest) -> str:
    """Gives the build that a schedule names, or else the service's default."""
    return (definition.job.builds or [service.default_build])[0]


def _sdks_of(tx: Transaction, job: JobRequest, build: Build) -> list[str]:
    known, usable = builds_and_sdks.all_sdks(tx), toolchains.usable_sdks(tx, build)
    if job.run_on is RunOn.DEVICE and not job.runtime_sdk:
        usable = [version for version in usable if known[version].android_files] or usable
    by_word = {ALL_SDKS: usable, "latest": usable[-1:]}
    versions: set[str] = set()
    for text in job.sdks:
        word = text.strip().lower()
        with in_field("sdks"):
            versions.update(by_word[word] if word in by_word else [resolve_sdk(text, known)])
    if not versions:
        raise InputError(f"no SDK works with the build {build.name}; see `hexrig toolchain list`")
    return sorted(versions, key=version_order)


def would_use(service: Service, tx: Transaction, definition: ScheduleRequest, build: str, sdk: str) -> bool:
    """Tells whether a sweep of this schedule, started now, would run with this build and SDK."""
    return build == build_name(service, definition) and any(
        sdk in _sdks_of(tx, job, builds_and_sdks.build_named(tx, build)) for job in definition.jobs()
    )


def _resolved(job: JobRequest, build: Build, sdks: list[str]) -> JobRequest:
    # The sweep confirms its news itself. In a concurrency group, its second job would cancel its first.
    changes = {"builds": [build.name], "sdks": sdks, "concurrency_group": None, "confirm": False}
    return job.model_copy(update=changes)


def rehearse(service: Service, tx: Transaction, definition: ScheduleRequest) -> None:
    """Raises now what a schedule's jobs would raise in the night."""
    check_uploads(definition.job, service.artifacts)
    with in_field("builds"):
        build = builds_and_sdks.build_named(tx, build_name(service, definition))
    for job in definition.jobs():
        submission.rehearse(tx, service, _resolved(job, build, _sdks_of(tx, job, build)))


def store_ahead(service: Service, sweep: Sweep) -> None:
    """Stores the cases of a sweep's jobs in short turns, so that a large sweep keeps nobody waiting."""
    with service.database.read() as tx:
        job, build = sweeps.definition_of(tx, sweep).job, builds_and_sdks.build_named(tx, sweep.build)
        request = _resolved(job, build, _sdks_of(tx, job, build))
        its_cases = submission.cases_of(tx, request)
    submission.store_ahead(service, request, its_cases)


def launch(service: Service, tx: Transaction, sweep: Sweep) -> None:
    """Asks for a starting sweep's proofs, and submits its jobs once those have ended.

    An SDK that fails its proof is left out. An InputError says why the sweep cannot run at all.
    """
    definition, build = sweeps.definition_of(tx, sweep), builds_and_sdks.build_named(tx, sweep.build)
    wanted = [(job, _sdks_of(tx, job, build)) for job in definition.jobs()]
    proofs = _proofs(tx, sweep, build, {sdk for _, sdks in wanted for sdk in sdks})
    if unproven := [each for each in proofs if each.state is ToolchainState.UNPROVEN]:
        patience_s = definition.job.unserved_timeout_s or service.settings.unserved_timeout_s
        if unproven[0].waiting and tx.now - sweep.started_at.timestamp() > patience_s:
            raise InputError(unproven[0].waiting)
        if sweep.state is SweepState.QUEUED:
            sweeps.move(tx, sweep, SweepState.PROVING)
        return

    left_out = {each.sdk: each.reason or each.state for each in proofs if each.state is not ToolchainState.READY}
    submitted, found = [], fault_cells.found_cases(tx) if definition.hunt_s else []
    for job, sdks in wanted:
        if not (ready := [sdk for sdk in sdks if sdk not in left_out]):
            raise InputError(left_out[sdks[-1]])
        named = {entry.strip() for entry in job.cases if isinstance(entry, str)}
        cases = [*job.cases, *(case.id for case in found if case.id not in named)]
        submitted.append(_submit(service, tx, sweep, _resolved(job.model_copy(update={"cases": cases}), build, ready)))
    hunt = _start_hunt(service, tx, sweep, definition, submitted[-1].sdks)
    warnings = tuple(dict.fromkeys(each.warning for each in proofs if each.warning))
    sweeps.move(tx, sweep, SweepState.RUNNING, jobs=tuple(submitted), left_out=left_out, warnings=warnings, hunt=hunt)


def _start_hunt(
    service: Service, tx: Transaction, sweep: Sweep, definition: ScheduleRequest, sdks: Sequence[str]
) -> int | None:
    """Hunts on the newest SDK. When a toolchain is new, it hunts for what differs between the newest two."""
    if not definition.hunt_s:
        return None
    tx.take_turn()
    job = definition.job
    request = HuntRequest(
        budget_s=definition.hunt_s,
        seed=sweep.id,
        sdks=list(sdks[-2:] if sweep.trigger is Trigger.TOOLCHAIN else sdks[-1:]),
        builds=[sweep.build],
        precisions=list(dict.fromkeys(recipe.precision for recipe in job.all_recipes())),
        **job.model_dump(include={"socs", "run_on", "tags", "pool"}),
    )
    return hunts.start(tx, service, request, f"schedule:{sweep.schedule}")


def _proofs(tx: Transaction, sweep: Sweep, build: Build, sdks: set[str]) -> list[Toolchain]:
    pairs = [(build.name, sdk) for sdk in sdks]
    is_first_look = sweep.state is SweepState.QUEUED
    tried = {
        each.sdk
        for each in toolchains.listed(tx, pairs)
        if not (is_first_look and each.state is ToolchainState.UNAVAILABLE)
    }
    if untried := sorted(sdks - tried):
        tx.take_turn()
        toolchains.request(tx, [build], untried)
    return toolchains.listed(tx, pairs)


def _submit(service: Service, tx: Transaction, sweep: Sweep, request: JobRequest) -> SweepJob:
    labels = request.labels | {"schedule": sweep.schedule, "sweep": str(sweep.id)}
    request = request.model_copy(update={"name": request.name or f"{sweep.schedule} #{sweep.id}", "labels": labels})
    job = submission.submit_in(tx, service, request, f"schedule:{sweep.schedule}")
    return SweepJob(id=job.public_id, run_on=request.run_on, sdks=tuple(request.sdks), cells=jobs.plan_of(job).cells)


def confirm(tx: Transaction, sweep: Sweep, result_ids: list[int]) -> None:
    """Runs these results' cells afresh, as follow-ups of their jobs, and moves the sweep to `confirming`."""
    reruns = (confirmations.start(tx, jobs.find(tx, each.id), result_ids) for each in sweep.jobs)
    started = [job.public_id for job in reruns if job]
    sweeps.move(tx, sweep, SweepState.CONFIRMING, confirmations=(*sweep.confirmations, *started))
