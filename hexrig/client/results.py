"""The client's calls for results, comparisons and known issues."""

from hexrig.attempt import Attempt
from hexrig.changes import Change
from hexrig.client.listing import Listing


class ResultCalls(Listing):
    def attempts(self, result_id: int) -> list[Attempt]:
        return list(self._items(Attempt, f"/results/{result_id}/attempts"))

    def artifact(self, result_id: int, digest: str) -> bytes:
        return self._request("GET", f"/results/{result_id}/artifacts/{digest}").content

    def compare(self, base: str, candidate: str) -> list[Change]:
        return list(self._items(Change, "/compare", {"base": base, "candidate": candidate}))
