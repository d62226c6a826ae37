"""The client's calls for the register of faults, and for hunts."""

from collections.abc import Iterator
from typing import IO, Any
from urllib.parse import quote

from hexrig.client.listing import Listing
from hexrig.fault import FaultFilter, RegisteredFault
from hexrig.findings import Triage, TriageRequest
from hexrig.hunt import Hunt, HuntRequest
from hexrig.job import Page


def _query(which: FaultFilter | None) -> dict[str, Any]:
    return (which or FaultFilter()).model_dump(mode="json", exclude_defaults=True)


class FaultCalls(Listing):
    """The part of `Client` that lists faults and hunts for more."""

    def faults(self, which: FaultFilter | None = None) -> list[RegisteredFault]:
        """Lists the faults that stored results show, with silent wrong answers first."""
        return list(self._items(RegisteredFault, "/faults", _query(which)))

    def fault(self, fault_id: int) -> RegisteredFault:
        """Fetches a fault."""
        return RegisteredFault.read(self._request("GET", f"/faults/{fault_id}").content)

    def fault_of(self, result_id: int) -> RegisteredFault:
        """Fetches the fault that a result shows."""
        return RegisteredFault.read(self._request("GET", f"/results/{result_id}/fault").content)

    def save_fault_reports(self, file: IO[bytes], which: FaultFilter | None = None) -> None:
        """Streams a zip archive with a repro for each of these faults into a file that can seek."""
        self._save("/faults/reports.zip", file, _query(which))

    def triage_job(self, job_id: str, request: TriageRequest | None = None) -> list[Triage]:
        """Starts a triage for each of a job's faults that has none, and gives the triages of all."""
        response = self._request("POST", f"/jobs/{quote(job_id, safe='')}/triage", request or TriageRequest())
        return Page[Triage].read(response.content).items

    def start_hunt(self, request: HuntRequest | None = None) -> Hunt:
        """Starts a hunt."""
        return Hunt.read(self._request("POST", "/hunts", request or HuntRequest(), repeatable=False).content)

    def hunt(self, hunt_id: int) -> Hunt:
        """Fetches a hunt, with what it has found so far."""
        return Hunt.read(self._request("GET", f"/hunts/{hunt_id}").content)

    def hunts(self) -> Iterator[Hunt]:
        """Yields the hunts, newest first."""
        return self._items(Hunt, "/hunts")

    def cancel_hunt(self, hunt_id: int) -> Hunt:
        """Stops a hunt, and gives what it had found."""
        return Hunt.read(self._request("POST", f"/hunts/{hunt_id}/cancel").content)
