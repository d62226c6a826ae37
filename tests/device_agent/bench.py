"""Runs attempts on a virtual phone, without a service."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from hexrig.observation import Blob, ExecuteObservation
from hexrig_agent.adb import PATIENCE_S, AdbServer, Link
from hexrig_agent.attempt import Attempt, Order
from hexrig_agent.station import survey
from hexrig_agent.toolchains import Toolchains
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.phone import VirtualPhone
from tests.device_agent.orders import Store


@dataclass
class Outcome:
    observation: ExecuteObservation
    artifacts: dict[str, Path]

    def read(self, blob: Blob) -> bytes:
        return self.artifacts[blob.digest].read_bytes()

    @property
    def log(self) -> str:
        return self.read(self.observation.log).decode()


class Bench:
    def __init__(self, lab: AdbLab, phone: VirtualPhone, folder: Path, patience_s: float = PATIENCE_S) -> None:
        self.phone = phone
        self.store = Store(folder / "store")
        self.link = Link(AdbServer(lab.host, lab.port, patience_s), phone.serial)
        self.toolchains = Toolchains()
        self.identity = survey(self.link)
        self._folder = folder

    def run(self, order: Order) -> Outcome:
        scratch = Path(tempfile.mkdtemp(dir=self._folder))
        attempt = Attempt(self.link, self.identity, self.toolchains, order, scratch)
        return Outcome(attempt.run(), attempt.artifacts)

    def run_script(self, script: str, timeout_s: float = 600) -> Outcome:
        return self.run(self.store.order(self.store.toolchain(script), timeout_s=timeout_s))
