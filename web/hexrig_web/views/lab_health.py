"""Tells whether the lab is healthy, and if not, what needs seeing to."""

from dataclasses import dataclass
from typing import NamedTuple

from hexrig.devices import Device, DeviceState
from hexrig.toolchain import Toolchain, ToolchainState
from hexrig.work import Presence
from hexrig_service.lab import phones, presence, toolchains
from hexrig_service.store.database import Transaction
from hexrig_web.rendering import link

TROUBLED = (DeviceState.QUARANTINED, DeviceState.UNAVAILABLE, DeviceState.ABSENT, DeviceState.SUSPECT)


class Concern(NamedTuple):
    """Something in the lab that needs seeing to, with the address of the page that says more."""

    subject: str
    reason: str
    address: str


@dataclass(frozen=True)
class LabHealth:
    """The lab at one moment: its workers, agents, phones, toolchains and scheduler."""

    workers: list[Presence]
    agents: list[Presence]
    devices: list[Device]
    toolchains: list[Toolchain]
    has_scheduler: bool
    halts: list[str]

    @classmethod
    def load(cls, tx: Transaction) -> "LabHealth":
        """Reads the state of the lab, with the phones that are in trouble first."""
        devices = [phones.view(tx, phone) for phone in phones.listed(tx)]
        devices.sort(key=lambda device: (device.state not in TROUBLED, device.state is DeviceState.READY))
        workers, agents = presence.live(tx, "worker"), presence.live(tx, "agent")
        return cls(workers, agents, devices, toolchains.listed(tx), presence.has_scheduler(tx), presence.halt(tx))

    @property
    def concerns(self) -> list[Concern]:
        """Lists what needs seeing to. A refused toolchain does not: that pair does not work, whatever the lab does."""
        no_worker = Concern("No worker", "Nothing is compiled until `hexrig worker` runs.", "/ui/devices")
        no_scheduler = Concern("No scheduler", "No sweep starts until `hexrig scheduler` runs.", "/ui/schedules")
        return [
            *([] if self.workers else [no_worker]),
            *([] if self.has_scheduler else [no_scheduler]),
            *(Concern("Work is halted", halt, "/ui/jobs") for halt in self.halts),
            *(
                Concern(f"{each.serial} is {each.state}", each.reason, link("/ui/devices/history", serial=each.serial))
                for each in self.devices
                if each.state in TROUBLED
            ),
            *(
                Concern(f"SDK {each.sdk} with {each.build} is unavailable", each.reason or "", "/ui/toolchains")
                for each in self.toolchains
                if each.state is ToolchainState.UNAVAILABLE
            ),
        ]
