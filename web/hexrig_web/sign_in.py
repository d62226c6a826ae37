"""Signing in: any token that can read is exchanged for a session, which is a token that can only read."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from hexrig.access import Scope, TokenRequest
from hexrig_service import tokens
from hexrig_service.api.auth import SESSION_COOKIE, SIGN_IN_PATH, TheService, caller_with
from hexrig_service.service import Service
from hexrig_web.rendering import render

SESSION_LIFETIME_S = 24 * 3600

router = APIRouter()


def sign_in_link(service: Service, url: str) -> str:
    return f"{url}{SIGN_IN_PATH}?token={_read_token(service, 'link from hexrig up')}"


def _read_token(service: Service, name: str) -> str:
    with service.database.write() as tx:
        return tokens.create(tx, TokenRequest(name=name[:200], scopes=[Scope.READ]), SESSION_LIFETIME_S).secret or ""


@router.get(SIGN_IN_PATH)
async def by_link(service: TheService, request: Request, token: str | None = None) -> Response:
    return render("sign_in.html", error=None) if token is None else await by_form(service, request, token)


@router.post(SIGN_IN_PATH)
async def by_form(service: TheService, request: Request, token: Annotated[str, Form()] = "") -> Response:
    token = token.strip()
    caller = await caller_with(service, token)
    if caller is None or Scope.READ not in caller.scopes:
        return render("sign_in.html", HTTPStatus.UNAUTHORIZED, error="That token is not valid, or may not read.")
    # Browsers send a host's cookies to all its ports, so one must never hold a token that can do more.
    if caller.scopes != {Scope.READ}:
        token = await run_in_threadpool(_read_token, service, f"session of {caller.name}")
    response = RedirectResponse("/", HTTPStatus.SEE_OTHER)
    is_secure = request.url.scheme == "https"
    response.set_cookie(SESSION_COOKIE, token, SESSION_LIFETIME_S, secure=is_secure, httponly=True, samesite="lax")
    return response
