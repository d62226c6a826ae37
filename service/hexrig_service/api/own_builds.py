"""Adding builds. A token that may submit code may add a wheel, which is code too, and replace only its own."""

from http import HTTPStatus

from fastapi import HTTPException
from sqlalchemy import select, update

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.toolchain import BUILD_ANDROID_FILES, Build, executorch_wheel_version
from hexrig_service.access.tokens import Caller
from hexrig_service.lab import builds_and_sdks
from hexrig_service.queue import jobs
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import builds


def check_owner(tx: Transaction, caller: Caller, name: str) -> None:
    if (
        Scope.ADMIN not in caller.scopes
        and tx.value(select(builds.c.owner).where(builds.c.name == name)) != caller.name
    ):
        raise _needs_admin(caller, f"the build {name} is not its own")


def _needs_admin(caller: Caller, why: str) -> HTTPException:
    return HTTPException(HTTPStatus.FORBIDDEN, f"the token {caller.name!r} lacks the scope admin, and {why}")


def add(service: Service, tx: Transaction, caller: Caller, build: Build) -> None:
    before = builds_and_sdks.all_builds(tx).get(build.name)
    is_admin = Scope.ADMIN in caller.scopes
    if not is_admin and build.kind != "wheel":
        raise _needs_admin(caller, "only a wheel can be added without it")
    if before or build.name == service.default_build:
        check_owner(tx, caller, build.name)
    if build.kind == "wheel" and executorch_wheel_version(build.source) is None:
        raise InputError(f"{build.source!r} is not the file name of a wheel of ExecuTorch", "source")
    if not is_admin and (others := sorted(build.android_files.keys() - set(BUILD_ANDROID_FILES))):
        raise InputError(f"{others[0]!r} is neither {' nor '.join(BUILD_ANDROID_FILES)}", "android_files")

    builds_and_sdks.put_build(tx, build)
    is_replaced = before is not None and (before.source, before.wheel) != (build.source, build.wheel)
    if before is None or is_replaced:
        tx.run(update(builds).where(builds.c.name == build.name).values(owner=None if is_admin else caller.name))
    # Half a job on one wheel and half on another would be evidence of neither.
    for job in jobs.active(tx) if is_replaced else ():
        if build.name in jobs.plan_of(job).builds:
            jobs.cancel(tx, job, f"The build {build.name} was replaced.")
