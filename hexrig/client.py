"""The HTTP client for people and CI."""

from collections.abc import Iterator
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from hexrig.access import Token, TokenRequest
from hexrig.attempt import Attempt
from hexrig.case import CaseSummary
from hexrig.changes import Change
from hexrig.devices import Device, DeviceChanges, DeviceEvent, DrainRequest, QualifyRequest, ReserveRequest
from hexrig.job import Job, JobRequest, Page
from hexrig.record import Record
from hexrig.result import Result
from hexrig.toolchain import Build, Inventory, ProofRequest, Sdk, Toolchain
from hexrig.transport import Transport

R = TypeVar("R", bound=Record)


class Client(Transport):
    def submit(self, request: JobRequest) -> Job:
        return Job.model_validate_json(self._request("POST", "/jobs", request, repeatable=False).content)

    def job(self, job_id: str) -> Job:
        return Job.model_validate_json(self._request("GET", _job_path(job_id)).content)

    def cancel(self, job_id: str) -> Job:
        return Job.model_validate_json(self._request("POST", f"{_job_path(job_id)}/cancel").content)

    def results(self, job_id: str) -> list[Result]:
        return list(self._items(Result, f"{_job_path(job_id)}/results"))

    def attempts(self, result_id: int) -> list[Attempt]:
        return list(self._items(Attempt, f"/results/{result_id}/attempts"))

    def artifact(self, result_id: int, digest: str) -> bytes:
        return self._request("GET", f"/results/{result_id}/artifacts/{digest}").content

    def changes(self, job_id: str) -> list[Change]:
        """The job's results against its baseline."""
        return list(self._items(Change, f"{_job_path(job_id)}/changes"))

    def compare(self, base: str, candidate: str) -> list[Change]:
        return list(self._items(Change, "/compare", {"base": base, "candidate": candidate}))

    def cases(self) -> list[CaseSummary]:
        return list(self._items(CaseSummary, "/cases"))

    def inventory(self) -> Inventory:
        return Inventory.model_validate_json(self._request("GET", "/inventory").content)

    def add_build(self, build: Build) -> None:
        self._request("POST", "/builds", build)

    def add_sdk(self, sdk: Sdk) -> None:
        self._request("POST", "/sdks", sdk)

    def prove(self, request: ProofRequest) -> list[Toolchain]:
        """Have workers try these toolchains on a tiny model, whatever came of it before."""
        return Page[Toolchain].model_validate_json(self._request("POST", "/toolchains", request).content).items

    def toolchains(self) -> list[Toolchain]:
        return list(self._items(Toolchain, "/toolchains"))

    def devices(self) -> list[Device]:
        return list(self._items(Device, "/devices"))

    def device(self, serial: str) -> Device:
        return self._device("GET", serial)

    def device_history(self, serial: str) -> Iterator[DeviceEvent]:
        """Newest first."""
        return self._items(DeviceEvent, f"{_device_path(serial)}/history")

    def change_device(self, serial: str, changes: DeviceChanges) -> Device:
        return self._device("PATCH", serial, "", changes)

    def qualify_device(self, serial: str, request: QualifyRequest) -> Device:
        return self._device("POST", serial, "/qualify", request)

    def drain_device(self, serial: str, request: DrainRequest) -> Device:
        return self._device("POST", serial, "/drain", request)

    def reserve_device(self, serial: str, request: ReserveRequest) -> Device:
        return self._device("POST", serial, "/reserve", request)

    def release_device(self, serial: str) -> Device:
        return self._device("POST", serial, "/release")

    def _device(self, method: str, serial: str, action: str = "", body: Record | None = None) -> Device:
        return Device.model_validate_json(self._request(method, _device_path(serial) + action, body).content)

    def create_token(self, request: TokenRequest) -> Token:
        return Token.model_validate_json(self._request("POST", "/tokens", request, repeatable=False).content)

    def tokens(self) -> list[Token]:
        return list(self._items(Token, "/tokens"))

    def revoke_token(self, token_id: int) -> None:
        self._request("DELETE", f"/tokens/{token_id}")

    def _items(self, kind: type[R], path: str, params: dict[str, Any] | None = None) -> Iterator[R]:
        address: str | None = path
        while address:
            response = self._request("GET", address, params=params)
            page = Page[kind].model_validate_json(response.content)  # type: ignore[valid-type]
            yield from page.items
            # Only the query is taken: behind a proxy, the service may not know its own address.
            address, params = page.next and f"{path}?{urlsplit(page.next).query}", None


def _device_path(serial: str) -> str:
    return f"/devices/{quote(serial or ' ', safe='')}"


def _job_path(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"
