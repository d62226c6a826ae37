"""HTTP to the service: the bearer token, errors by blame, retries, and artifacts."""

import hashlib
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

import httpx

from hexrig.errors import (
    AccessError,
    ConflictError,
    HexrigError,
    InputError,
    LabError,
    LeaseLostError,
    NotFoundError,
    ServiceAwayError,
)
from hexrig.observation import Blob
from hexrig.record import Record

REQUEST_TIMEOUT_S = 120.0
FIRST_RETRY_DELAY_S = 0.1
MAX_RETRY_DELAY_S = 3.0

T = TypeVar("T")


ERROR_BY_STATUS: dict[int, type[HexrigError]] = {
    401: AccessError,
    403: AccessError,
    404: NotFoundError,
    409: ConflictError,
    410: LeaseLostError,
}


def blob_of(path: Path) -> Blob:
    """Gives the digest and size by which a file is known as an artifact."""
    with path.open("rb") as file:
        return Blob(digest=hashlib.file_digest(file, "sha256").hexdigest(), size=file.tell())


class Transport:
    """A connection to the service, which threads may share.

    While the service is away, a request that is safe to repeat is retried for `patience_s`.
    """

    def __init__(self, url: str, token: str, patience_s: float = 30.0) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"the service's address must start with http:// or https://, not {url!r}")
        if not (token.strip() and token.isascii() and token.strip().isprintable()):
            raise AccessError("a token is needed, in printable ASCII: set HEXRIG_TOKEN")
        self.url = url.rstrip("/")
        self._patience_s = patience_s
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise InputError(f"the service's address {url!r} is malformed: {error}") from error
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token.strip()}"},
            timeout=REQUEST_TIMEOUT_S,
            # Loading the system's certificates takes longer than a whole request over plain HTTP.
            verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections, as the end of a `with` block does."""
        self._http.close()

    def upload(self, path: Path, route: str = "artifacts") -> Blob:
        """Stores a file as an artifact, which is durable when this returns. People and CI use the route `uploads`."""
        blob = blob_of(path)

        def put() -> None:
            with path.open("rb") as file:
                self._checked(self._http.put(f"/{route}/{blob.digest}", content=file))

        self._patiently(put)
        return blob

    def download(self, blob: Blob, path: Path) -> None:
        """Fetches an artifact. `path` appears only once it is whole and has the right digest."""
        partial = path.with_name(f"{path.name}.{time.monotonic_ns()}.partial")

        def get() -> None:
            with (
                self._http.stream("GET", f"/artifacts/{blob.digest}") as response,
                partial.open("wb") as file,
            ):
                for chunk in self._checked(response).iter_bytes():
                    file.write(chunk)

        try:
            self._patiently(get)
            if blob_of(partial) != blob:
                raise LabError(f"the artifact {blob.digest} arrived damaged from {self.url}")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _request(
        self,
        method: str,
        path: str,
        body: Record | None = None,
        params: dict[str, Any] | None = None,
        repeatable: bool = True,
        headers: dict[str, str] | None = None,
        without_defaults: bool = False,
    ) -> httpx.Response:
        content = body.model_dump_json(exclude_defaults=without_defaults) if body else None
        headers = ({"Content-Type": "application/json"} if body else {}) | (headers or {})
        return self._patiently(
            lambda: self._checked(self._http.request(method, path, content=content, params=params, headers=headers)),
            repeatable,
        )

    def _patiently(self, send: Callable[[], T], repeatable: bool = True) -> T:
        deadline = time.monotonic() + (self._patience_s if repeatable else 0)
        delay_s = FIRST_RETRY_DELAY_S
        while True:
            try:
                return send()
            except (httpx.TransportError, ServiceAwayError) as error:
                if time.monotonic() + delay_s > deadline:
                    raise ServiceAwayError(f"the service at {self.url} failed: {error}") from error
            time.sleep(delay_s)
            delay_s = min(2 * delay_s, MAX_RETRY_DELAY_S)

    @staticmethod
    def _checked(response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        response.read()
        try:
            detail = str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            detail = f"HTTP {response.status_code} {response.reason_phrase} from {response.url}"
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise ServiceAwayError(detail)
        raise ERROR_BY_STATUS.get(response.status_code, InputError)(detail)
