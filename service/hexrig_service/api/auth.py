"""Who is calling, and whether they may. No request gets as far as a route, or has its body read, without a token."""

from collections.abc import Collection
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.responses import RedirectResponse, Response
from fastapi.security import HTTPBearer
from starlette import types
from starlette.concurrency import run_in_threadpool

from hexrig.access import Scope
from hexrig_service import tokens
from hexrig_service.api.problems import problem
from hexrig_service.service import Service
from hexrig_service.tokens import Caller

SESSION_COOKIE = "hexrig_session"
SIGN_IN_PATH = "/ui/sign-in"


class Authentication:
    def __init__(self, app: types.ASGIApp, service: Service, open_paths: Collection[str]) -> None:
        self._app = app
        self._service = service
        self._open_paths = open_paths

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] not in self._open_paths:
            request = Request(scope)
            request.state.caller = await caller_with(self._service, _secret(request))
            if request.state.caller is None:
                app = self._refusal(request)
        await app(scope, receive, send)

    def _refusal(self, request: Request) -> Response:
        is_browser = request.headers.get("sec-fetch-mode") == "navigate" or "text/html" in request.headers.get(
            "accept", ""
        )
        if is_browser and SIGN_IN_PATH in self._open_paths and "authorization" not in request.headers:
            return RedirectResponse(SIGN_IN_PATH, HTTPStatus.SEE_OTHER)
        detail = "the token is not valid" if _secret(request) else "send a token as `Authorization: Bearer TOKEN`"
        return problem(HTTPStatus.UNAUTHORIZED, detail, headers={"WWW-Authenticate": "Bearer"})


def _secret(request: Request) -> str:
    if header := request.headers.get("authorization"):
        scheme, _, secret = header.partition(" ")
        return secret.strip() if scheme.lower() == "bearer" else ""
    # A browser sends its cookie with requests that other sites start, so it is good for reading only.
    return request.cookies.get(SESSION_COOKIE, "") if request.method in ("GET", "HEAD") else ""


async def caller_with(service: Service, secret: str) -> Caller | None:
    if not secret:
        return None
    return tokens.configured_caller(service, secret) or await run_in_threadpool(tokens.stored_caller, service, secret)


def check_scope(caller: Caller, *any_of: Scope) -> None:
    if caller.scopes.isdisjoint(any_of):
        raise HTTPException(HTTPStatus.FORBIDDEN, f"the token {caller.name!r} lacks the scope {' or '.join(any_of)}")


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheCaller = Annotated[Caller, Depends(_caller)]
TheService = Annotated[Service, Depends(_service)]


def needs(*any_of: Scope) -> list[Any]:
    """A route's or router's `dependencies`."""

    async def check(caller: TheCaller) -> None:
        check_scope(caller, *any_of)

    return [Depends(check)]
