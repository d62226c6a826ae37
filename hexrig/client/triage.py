"""The client's calls for triage."""

from hexrig.client.listing import Listing
from hexrig.findings import Triage, TriageRequest


class TriageCalls(Listing):
    def start_triage(self, result_id: int, request: TriageRequest | None = None) -> Triage:
        """The result's triage: a new one, unless it has one already."""
        response = self._request("POST", f"/results/{result_id}/triage", request or TriageRequest())
        return Triage.read(response.content)

    def triage(self, triage_id: int) -> Triage:
        return Triage.read(self._request("GET", f"/triages/{triage_id}").content)

    def cancel_triage(self, triage_id: int) -> Triage:
        return Triage.read(self._request("POST", f"/triages/{triage_id}/cancel").content)

    def repro(self, result_id: int) -> bytes:
        """A zip archive of the folder that reproduces a result without hexrig."""
        return self._request("GET", f"/results/{result_id}/repro.zip").content
