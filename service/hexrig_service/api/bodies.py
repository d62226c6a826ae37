"""Limits the size of every request's body but a file's, and checks the JSON that is sent to the API."""

from http import HTTPStatus

from starlette import types
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request

from hexrig.errors import InputError
from hexrig.inputs.json_limits import check_json
from hexrig_service.api.problems import problem

MAX_BODY_BYTES = 32 * 2**20
MAX_FORM_BYTES = 2**20
FILE_PATHS = ("/artifacts/", "/uploads/")


class BoundedBodies:
    """Middleware that reads a body before its route does, and refuses one that is too large or breaks JSON's limits."""

    def __init__(self, app: types.ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        """Reads and checks a request's body, and then gives it to the route or answers with a refusal."""
        if scope["type"] != "http" or scope["method"] not in ("POST", "PUT", "PATCH") or _is_file(scope):
            await self._app(scope, receive, send)
            return
        is_form = scope["path"].startswith("/ui/")
        limit, app = MAX_FORM_BYTES if is_form else MAX_BODY_BYTES, self._app
        try:
            body = await _read(Request(scope, receive), limit)
        except ClientDisconnect:
            return
        if body is None:
            app = problem(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body is over the limit of {limit // 2**20} MB")
        elif not is_form:
            # `curl -d` calls its body a form.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
            try:
                check_json(body)
            except InputError as error:
                app = problem(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> types.Message:
            return unread.pop() if unread else await receive()

        await app(scope, replay, send)


def _is_file(scope: types.Scope) -> bool:
    return bool(scope["method"] == "PUT" and scope["path"].startswith(FILE_PATHS))


async def _read(request: Request, limit: int) -> bytes | None:
    if int(request.headers.get("content-length", 0)) > limit:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)
