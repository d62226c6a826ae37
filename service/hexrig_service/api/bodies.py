"""What holds for the body of every POST to the API: it is JSON, of a bounded size."""

from http import HTTPStatus

from starlette import types
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException

MAX_BODY_BYTES = 32 * 1024 * 1024


class JsonBodies:
    def __init__(self, app: types.ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            await self._app(scope, receive, send)
            return
        if not scope["path"].startswith("/ui/"):
            # `curl -d` calls its body a form.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        received = 0

        async def receive_within_limit() -> types.Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                detail = f"the body is over the limit of {MAX_BODY_BYTES // 2**20} MB"
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)
            return message

        await self._app(scope, receive_within_limit, send)
