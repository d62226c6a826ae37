"""Signs browsers in and out. Any token that can read begins a session; so does the link that `hexrig up` prints."""

import re
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Response
from starlette.concurrency import run_in_threadpool

from hexrig.access import Scope
from hexrig_service.access import sessions, tokens
from hexrig_service.access.tokens import ForbiddenError
from hexrig_service.api.auth import SIGN_IN_PATH, session_cookie, tried
from hexrig_service.service import Service
from hexrig_web.rendering import Page, ThePage, see
from hexrig_web.routing import PageRoute

# Only a page will do, since its script must take the key: no download, and no redirect to another fragment.
_OWN_ADDRESS = re.compile(r"/(ui/(?!triages/)[a-z0-9/-]+)?(\?[^#\x00-\x20]*)?")

router = APIRouter(route_class=PageRoute)


def sign_in_link(service: Service, url: str) -> str:
    """Makes a link that signs a browser in as the configured token, for a day."""
    return f"{(service.settings.public_url or url).rstrip('/')}{SIGN_IN_PATH}?token={sessions.make_link(service)}"


@router.get(SIGN_IN_PATH)
async def by_link(page: ThePage, token: str | None = None, next: str = "/") -> Response:
    """Signs in with the secret in a link, or shows the form if the address has none."""
    return page.render("sign_in.html", next=next, error=None) if token is None else await by_form(page, token, next)


@router.post(SIGN_IN_PATH)
async def by_form(page: ThePage, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/") -> Response:
    """Begins a session for a token or a link's secret, and goes on to `next` if that is a page of the dashboard."""
    try:
        begun = await tried(page.request, token.strip(), lambda it: run_in_threadpool(_begin, page.service, it))
        if begun is None:
            raise ForbiddenError("That token or link is not valid, or has expired.")
    except ForbiddenError as error:
        return page.render("sign_in.html", HTTPStatus.UNAUTHORIZED, next=next, error=str(error))
    # A fragment is sent to no server. The page's script keeps the key, and takes it out of the address.
    response = see(f"{next if _OWN_ADDRESS.fullmatch(next) else '/'}#key={begun.session.name}.{begun.key}")
    name = session_cookie(page.request)
    response.set_cookie(name, begun.secret, begun.lifetime_s, secure=_is_secure(page), httponly=True, samesite="lax")
    return response


@router.post("/ui/sign-out")
def sign_out(page: ThePage) -> Response:
    """Ends the browser's session, and removes its cookie."""
    if page.session:
        sessions.end(page.service, page.session)
    response = see("/" if page.service.settings.public_reading else SIGN_IN_PATH)
    response.delete_cookie(session_cookie(page.request))
    return response


def _begin(service: Service, secret: str) -> sessions.Begun | None:
    caller = tokens.configured_caller(service, secret) or tokens.stored_caller(service, secret)
    if caller and Scope.READ not in caller.scopes:
        has = " and ".join(sorted(caller.scopes))
        raise ForbiddenError(f"That token has only the scope `{has}`, and the dashboard needs `read`.")
    return sessions.begin(service, caller) if caller else sessions.begin_by_link(service, secret)


def _is_secure(page: Page) -> bool:
    """Tells whether browsers reach the service over HTTPS. Behind a proxy, only the public address says so."""
    return page.request.url.scheme == "https" or page.origin.startswith("https:")
