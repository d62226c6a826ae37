"""Carries out what people do to toolchains: add builds and SDKs, and have pairs proven.

A token that may submit code may add a wheel, which is code too, and may replace or prove only its own.
"""

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.inputs.upload_checks import check_upload
from hexrig.observation import blobs_in
from hexrig.toolchain import BACKEND, RUNNERS, Build, ProofRequest, Sdk, Toolchain, executorch_wheel_version
from hexrig_service.access.tokens import Caller
from hexrig_service.lab import builds_and_sdks, toolchains
from hexrig_service.queue import jobs
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.fields import each_of


def add_build(service: Service, caller: Caller, build: Build) -> None:
    """Adds a build, or replaces the one of its name and cancels the jobs that were using that."""
    _check_uploaded(service, build)
    if build.wheel:
        with service.artifacts.open(build.wheel) as wheel:
            check_upload("wheel", wheel)
    with service.database.write() as tx:
        before, is_admin = builds_and_sdks.all_builds(tx).get(build.name), Scope.ADMIN in caller.scopes
        if build.kind != "wheel":
            caller.require(Scope.ADMIN, because="only a wheel can be added without it")
        if before or build.name == service.default_build:
            _check_owner(tx, caller, build.name)
        if build.kind == "wheel" and executorch_wheel_version(build.source) is None:
            raise InputError(f"{build.source!r} is not the file name of a wheel of ExecuTorch", "source")
        if not is_admin and (others := sorted(build.android_files.keys() - {*RUNNERS, BACKEND})):
            raise InputError(f"{others[0]!r} is neither {' nor '.join(RUNNERS)} nor {BACKEND}", "android_files")
        if builds_and_sdks.put_build(tx, build):
            toolchains.forget_proofs(tx, "build", build.name)
        is_replaced = before is not None and (before.source, before.wheel) != (build.source, build.wheel)
        if before is None or is_replaced:
            builds_and_sdks.set_owner(tx, build.name, None if is_admin else caller.name)
        if is_replaced:
            _cancel_jobs_of(tx, build.name)


def _cancel_jobs_of(tx: Transaction, build: str) -> None:
    # Half a job on one wheel and half on another would be evidence of neither.
    for job in jobs.active(tx):
        if build in jobs.plan_of(job).builds:
            jobs.cancel(tx, job, f"The build {build} was replaced.")


def add_sdk(service: Service, sdk: Sdk) -> None:
    """Adds an SDK, or replaces the one of its version."""
    _check_uploaded(service, sdk)
    with service.database.write() as tx:
        if builds_and_sdks.put_sdk(tx, sdk):
            toolchains.forget_proofs(tx, "sdk", sdk.version)


def prove(service: Service, caller: Caller, request: ProofRequest) -> list[Toolchain]:
    """Has each pair run the tiny model, whatever came of it before."""
    with service.database.write() as tx:
        names = request.builds or [service.default_build]
        builds = each_of("builds", names, lambda name: builds_and_sdks.build_named(tx, name))
        for build in builds:
            _check_owner(tx, caller, build.name)
        sdks = each_of("sdks", request.sdks or ["latest"], lambda text: toolchains.resolve_sdk_for(tx, text, builds))
        return toolchains.request(tx, builds, sdks, again=True)


def _check_owner(tx: Transaction, caller: Caller, build: str) -> None:
    if builds_and_sdks.owner_of(tx, build) != caller.name:
        caller.require(Scope.ADMIN, because=f"the build {build} is not its own")


def _check_uploaded(service: Service, record: Build | Sdk) -> None:
    for blob in blobs_in(record):
        if not service.artifacts.has_sound(blob):
            raise InputError(f"the artifact {blob.digest} must be stored first, with PUT /uploads/{{digest}}")
