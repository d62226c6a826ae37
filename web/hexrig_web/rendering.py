"""Renders pages from templates. Everything is escaped, and only the dashboard's own script and style sheet apply."""

from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hexrig.access import Scope
from hexrig.result import Result, Verdict
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig_service.access.sessions import Session
from hexrig_service.access.tokens import Caller
from hexrig_service.api.auth import PUBLIC
from hexrig_service.service import Service
from hexrig_web import assets, words
from hexrig_web.drawing import charts

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Or Back would show private pages after sign-out.
    "Cache-Control": "no-store",
}


def link(path: str, **query: object) -> str:
    """Builds an address with a query. Empty values are left out, and a list repeats its name."""
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, doseq=True, safe='/:,*')}" if given else path


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {function.__name__: function for function in words.FILTERS}
_templates.globals |= {
    "link": link,
    "charts": charts,
    "assets_version": assets.VERSION,
    "VERDICTS": list(reversed(Verdict)),
    "EXECUTORS": words.EXECUTORS,
    "ARCHS": HTP_ARCH_BY_SOC,
}


@dataclass
class Page:
    """A request for a page: who asks, and the ways to answer."""

    request: Request

    @property
    def service(self) -> Service:
        """Gives the service that the page is about."""
        service: Service = self.request.app.state.service
        return service

    @property
    def session(self) -> Session | None:
        """Gives the viewer's session, or None if they are not signed in."""
        return getattr(self.request.state, "session", None)

    @property
    def viewer(self) -> Caller:
        """Gives who is looking, with the scopes that their forms would have.

        It only decides which forms show, and allows no action.
        """
        return self.session.caller if self.session else getattr(self.request.state, "caller", PUBLIC)

    def can(self, scope: str) -> bool:
        """Tells whether the viewer has a scope."""
        return Scope(scope) in self.viewer.scopes

    def summary(self, result: Result) -> str:
        """Gives a result's summary, but hides that of an inconclusive one from the public.

        Such a summary names the lab's hosts and phones, or quotes a user's code.
        """
        if result.verdict.is_conclusive or self.can(Scope.READ):
            return result.summary
        return "The case is broken." if result.verdict is Verdict.INVALID else "The lab failed."

    @property
    def origin(self) -> str:
        """Gives the service's address as people reach it, for links that leave the page."""
        return (self.service.settings.public_url or str(self.request.base_url)).rstrip("/")

    def render(self, template: str, status: int = HTTPStatus.OK, **values: object) -> HTMLResponse:
        """Answers with a template, which gets these values and the page itself."""
        return HTMLResponse(_templates.get_template(template).render(values, page=self), status, HEADERS)


async def _page(request: Request) -> Page:
    return Page(request)


ThePage = Annotated[Page, Depends(_page)]


def see(address: str) -> RedirectResponse:
    """Redirects to an address with 303, so that a reload does not post a form again."""
    return RedirectResponse(address, HTTPStatus.SEE_OTHER, HEADERS)


def sentence(text: str) -> PlainTextResponse:
    """Answers with a few words that the page's script shows in place."""
    return PlainTextResponse(text, headers=HEADERS)


def download(content: str | bytes, file_name: str, media_type: str) -> Response:
    """Answers with a file for the browser to save."""
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(content, headers=headers, media_type=media_type)
