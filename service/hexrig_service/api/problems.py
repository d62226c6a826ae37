"""Turns errors into RFC 9457 problem documents."""

import errno
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hexrig.errors import ConflictError, InputError, LeaseLostError, NotFoundError
from hexrig.record import Record, field_errors
from hexrig_service.access.tokens import ForbiddenError
from hexrig_service.store.database import DATABASE_AWAY
from hexrig_service.store.storage import StorageAwayError, UnreadableArtifactError

MEDIA_TYPE = "application/problem+json"
MAX_LISTED_ERRORS = 20
RETRY_SOON = {"Retry-After": "2"}
_STATUS_BY_ERROR: dict[type[Exception], HTTPStatus] = {
    NotFoundError: HTTPStatus.NOT_FOUND,
    ConflictError: HTTPStatus.CONFLICT,
    ForbiddenError: HTTPStatus.FORBIDDEN,
}

log = logging.getLogger(__name__)


class FieldProblem(Record):
    """What is wrong with one field of a request."""

    field: str | None
    message: str


class Problem(Record):
    """An RFC 9457 problem document, which is the body of the API's errors."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldProblem] = []


def problem(
    status: int, detail: str, errors: Sequence[InputError] = (), headers: Mapping[str, str] | None = None
) -> JSONResponse:
    """Makes a response that holds a problem document, with an entry for each of `errors`."""
    listed = [FieldProblem(field=error.field, message=_encodable(error.message)) for error in errors]
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=_encodable(detail), errors=listed)
    return JSONResponse(body.model_dump(), status, headers, MEDIA_TYPE)


def status_of(error: InputError | ForbiddenError) -> HTTPStatus:
    """Gives the HTTP status for an error that is the caller's."""
    return _STATUS_BY_ERROR.get(type(error), HTTPStatus.UNPROCESSABLE_ENTITY)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def database_away(error: Exception) -> JSONResponse:
    """Logs that the database does not answer, and gives a 503 that asks the caller to try again."""
    log.warning("the database does not answer: %s", getattr(error, "orig", error))
    return problem(HTTPStatus.SERVICE_UNAVAILABLE, "the service's database does not answer", headers=RETRY_SOON)


def answer_errors_as_problems(app: FastAPI) -> None:
    """Installs the handlers that answer every exception with a problem document."""
    _answer_callers_errors(app)
    _answer_own_errors(app)


def _answer_callers_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> JSONResponse:
        return problem(status_of(error), str(error), [] if isinstance(error, ConflictError) else [error])

    @app.exception_handler(ForbiddenError)
    async def forbidden(_: Request, error: ForbiddenError) -> JSONResponse:
        return problem(status_of(error), str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid_request(_: Request, error: RequestValidationError) -> JSONResponse:
        found = error.errors()[:MAX_LISTED_ERRORS]
        if found[0]["type"] == "json_invalid":
            detail = f"the body is not valid JSON: {found[0]['ctx']['error']}, at character {found[0]['loc'][1]}"
            return problem(HTTPStatus.BAD_REQUEST, detail)
        errors = field_errors([each | {"loc": each["loc"][1:] or each["loc"]} for each in found])
        return problem(HTTPStatus.UNPROCESSABLE_ENTITY, "; ".join(map(str, errors)), errors)

    @app.exception_handler(LeaseLostError)
    async def lease_lost(_: Request, error: LeaseLostError) -> JSONResponse:
        return problem(HTTPStatus.GONE, str(error))

    @app.exception_handler(HTTPException)
    async def http_error(_: Request, error: HTTPException) -> JSONResponse:
        return problem(error.status_code, error.detail, headers=error.headers)

    @app.exception_handler(exc.DataError)
    async def unstorable(_: Request, error: exc.DataError) -> JSONResponse:
        # PostgreSQL takes no NUL in a text, and no number beyond its column's.
        reason = str(error.orig).partition("\n")[0]
        return problem(HTTPStatus.UNPROCESSABLE_ENTITY, f"a value cannot be stored or looked up: {reason}")

    @app.exception_handler(ClientDisconnect)
    async def gone(_: Request, error: ClientDisconnect) -> JSONResponse:
        return problem(HTTPStatus.BAD_REQUEST, "the body ended early")


def _answer_own_errors(app: FastAPI) -> None:
    for kind in DATABASE_AWAY:
        app.add_exception_handler(kind, lambda _, error: database_away(error))

    @app.exception_handler(UnreadableArtifactError)
    async def unreadable(_: Request, error: UnreadableArtifactError) -> JSONResponse:
        return problem(HTTPStatus.NOT_FOUND, str(error))

    @app.exception_handler(StorageAwayError)
    async def storage_away(_: Request, error: StorageAwayError) -> JSONResponse:
        log.warning("%s", error)
        return problem(HTTPStatus.SERVICE_UNAVAILABLE, "the service's bucket can't be used", headers=RETRY_SOON)

    @app.exception_handler(OSError)
    async def disk_full(_: Request, error: OSError) -> JSONResponse:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise error
        log.error("an artifact could not be stored: %s", error.strerror)
        return problem(HTTPStatus.INSUFFICIENT_STORAGE, "the service's disk for artifacts is full", headers=RETRY_SOON)

    @app.exception_handler(Exception)
    async def own_fault(_: Request, error: Exception) -> JSONResponse:
        return problem(HTTPStatus.INTERNAL_SERVER_ERROR, f"the service failed with {type(error).__name__}; see its log")
