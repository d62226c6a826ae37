"""HTTP to the service: the bearer token, errors by blame, retries, and artifacts."""

import hashlib
import logging
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Self, TypeVar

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
from hexrig.files import MIN_DIRECT_BYTES, DirectUpload
from hexrig.observation import Blob
from hexrig.record import Record

REQUEST_TIMEOUT_S = 120.0
FIRST_RETRY_DELAY_S = 0.1
MAX_RETRY_DELAY_S = 3.0
# A host that can't reach the bucket should soon turn to the service.
BUCKET_TIMEOUT = httpx.Timeout(REQUEST_TIMEOUT_S, connect=5.0)

T = TypeVar("T")

log = logging.getLogger(__name__)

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


def _client_for(address: httpx.URL, **options: Any) -> httpx.Client:
    return httpx.Client(
        # Loading the system's certificates takes longer than a whole request over plain HTTP.
        verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
        **options,
    )


def _ask_bucket(method: str, url: str, file: IO[bytes]) -> bool:
    """Sends a file to a signed address or fills it from one, and tells whether that worked.

    It has a connection of its own, which knows no token.
    """
    address = httpx.URL(url)
    try:
        with (
            _client_for(address, timeout=BUCKET_TIMEOUT) as http,
            http.stream(method, address, content=file if method == "PUT" else None) as response,
        ):
            if response.is_success:
                if method == "GET":
                    file.writelines(response.iter_bytes())
                return True
            why = f"HTTP {response.status_code}"
    except httpx.TransportError as error:
        why = str(error)
    log.warning("the bucket at %s failed, so the file goes through the service: %s", address.host, why)
    return False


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
        self._http = _client_for(
            address, base_url=address, headers={"Authorization": f"Bearer {token.strip()}"}, timeout=REQUEST_TIMEOUT_S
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

        if blob.size < MIN_DIRECT_BYTES or not self._upload_directly(path, blob, route):
            self._patiently(put)
        return blob

    def _upload_directly(self, path: Path, blob: Blob, route: str) -> bool:
        try:
            offer = self._request("POST", f"/{route}/direct", blob)
        except InputError:
            # An older service lacks the route. Any other refusal comes again from the usual one.
            return False
        if offer.status_code == httpx.codes.NO_CONTENT:
            return False
        upload = DirectUpload.read(offer.content)
        with path.open("rb") as file:
            if not _ask_bucket("PUT", upload.url, file):
                return False
        self._request("POST", f"/{route}/direct/{upload.ticket}", blob)
        return True

    def download(self, blob: Blob, path: Path) -> None:
        """Fetches an artifact. `path` appears only once it is whole and has the right digest."""
        partial = path.with_name(f"{path.name}.{time.monotonic_ns()}.partial")

        def get(direct: bool) -> bool:
            with (
                self._http.stream("GET", f"/artifacts/{blob.digest}{'?direct=true' if direct else ''}") as response,
                partial.open("wb") as file,
            ):
                if direct and response.status_code == httpx.codes.TEMPORARY_REDIRECT:
                    return _ask_bucket("GET", response.headers["Location"], file)
                file.writelines(self._checked(response).iter_bytes())
                return True

        try:
            if not self._patiently(lambda: get(direct=blob.size >= MIN_DIRECT_BYTES)):
                self._patiently(lambda: get(direct=False))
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
