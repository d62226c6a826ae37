"""Times requests for the metrics."""

import time
from http import HTTPMethod

from prometheus_client import Histogram
from starlette import types


class Timing:
    """Middleware that records how long each request takes until its answer begins, by method, route and status."""

    def __init__(self, app: types.ASGIApp, requests: Histogram) -> None:
        self._app = app
        self._requests = requests

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        """Passes a request on and times it. One that raises before its answer begins counts as a 500."""
        started, is_counted = time.perf_counter(), False

        def count(status: int) -> None:
            nonlocal is_counted
            is_counted = True
            # Never what the caller wrote, which would make a series for each.
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._requests.labels(method, route, status).observe(time.perf_counter() - started)

        async def count_and_send(message: types.Message) -> None:
            if message["type"] == "http.response.start":
                count(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, count_and_send)
        except Exception:
            if not is_counted:
                count(500)
            raise
