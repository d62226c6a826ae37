"""Strikes at exact moments of a cell, by watching what each agent sends to the adb server."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hexrig.devices import DeviceState
from hexrig.work import CHECK_CELL
from hexrig_agent.scripts import CELLS
from tests.adb_lab.android import CAUGHT, TRAP
from tests.adb_lab.forwarder import Send
from tests.adb_lab.phone import VirtualPhone
from tests.deployment.compose import PATIENCE_S, Deployment
from tests.waiting import wait_for


class Fault(NamedTuple):
    harm: str
    moment: str

    def __str__(self) -> str:
        return f"{self.harm} mid-{self.moment}"


FAULTS = (
    *(Fault(harm, moment) for harm in ("kill adbd", "freeze adbd") for moment in ("push", "run", "pull")),
    Fault("fill the disk", "push"),
    Fault("truncate an output", "check"),
    Fault("truncate an output", "pull"),
    Fault("overheat", "run"),
    Fault("kill the agent", "run"),
    Fault("restart the service", "run"),
)
# The cell that these meet must not lose an attempt.
HARMLESS = ("overheat", "restart the service")
SERVICE = ("scheduler", "api")
OF_THE_WHOLE_LAB = ("kill the agent", "restart the service")

_SERIAL = re.compile(rb"host:tport:serial:(127\.0\.0\.1:\d{4})")
_CELL = re.compile(rf"{CELLS}/(\d+)-[0-9a-f]{{32}}".encode())
_MOMENTS = {"push": rb"SEND.*DATA", "run": rb"timeout -s KILL", "check": rb"echo sizes", "pull": rb"RECV"}
REQUEST_HEAD_BYTES = 2048


@dataclass(frozen=True)
class Scene:
    agent: str
    phone: VirtualPhone
    cell: int
    folder: str


class Saboteur:
    def __init__(self, deployment: Deployment, phones: Iterable[VirtualPhone]) -> None:
        self.struck: dict[int, Fault] = {}
        """By cell. No cell is struck twice, even as a bystander."""
        self.ended: set[int] = set()
        """The cells that are known to have a result."""
        self.service_lock = threading.Lock()
        """Held while the service is down."""
        self._deployment = deployment
        self._phones = {phone.serial: phone for phone in phones}
        self._lock = threading.Lock()
        self._armed: list[Fault] = []
        self._spared: set[int] = {CHECK_CELL}
        self._scenes: dict[str, Scene] = {}
        self._aftermaths: list[tuple[Fault, str, Future[None]]] = []
        self._pool = ThreadPoolExecutor(len(self._phones))

    def arm(self, fault: Fault) -> None:
        with self._lock:
            self._armed.append(fault)

    def is_done(self) -> bool:
        """It raises what went wrong in a fault."""
        with self._lock:
            over = [future.result() for *_, future in self._aftermaths if future.done()]
            return len(over) == len(self._aftermaths) and not self._armed

    @property
    def is_armed(self) -> bool:
        return bool(self._armed)

    def tap(self, agent: str, send: Send) -> Send:
        head, is_seen = b"", False

        def watch(data: bytes) -> None:
            nonlocal head, is_seen
            strike = None
            if not is_seen and len(head) < REQUEST_HEAD_BYTES:
                head += data[:REQUEST_HEAD_BYTES]
                moment = next((name for name, sign in _MOMENTS.items() if re.search(sign, head, re.DOTALL)), None)
                if moment and (serial := _SERIAL.search(head)) and (cell := _CELL.search(head)):
                    is_seen = True
                    phone = self._phones[serial[1].decode()]
                    strike = self._choose(moment, Scene(agent, phone, int(cell[1]), cell[0].decode()))
            if strike:
                strike(send, data)
            else:
                send(data)

        return watch

    def _choose(self, moment: str, scene: Scene) -> Callable[[Send, bytes], None] | None:
        with self._lock:
            self._scenes[scene.phone.serial] = scene
            fault = next((fault for fault in self._armed if fault.moment == moment and self._may(fault, scene)), None)
            if fault is None:
                return None
            self._armed.remove(fault)
            self._spared.add(scene.cell)
            self.struck[scene.cell] = fault
            aftermath: Future[None] = Future()
            self._aftermaths.append((fault, scene.phone.serial, aftermath))
        return lambda send, data: self._strike(fault, scene, send, data, aftermath)

    def _may(self, fault: Fault, scene: Scene) -> bool:
        going_on = [(other, serial) for other, serial, future in self._aftermaths if not future.done()]
        if scene.cell in self._spared or any(
            o.harm in OF_THE_WHOLE_LAB or s == scene.phone.serial for o, s in going_on
        ):
            return False
        # An agent's death must not meet a cell that is being retried.
        return fault.harm != "kill the agent" or not (going_on or self.struck.keys() - self.ended)

    def _strike(self, fault: Fault, scene: Scene, send: Send, data: bytes, aftermath: Future[None]) -> None:
        print(f"{fault}: cell {scene.cell} on {scene.phone.serial}", flush=True)
        # All but a request's last byte gets through first; a run starts, and waits in the trap.
        sent = len(data) if fault.moment == "run" else 0 if fault.harm == "fill the disk" else len(data) - 1
        trap = scene.phone.path(TRAP)
        try:
            if fault.moment == "run":
                trap.touch()
            send(data[:sent])
            if fault.moment == "run":
                _wait(scene.phone.path(f"{scene.folder}/{CAUGHT}").exists, "the runner has started")
            mend = HARMS[fault.harm](self, scene)
        except Exception as error:
            aftermath.set_exception(error)
            raise
        finally:
            trap.unlink(missing_ok=True)
        self._pool.submit(mend).add_done_callback(
            lambda done: aftermath.set_exception(done.exception()) if done.exception() else aftermath.set_result(None)
        )
        send(data[sent:])

    def _once_given_up(self, scene: Scene, mend: Callable[[], None]) -> Callable[[], None]:
        def wait_and_mend() -> None:
            _wait(lambda: not self._deployment.client.device(scene.phone.serial).is_busy, "the lease has ended")
            mend()

        return wait_and_mend

    def kill_adbd(self, scene: Scene) -> Callable[[], None]:
        scene.phone.kill()
        return self._once_given_up(scene, scene.phone.boot)

    def freeze_adbd(self, scene: Scene) -> Callable[[], None]:
        scene.phone.freeze()
        return self._once_given_up(scene, scene.phone.thaw)

    def fill_disk(self, scene: Scene) -> Callable[[], None]:
        scene.phone.fill_disk()
        return self._once_shown(scene, DeviceState.UNAVAILABLE, scene.phone.free_disk)

    def truncate_output(self, scene: Scene) -> Callable[[], None]:
        for output in scene.phone.path(f"{scene.folder}/outputs").iterdir():
            os.truncate(output, output.stat().st_size // 2)
        return lambda: None

    def overheat(self, scene: Scene) -> Callable[[], None]:
        scene.phone.set_battery(temperature_c=55)
        return self._once_shown(scene, DeviceState.WAITING, scene.phone.set_battery)

    def _once_shown(self, scene: Scene, state: DeviceState, mend: Callable[[], None]) -> Callable[[], None]:
        def wait_and_mend() -> None:
            _wait(lambda: self._deployment.client.device(scene.phone.serial).state is state, f"the phone is {state}")
            mend()

        return wait_and_mend

    def kill_agent(self, scene: Scene) -> Callable[[], None]:
        with self._lock:
            self._deployment.kill(scene.agent)
            self._spared |= {each.cell for each in self._scenes.values() if each.agent == scene.agent}
        return lambda: self._deployment.start(scene.agent)

    def restart_service(self, scene: Scene) -> Callable[[], None]:
        self.service_lock.acquire()
        for name in SERVICE:
            self._deployment.kill(name)

        def start_once_the_cell_has_ended() -> None:
            try:
                _wait(lambda: not scene.phone.path(scene.folder).exists(), "the agent has its result")
                for name in SERVICE:
                    self._deployment.start(name)
                self._deployment.client.devices()
            finally:
                self.service_lock.release()

        return start_once_the_cell_has_ended


_wait = partial(wait_for, patience_s=PATIENCE_S)

HARMS = {
    "kill adbd": Saboteur.kill_adbd,
    "freeze adbd": Saboteur.freeze_adbd,
    "fill the disk": Saboteur.fill_disk,
    "truncate an output": Saboteur.truncate_output,
    "overheat": Saboteur.overheat,
    "kill the agent": Saboteur.kill_agent,
    "restart the service": Saboteur.restart_service,
}
