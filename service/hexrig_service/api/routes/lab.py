"""Routes for builds, SDKs, toolchains and tokens."""

from http import HTTPStatus

from fastapi import APIRouter, Request

from hexrig.access import Scope, Token, TokenRequest
from hexrig.job import Page
from hexrig.toolchain import Build, Inventory, ProofRequest, Sdk, Toolchain
from hexrig_service.access import tokens
from hexrig_service.api.auth import TheCaller, TheService, needs
from hexrig_service.api.paging import Id
from hexrig_service.lab import builds_and_sdks, toolchains
from hexrig_service.ops import toolchain_admin

router = APIRouter(dependencies=needs(Scope.READ), tags=["lab"])
ADMIN = needs(Scope.ADMIN)


@router.get("/inventory")
def get_inventory(service: TheService) -> Inventory:
    """Lists the builds and SDKs that a job can name."""
    with service.database.read() as tx:
        return builds_and_sdks.inventory(tx, service.default_build)


@router.post("/builds", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT_CODE))
def add_build(service: TheService, request: Request, caller: TheCaller, build: Build) -> None:
    """Adds a build, or replaces the one of its name.

    Without the scope `admin`, the caller can add only a wheel, and replace only their own.
    """
    request.state.detail = f"the build {build.name}, from the {build.kind} {build.source!r}"
    toolchain_admin.add_build(service, caller, build)


@router.post("/sdks", status_code=HTTPStatus.NO_CONTENT, dependencies=ADMIN)
def add_sdk(service: TheService, request: Request, sdk: Sdk) -> None:
    """Adds an SDK folder, which outranks the wheel of its version."""
    request.state.detail = f"SDK {sdk.version}, from {sdk.root or 'its wheel'!r}"
    toolchain_admin.add_sdk(service, sdk)


@router.get("/toolchains")
def list_toolchains(service: TheService) -> Page[Toolchain]:
    """Lists the pairs of build and SDK that have been asked for, and what came of their proofs."""
    with service.database.read() as tx:
        return Page(items=toolchains.listed(tx))


@router.post("/toolchains", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.SUBMIT_CODE))
def prove_toolchains(service: TheService, caller: TheCaller, request: ProofRequest) -> Page[Toolchain]:
    """Has each pair of build and SDK run the tiny model, whatever came of it before.

    Without the scope `admin`, the caller can name only their own builds.
    """
    return Page(items=toolchain_admin.prove(service, caller, request))


@router.post("/tokens", status_code=HTTPStatus.CREATED, dependencies=ADMIN)
def create_token(service: TheService, request: Request, wanted: TokenRequest) -> Token:
    """Creates a token. Its secret is in this answer only."""
    with service.database.write() as tx:
        token = tokens.create(tx, wanted)
    request.state.detail = _described(token)
    return token


def _described(token: Token) -> str:
    return f"the token {token.id}, {token.name}, for {' and '.join(token.scopes)}"


@router.get("/tokens", dependencies=ADMIN)
def list_tokens(service: TheService) -> Page[Token]:
    """Lists the stored tokens, without their secrets."""
    with service.database.read() as tx:
        return Page(items=tokens.listed(tx))


@router.delete("/tokens/{token_id}", status_code=HTTPStatus.NO_CONTENT, dependencies=ADMIN)
def revoke_token(service: TheService, request: Request, token_id: Id) -> None:
    """Revokes a token, and ends the sessions that it began."""
    with service.database.write() as tx:
        request.state.detail = _described(tokens.revoke(tx, token_id))
