"""Writes the audit log. It takes every request that may change something, but for the daily traffic listed here."""

import logging
import re
from urllib.parse import quote

from starlette import types
from starlette.concurrency import run_in_threadpool

from hexrig_service.access import audit
from hexrig_service.api.auth import WORK_PATHS
from hexrig_service.service import Service
from hexrig_service.store.database import DATABASE_AWAY

CHANGING_METHODS = ("POST", "PUT", "PATCH", "DELETE")
# A job records its own submitter, and the others change nothing.
UNAUDITED = re.compile(r"/jobs|/jobs/count|/ui/jobs/new|/ui/previews/.*|/uploads/.*|/known-issues/check|/ui/sign-out")

log = logging.getLogger(__name__)


class Auditing:
    """Middleware that writes a request to the audit log, with its status, before the answer goes out."""

    def __init__(self, app: types.ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        """Passes a request on, and records it if it is of a kind that is audited."""

        async def record_and_send(message: types.Message) -> None:
            if message["type"] == "http.response.start":
                await run_in_threadpool(self._record, scope, message["status"])
            await send(message)

        await self._app(scope, receive, record_and_send if _is_audited(scope) else send)

    def _record(self, scope: types.Scope, status: int) -> None:
        state = scope["state"]
        entry = (state["caller"].name, scope["method"], quote(scope["path"]), status, state.get("detail"))
        try:
            with self._service.database.write() as tx:
                audit.record(tx, *entry)
        except DATABASE_AWAY:
            log.warning("the audit log lacks this entry, since the database is away: %s", entry)


def _is_audited(scope: types.Scope) -> bool:
    if scope.get("method") not in CHANGING_METHODS or "caller" not in scope.get("state", ()):
        return False
    return not (scope["path"].startswith(WORK_PATHS) or UNAUDITED.fullmatch(scope["path"]))
