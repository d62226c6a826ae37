"""The client's calls for triage."""

from typing import IO

from hexrig.client.listing import Listing
from hexrig.findings import Triage, TriageRequest


class TriageCalls(Listing):
    """The part of `Client` that finds the causes of failures."""

    def start_triage(self, result_id: int, request: TriageRequest | None = None) -> Triage:
        """Starts a triage of a failing result, or gives the one that it has already."""
        response = self._request("POST", f"/results/{result_id}/triage", request or TriageRequest())
        return Triage.read(response.content)

    def triage(self, triage_id: int) -> Triage:
        """Fetches a triage, with what it has found so far."""
        return Triage.read(self._request("GET", f"/triages/{triage_id}").content)

    def cancel_triage(self, triage_id: int) -> Triage:
        """Stops a triage, and gives what it had found."""
        return Triage.read(self._request("POST", f"/triages/{triage_id}/cancel").content)

    def repro(self, result_id: int) -> bytes:
        """Downloads a zip archive of the folder that reproduces a result without hexrig."""
        return self._request("GET", f"/results/{result_id}/repro.zip").content

    def save_repro(self, result_id: int, file: IO[bytes]) -> None:
        """Streams a result's repro into a file that can seek, for one that holds large weights."""
        self._save(f"/results/{result_id}/repro.zip", file)
