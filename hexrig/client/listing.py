"""Reads the long answers of the API: a list page after page, and a download piece by piece."""

from collections.abc import Iterator
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit

from hexrig.job import Page
from hexrig.record import Record
from hexrig.runtime.transport import Transport

R = TypeVar("R", bound=Record)


class Listing(Transport):
    """A transport that can follow a list's pages, for the client's parts to build on."""

    def _save(self, path: str, file: IO[bytes], params: dict[str, Any] | None = None) -> None:
        """Streams an answer into a file that can seek, since a retry starts it again."""

        def get() -> None:
            file.seek(0)
            file.truncate()
            with self._http.stream("GET", path, params=params) as response:
                file.writelines(self._checked(response).iter_bytes())

        self._patiently(get)
        file.seek(0)

    def _items(self, kind: type[R], path: str, params: dict[str, Any] | None = None) -> Iterator[R]:
        address: str | None = path
        while address:
            response = self._request("GET", address, params=params)
            page = Page[kind].read(response.content)  # type: ignore[valid-type]
            yield from page.items
            # Only the query is taken: behind a proxy, the service may not know its own address.
            address, params = page.next and f"{path}?{urlsplit(page.next).query}", None
