"""The client's calls for toolchains, phones, tokens and operating."""

from collections.abc import Iterator
from urllib.parse import quote

from hexrig.access import Token, TokenRequest
from hexrig.agreement import Agreement
from hexrig.audit import AuditEntry
from hexrig.client.listing import Listing
from hexrig.devices import Device, DeviceChanges, DeviceEvent, DrainRequest, QualifyRequest, ReserveRequest
from hexrig.job import Page
from hexrig.record import Record
from hexrig.toolchain import Build, Inventory, ProofRequest, Sdk, Toolchain


class LabCalls(Listing):
    """The part of `Client` that manages toolchains, phones and tokens."""

    def inventory(self) -> Inventory:
        """Lists the service's ExecuTorch builds and QNN SDKs."""
        return Inventory.read(self._request("GET", "/inventory").content)

    def add_build(self, build: Build) -> None:
        """Registers an ExecuTorch build. Upload its wheel and Android files first."""
        self._request("POST", "/builds", build)

    def add_sdk(self, sdk: Sdk) -> None:
        """Registers a QNN SDK. Upload its Android files first."""
        self._request("POST", "/sdks", sdk)

    def prove(self, request: ProofRequest) -> list[Toolchain]:
        """Has workers try these toolchains on a tiny model, even if they were tried before.

        It does not wait for them.
        """
        return Page[Toolchain].read(self._request("POST", "/toolchains", request).content).items

    def toolchains(self) -> list[Toolchain]:
        """Lists the pairs of a build and an SDK that have been asked for, with their states."""
        return list(self._items(Toolchain, "/toolchains"))

    def devices(self) -> list[Device]:
        """Lists the lab's phones."""
        return list(self._items(Device, "/devices"))

    def device(self, serial: str) -> Device:
        """Fetches one phone by its serial."""
        return self._device("GET", serial)

    def device_history(self, serial: str) -> Iterator[DeviceEvent]:
        """Yields the changes of a phone's state, newest first."""
        return self._items(DeviceEvent, f"{_device_path(serial)}/history")

    def agreement(self, select: str = "") -> Agreement:
        """Fetches where phones and the emulator disagree. `select` may name a SoC, an SDK and a build."""
        return Agreement.read(self._request("GET", "/devices/emulator/agreement", params={"select": select}).content)

    def change_device(self, serial: str, changes: DeviceChanges) -> Device:
        """Sets a phone's SoC, tags or pool."""
        return self._device("PATCH", serial, "", changes)

    def qualify_device(self, serial: str, request: QualifyRequest) -> Device:
        """Asks a phone to run the known-good program, without waiting for it. Passing ends a quarantine."""
        return self._device("POST", serial, "/qualify", request)

    def drain_device(self, serial: str, request: DrainRequest) -> Device:
        """Gives a phone no more cells, until it is released."""
        return self._device("POST", serial, "/drain", request)

    def reserve_device(self, serial: str, request: ReserveRequest) -> Device:
        """Keeps a phone for this token's jobs, for a time."""
        return self._device("POST", serial, "/reserve", request)

    def release_device(self, serial: str) -> Device:
        """Ends a phone's drain or reservation."""
        return self._device("POST", serial, "/release")

    def _device(self, method: str, serial: str, action: str = "", body: Record | None = None) -> Device:
        return Device.read(self._request(method, _device_path(serial) + action, body).content)

    def create_token(self, request: TokenRequest) -> Token:
        """Makes a token. Only this answer holds its secret."""
        response = self._request("POST", "/tokens", request, repeatable=False, without_defaults=True)
        return Token.read(response.content)

    def tokens(self) -> list[Token]:
        """Lists the tokens, without their secrets."""
        return list(self._items(Token, "/tokens"))

    def revoke_token(self, token_id: int) -> None:
        """Revokes a token by its id."""
        self._request("DELETE", f"/tokens/{token_id}")

    def audit_log(self) -> Iterator[AuditEntry]:
        """Yields the requests that changed the lab or tried to, newest first."""
        return self._items(AuditEntry, "/audit-log")

    def check_ready(self) -> None:
        """Checks that the service can take work, and raises a LabError that says why if it cannot."""
        self._request("GET", "/readyz", repeatable=False)


def _device_path(serial: str) -> str:
    return f"/devices/{quote(serial or ' ', safe='')}"
