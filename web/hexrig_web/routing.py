"""Decides for every route of the dashboard who may see it, how its forms are checked, and how it fails."""

from collections.abc import Awaitable, Callable, Coroutine
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.record import digest_of
from hexrig_service.access.tokens import ForbiddenError
from hexrig_service.api.auth import PUBLIC, TheCaller, is_from_browser, needs, refusal
from hexrig_service.api.problems import status_of
from hexrig_web.complaints import complaint, complaints
from hexrig_web.rendering import Page


class PageRoute(APIRoute):
    """A route of the dashboard. It checks that a form is the dashboard's own, and shows errors as pages."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Wraps FastAPI's handler in the checks of forms and the rendering of errors."""
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await _checked(handle, request)
            except (InputError, ForbiddenError, HTTPException, RequestValidationError) as error:
                status, message = _described(error)
                if status == HTTPStatus.FORBIDDEN and getattr(request.state, "caller", None) is PUBLIC:
                    return refusal(request)
                if not is_from_browser(request):
                    raise
                return Page(request).render("error.html", status, problem=status, message=message)

        return answer


async def _checked(handle: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
    if request.method == "POST":
        page = Page(request)
        if not _is_from_own_page(page):
            raise HTTPException(HTTPStatus.FORBIDDEN, "this form was sent from another site")
        if page.session and request.scope["path"] != "/ui/sign-out":
            if not page.session.has_key(str((await request.form()).get("key", ""))):
                advice = "sign out and in again, with JavaScript on"
                raise HTTPException(HTTPStatus.FORBIDDEN, f"this browser did not send its session's key; {advice}")
            request.state.caller = page.session.caller
    return await handle(request)


def _is_from_own_page(page: Page) -> bool:
    """Tells whether a form was sent from the dashboard itself, or by a client that is no browser.

    Browsers send Sec-Fetch-Site only to secure origins, and Origin with every form. Other clients send neither.
    """
    headers = page.request.headers
    if site := headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is None or origin.partition("://")[2] in (headers.get("host"), urlsplit(page.origin).netloc)


def _described(error: InputError | ForbiddenError | HTTPException | RequestValidationError) -> tuple[HTTPStatus, str]:
    if isinstance(error, HTTPException):
        return HTTPStatus(error.status_code), error.detail
    if isinstance(error, RequestValidationError):
        if error.errors()[0]["loc"][0] == "path":
            return HTTPStatus.NOT_FOUND, "there is no such page"
        return HTTPStatus.UNPROCESSABLE_ENTITY, complaints(
            [each | {"loc": each["loc"][1:2]} for each in error.errors()]
        )
    return status_of(error), complaint(error) if isinstance(error, InputError) else str(error)


async def _reader_or_public(caller: TheCaller) -> None:
    if caller is not PUBLIC:
        caller.require(Scope.READ)


async def _once(request: Request) -> str | None:
    """Gives the idempotency key of a form that makes a job: one for each showing of the form and what was typed."""
    form = await request.form()
    return digest_of([request.url.path, *map(str, form.multi_items())]) if form.get("once") else None


Once = Annotated[str | None, Depends(_once)]


def public_router() -> APIRouter:
    """Makes a router for pages that readers may see, and everyone where the setting `public_reading` is on."""
    return APIRouter(route_class=PageRoute, dependencies=[Depends(_reader_or_public)])


def private_router(scope: Scope = Scope.READ) -> APIRouter:
    """Makes a router for pages and forms that need a scope, even where reading is public."""
    return APIRouter(route_class=PageRoute, dependencies=needs(scope))
