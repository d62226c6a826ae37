"""The client's calls for toolchains, phones, tokens and operating."""

from collections.abc import Iterator
from urllib.parse import quote

from hexrig.access import Token, TokenRequest
from hexrig.audit import AuditEntry
from hexrig.client.listing import Listing
from hexrig.devices import Device, DeviceChanges, DeviceEvent, DrainRequest, QualifyRequest, ReserveRequest
from hexrig.job import Page
from hexrig.record import Record
from hexrig.toolchain import Build, Inventory, ProofRequest, Sdk, Toolchain


class LabCalls(Listing):
    def inventory(self) -> Inventory:
        return Inventory.read(self._request("GET", "/inventory").content)

    def add_build(self, build: Build) -> None:
        self._request("POST", "/builds", build)

    def add_sdk(self, sdk: Sdk) -> None:
        self._request("POST", "/sdks", sdk)

    def prove(self, request: ProofRequest) -> list[Toolchain]:
        """Have workers try these toolchains on a tiny model, whatever came of it before."""
        return Page[Toolchain].read(self._request("POST", "/toolchains", request).content).items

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
        return Device.read(self._request(method, _device_path(serial) + action, body).content)

    def create_token(self, request: TokenRequest) -> Token:
        response = self._request("POST", "/tokens", request, repeatable=False, without_defaults=True)
        return Token.read(response.content)

    def tokens(self) -> list[Token]:
        return list(self._items(Token, "/tokens"))

    def revoke_token(self, token_id: int) -> None:
        self._request("DELETE", f"/tokens/{token_id}")

    def audit_log(self) -> Iterator[AuditEntry]:
        """Newest first."""
        return self._items(AuditEntry, "/audit-log")

    def check_ready(self) -> None:
        """Raises a LabError that says why not."""
        self._request("GET", "/readyz", repeatable=False)


def _device_path(serial: str) -> str:
    return f"/devices/{quote(serial or ' ', safe='')}"
