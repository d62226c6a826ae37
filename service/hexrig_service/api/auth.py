"""Finds out who is calling, and whether they may.

Outside the open paths, no request gets as far as a route, or has its body read, without a token or a session; only
pages do, where reading is public.
"""

import math
import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any, TypeVar
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Request
from fastapi.responses import RedirectResponse, Response
from fastapi.security import HTTPBearer
from starlette import types
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL

from hexrig.access import Scope
from hexrig_service.access import sessions, tokens
from hexrig_service.access.tokens import Caller
from hexrig_service.api.problems import database_away, problem
from hexrig_service.api.rates import Guesses, Rates
from hexrig_service.service import Service
from hexrig_service.store.database import DATABASE_AWAY

T = TypeVar("T")

SIGN_IN_PATH = "/ui/sign-in"
WORK_PATHS = ("/leases", "/presence", "/artifacts/")
PUBLIC = Caller("public", frozenset())
"""Whoever opens a page without signing in, where reading is public. It has no scope, so routes refuse it."""


class Authentication:
    """Middleware that identifies the caller, and refuses one that is unknown or over its rate of requests."""

    def __init__(self, app: types.ASGIApp, service: Service, open_paths: Collection[str]) -> None:
        self._app = app
        self._service = service
        self._open_paths = open_paths
        self._rates = Rates(service.settings.requests_per_s)

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        """Passes a request on with its caller in its state, or answers it with a refusal."""
        app = self._app
        if scope["type"] == "http" and scope["path"] not in self._open_paths:
            request = Request(scope)
            request.state.session = None
            try:
                caller = request.state.caller = await self._identify(request)
            except DATABASE_AWAY as error:
                app = database_away(error)
            except TooManyGuessesError as error:
                app = problem(error.status_code, error.detail, headers=error.headers)
            else:
                if caller is None:
                    app = refusal(request, can_sign_in=SIGN_IN_PATH in self._open_paths)
                else:
                    app = self._over_rate(request, caller) or app
        await app(scope, receive, send)

    def _over_rate(self, request: Request, caller: Caller) -> Response | None:
        if request.scope["path"].startswith(WORK_PATHS) and not caller.scopes.isdisjoint((Scope.WORKER, Scope.AGENT)):
            return None
        who = f"at {request.client.host}" if caller is PUBLIC and request.client else f"as {caller.name}"
        if not (wait_s := self._rates.wait_s(who, time.monotonic())):
            return None
        detail = f"over the limit of {self._rates.per_s:g} requests a second; /jobs/{{id}}/wait needs no polling"
        return problem(HTTPStatus.TOO_MANY_REQUESTS, detail, headers={"Retry-After": str(math.ceil(wait_s))})

    async def _identify(self, request: Request) -> Caller | None:
        if header := request.headers.get("authorization"):
            scheme, _, secret = header.partition(" ")
            if scheme.lower() != "bearer":
                return None
            return await tried(request, secret.strip(), partial(caller_with, self._service))
        path, is_reading = request.scope["path"], request.method in ("GET", "HEAD")
        is_page = path == "/" or path.startswith("/ui/")
        if (is_reading or is_page) and (secret := request.cookies.get(session_cookie(request), "")):
            request.state.session = await run_in_threadpool(sessions.find, self._service, secret)
        if request.state.session:
            # The dashboard's forms get the session's other scopes by showing its key.
            return Caller.of(request.state.session.caller.name, Scope.READ)
        return PUBLIC if is_reading and is_page and self._service.settings.public_reading else None


class TooManyGuessesError(HTTPException):
    """An address has tried too many wrong tokens."""

    def __init__(self, wait_s: float) -> None:
        detail = "too many wrong tokens have come from this address; try again in a moment"
        super().__init__(HTTPStatus.TOO_MANY_REQUESTS, detail, {"Retry-After": str(math.ceil(wait_s))})


async def tried(request: Request, secret: str, look_up: Callable[[str], Awaitable[T | None]]) -> T | None:
    """Looks a secret up, unless the request's address has tried too many wrong ones."""
    guesses: Guesses = request.app.state.guesses
    address = request.client.host if request.client else ""
    if wait_s := guesses.wait_s(address, secret, time.monotonic()):
        raise TooManyGuessesError(wait_s)
    found = await look_up(secret)
    guesses.note(address, secret, is_right=found is not None)
    return found


def session_cookie(request: Request) -> str:
    """Gives the name of the session's cookie.

    It holds the port, or services on two ports of a host would sign each other out.
    """
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"hexrig_session_{port}" if port.isascii() and port.isdigit() else "hexrig_session"


def is_from_browser(request: Request) -> bool:
    """Tells whether a request asks for a page to show, rather than for JSON."""
    return request.headers.get("sec-fetch-mode") == "navigate" or "text/html" in request.headers.get("accept", "")


def refusal(request: Request, can_sign_in: bool = True) -> Response:
    """Answers a request that has no valid token: a browser is sent to sign in, and all others get a 401."""
    has_token = bool(request.headers.get("authorization"))
    if can_sign_in and is_from_browser(request) and not has_token:
        # A form leads back to the page that it was on, whose script puts back what was typed.
        page = request.url if request.method == "GET" else URL(request.headers.get("referer", "/"))
        target = f"{page.path}?{page.query}".rstrip("?")
        query = f"?{urlencode({'next': target})}" if target != "/" else ""
        return RedirectResponse(SIGN_IN_PATH + query, HTTPStatus.SEE_OTHER)
    detail = "the token is not valid, or has expired" if has_token else "send a token as `Authorization: Bearer TOKEN`"
    return problem(HTTPStatus.UNAUTHORIZED, detail, headers={"WWW-Authenticate": "Bearer"})


async def caller_with(service: Service, secret: str) -> Caller | None:
    """Gives the caller for a bearer token, configured or stored, or None if it is not valid."""
    if not secret:
        return None
    return tokens.configured_caller(service, secret) or await run_in_threadpool(tokens.stored_caller, service, secret)


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheCaller = Annotated[Caller, Depends(_caller)]
TheService = Annotated[Service, Depends(_service)]


def needs(*any_of: Scope) -> list[Any]:
    """Gives the `dependencies` with which a route or router refuses a caller that has none of these scopes."""

    async def check(caller: TheCaller) -> None:
        caller.require(*any_of)

    return [Depends(check)]
