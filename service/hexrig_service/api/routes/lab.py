"""Routes for toolchains and tokens."""

from http import HTTPStatus

from fastapi import APIRouter, Request

from hexrig.access import Scope, Token, TokenRequest
from hexrig.errors import InputError
from hexrig.inputs.upload_checks import check_upload
from hexrig.job import Page
from hexrig.observation import blobs_in
from hexrig.toolchain import Build, Inventory, ProofRequest, Sdk, Toolchain
from hexrig_service.access import tokens
from hexrig_service.api import own_builds
from hexrig_service.api.auth import TheCaller, TheService, needs
from hexrig_service.api.paging import Id
from hexrig_service.lab import builds_and_sdks, toolchains
from hexrig_service.service import Service
from hexrig_service.store.fields import each_of

router = APIRouter(dependencies=needs(Scope.READ), tags=["lab"])
ADMIN = needs(Scope.ADMIN)


@router.get("/inventory")
def get_inventory(service: TheService) -> Inventory:
    """The builds and SDKs that a job can name."""
    with service.database.read() as tx:
        builds = {
            service.default_build: builds_and_sdks.build_named(tx, service.default_build)
        } | builds_and_sdks.all_builds(tx)
        sdks = builds_and_sdks.all_sdks(tx)
    return Inventory(default_build=service.default_build, builds=list(builds.values()), sdks=list(sdks.values()))


@router.post("/builds", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT_CODE))
def add_build(service: TheService, request: Request, caller: TheCaller, build: Build) -> None:
    """Add a build, or replace the one of its name. Without the scope admin: only a wheel, and only one's own."""
    request.state.detail = f"the build {build.name}, from the {build.kind} {build.source!r}"
    _check_uploaded(service, build)
    if build.wheel:
        check_upload("wheel", service.artifacts.path(build.wheel.digest))
    with service.database.write() as tx:
        own_builds.add(service, tx, caller, build)


@router.post("/sdks", status_code=HTTPStatus.NO_CONTENT, dependencies=ADMIN)
def add_sdk(service: TheService, request: Request, sdk: Sdk) -> None:
    """Add an SDK folder, which outranks the wheel of its version."""
    request.state.detail = f"SDK {sdk.version}, from {sdk.root or 'its wheel'!r}"
    _check_uploaded(service, sdk)
    with service.database.write() as tx:
        builds_and_sdks.put_sdk(tx, sdk)


def _check_uploaded(service: Service, record: Build | Sdk) -> None:
    for blob in blobs_in(record):
        if not service.artifacts.has(blob):
            raise InputError(f"the artifact {blob.digest} must be stored first, with PUT /uploads/{{digest}}")


@router.get("/toolchains")
def list_toolchains(service: TheService) -> Page[Toolchain]:
    """The pairs of build and SDK that have been asked for, and what came of their proofs."""
    with service.database.read() as tx:
        return Page(items=toolchains.listed(tx))


@router.post("/toolchains", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.SUBMIT_CODE))
def prove_toolchains(service: TheService, caller: TheCaller, request: ProofRequest) -> Page[Toolchain]:
    """Have each pair run the tiny model, whatever came of it before. Without the scope admin: only one's own builds."""
    with service.database.write() as tx:
        builds = each_of(
            "builds", request.builds or [service.default_build], lambda n: builds_and_sdks.build_named(tx, n)
        )
        for build in builds:
            own_builds.check_owner(tx, caller, build.name)
        sdks = each_of("sdks", request.sdks or ["latest"], lambda text: toolchains.resolve_sdk_for(tx, text, builds))
        requested = toolchains.request(tx, builds, sdks, again=True)
    service.dispatcher.nudge()
    return Page(items=requested)


@router.post("/tokens", status_code=HTTPStatus.CREATED, dependencies=ADMIN)
def create_token(service: TheService, request: Request, wanted: TokenRequest) -> Token:
    with service.database.write() as tx:
        token = tokens.create(tx, wanted)
    request.state.detail = _described(token)
    return token


def _described(token: Token) -> str:
    return f"the token {token.id}, {token.name}, for {' and '.join(token.scopes)}"


@router.get("/tokens", dependencies=ADMIN)
def list_tokens(service: TheService) -> Page[Token]:
    with service.database.read() as tx:
        return Page(items=tokens.listed(tx))


@router.delete("/tokens/{token_id}", status_code=HTTPStatus.NO_CONTENT, dependencies=ADMIN)
def revoke_token(service: TheService, request: Request, token_id: Id) -> None:
    with service.database.write() as tx:
        request.state.detail = _described(tokens.revoke(tx, token_id))
