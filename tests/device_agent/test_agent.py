"""The whole agent on a real adb server, with a scripted service behind its client."""

import json
import threading
import tracemalloc
from base64 import b64decode
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import httpx
import pytest

from hexrig.errors import AccessError, InputError
from hexrig.observation import Cause, Executor
from hexrig.runtime.settings import Settings
from hexrig.runtime.work_client import WorkClient
from hexrig.toolchain import Build, Sdk
from hexrig.work import Claim, ExecuteBatch, Lease, Limits, Phone, Presence, Remedy, Report, StepReport
from hexrig_agent import agent, recovery, station
from hexrig_agent.adb import AdbServer, Link
from hexrig_agent.spool import open_spool
from tests.adb_lab.lab import AdbLab
from tests.device_agent.orders import ECHO, GATED, GO, HANG, SAMPLES, WAITING, Store
from tests.waiting import wait_for

pytestmark = pytest.mark.real

LARGE_BYTES = 64 * 2**20


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(2**16), b"")


class Service:
    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)
        self.refuse_with: int | None = None
        self.refused = 0
        self.cancelled = False
        self.queue: list[Lease] = []
        self.phones: tuple[Phone, ...] = ()
        self.claims: list[Claim] = []
        self.downloads: list[str] = []
        self.steps: list[StepReport] = []
        self.artifacts: dict[str, bytes] = {}
        self.faults: list[str | None] = []
        """One for each release."""

    def client(self) -> WorkClient:
        client = WorkClient("http://127.0.0.1", "token", patience_s=0)
        client._http = httpx.Client(base_url=client.url, transport=httpx.MockTransport(self._answer))
        return client

    def offer(self, script: str, cells: list[int], remedy: Remedy | None = None, program: bytes = b"program") -> None:
        batch = ExecuteBatch(
            build=Build(name="1.6.0", kind="release", source="1.6.0"),
            sdk=Sdk(version="2.51.0"),
            executions=[self.store.execution(cell, program) for cell in cells],
            remedy=remedy,
            limits=Limits(timeout_s=600, memory_mb=1),
            android_files={name: file.blob for name, file in self.store.toolchain(script).items()},
        )
        self.queue.append(Lease(id=1, token="fence", heartbeat_interval_s=0.05, batch=batch))

    def _answer(self, request: httpx.Request) -> httpx.Response:
        if self.refuse_with:
            self.refused += 1
            return httpx.Response(self.refuse_with)
        match request.url.path.split("/")[1:]:
            case ["presence"]:
                self.phones = Presence.model_validate_json(request.content).phones
            case ["leases"]:
                self.claims.append(Claim.model_validate_json(request.content))
                if self.queue:
                    return httpx.Response(200, content=self.queue.pop(0).model_dump_json())
            case ["artifacts", digest]:
                self.downloads.append(digest)
                return httpx.Response(200, content=chunks_of(self.store.folder / digest))
            case ["leases", _, "heartbeat"] if self.cancelled:
                return httpx.Response(410)
            case ["leases", _, "reports"]:
                self.steps += Report.model_validate_json(request.content).steps
                inline = json.loads(request.content)["artifacts"]
                self.artifacts |= {digest: b64decode(data) for digest, data in inline.items()}
            case ["leases", _, "release"]:
                self.faults.append(json.loads(request.content)["fault"])
        return httpx.Response(204)


@pytest.fixture
def service(tmp_path: Path) -> Service:
    return Service(tmp_path / "store")


Running = Callable[..., AbstractContextManager[threading.Event]]


@pytest.fixture
def running(service: Service, adb_lab: AdbLab, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Running:
    """Runs an agent, until the event that it gives is set."""
    monkeypatch.setattr(station, "IDLE_POLL_INTERVAL_S", 0.05)
    monkeypatch.setattr(agent, "SCAN_INTERVAL_S", 0.05)

    @contextmanager
    def run(name: str = "lab-1", addresses: tuple[str, ...] = (), **fields: object) -> Iterator[threading.Event]:
        stop, settings = threading.Event(), Settings(home=tmp_path, cache=tmp_path, phone_min_free_mb=1, **fields)
        server = AdbServer(adb_lab.host, adb_lab.port, settings.adb_patience_s)
        with ThreadPoolExecutor() as pool, service.client() as client:
            ending = pool.submit(agent.run_agent, client, name, settings, server, addresses, stop)
            try:
                yield stop
            finally:
                stop.set()
                ending.result()

    return run


@pytest.fixture
def stop(running: Running) -> Iterator[threading.Event]:
    with running() as stop:
        yield stop


@pytest.mark.usefixtures("stop")
def test_cells_are_claimed_run_and_reported(service: Service, adb_lab: AdbLab) -> None:
    service.offer(ECHO, [1, 2])
    service.offer(ECHO, [3])
    serial = adb_lab.add_phone("SM8650-AB").serial
    wait_for(lambda: len(service.faults) == 2, "both leases are released")

    phone = service.claims[0].phone
    assert (phone.serial, phone.soc, phone.soc_model, phone.executor) == (
        serial,
        "SM8650",
        "SM8650-AB",
        Executor.VIRTUAL,
    )
    assert (phone.android_build, phone.vitals.battery_percent, phone.vitals.temperature_c) == ("virtual/1", 80, 29)
    assert service.faults == [None, None]
    assert [step.cell for step in service.steps] == [1, 2, 3]
    assert service.artifacts[service.steps[2].observation.outputs[1][0].data.digest] == SAMPLES[1][0].tobytes()
    assert [service.downloads.count(file.blob.digest) for file in service.store.toolchain(ECHO).values()] == [
        1,
        1,
    ]


def test_hot_phone_claims_nothing_until_it_has_cooled(service: Service, adb_lab: AdbLab, running: Running) -> None:
    phone = adb_lab.add_phone()
    phone.set_battery(temperature_c=50)
    with running():
        wait_for(lambda: service.phones and service.phones[0].needs_rest, "it is announced as hot")
        assert service.claims == []
        phone.set_battery()
        wait_for(lambda: service.claims, "it claims")
        adb_lab.unplug(phone)
        wait_for(lambda: not service.phones, "the unplugged phone is gone")


def test_phone_on_the_network_is_connected_and_comes_back_after_a_crash(
    service: Service, adb_lab: AdbLab, running: Running
) -> None:
    phone = adb_lab.add_phone()
    adb_lab.unplug(phone)
    with running(addresses=(phone.serial,)):
        wait_for(lambda: service.phones, "it is connected")
        phone.kill()
        wait_for(lambda: not service.phones, "the agent has disconnected it")
        phone.boot()
        service.offer(ECHO, [1])
        wait_for(lambda: service.steps, "it works again")


@pytest.mark.usefixtures("stop")
def test_remedies_reach_the_phone_and_work_goes_on(service: Service, adb_lab: AdbLab) -> None:
    service.offer(ECHO, [], Remedy.RECONNECT)
    service.offer(ECHO, [], Remedy.REBOOT)
    service.offer(ECHO, [1])
    phone = adb_lab.add_phone()
    wait_for(lambda: service.steps, "the cell is reported")
    assert phone.path("/data/local/tmp/reboots").read_text() == "reboot\n"
    assert service.steps[0].observation.failure is None


def test_phone_whose_shell_stays_silent_is_reconnected_and_then_rebooted(
    adb_lab: AdbLab, running: Running, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(recovery, "REMEDY_INTERVAL_S", 0)
    phone = adb_lab.add_phone()
    phone.set_command("flock", "exec sleep 600")
    with running(adb_patience_s=2):
        wait_for(phone.path("/data/local/tmp/reboots").exists, "it is rebooted")


def test_phone_whose_adbd_stays_frozen_is_reset_by_the_labs_command_and_works_again(
    service: Service, adb_lab: AdbLab, running: Running, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setattr(recovery, "REMEDY_INTERVAL_S", 0)
    phone = adb_lab.add_phone()
    phone.freeze()
    service.offer(ECHO, [1])
    with running(adb_patience_s=2, phone_reset_command=f"""sh -c 'touch "$0/$1"' {tmp_path}"""):
        wait_for((tmp_path / phone.serial).exists, "the command is run")
        phone.kill()
        phone.boot()
        wait_for(lambda: service.steps, "it works again")
    assert service.steps[0].observation.failure is None


def test_large_program_reaches_the_phone_without_being_held_in_memory(
    service: Service, adb_lab: AdbLab, running: Running
) -> None:
    service.offer(f"stat -c %s program.pte; {ECHO}", [1], program=bytes(LARGE_BYTES))
    adb_lab.add_phone()
    tracemalloc.start()
    try:
        with running():
            wait_for(lambda: service.steps, "the cell is reported")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert service.artifacts[service.steps[0].observation.log.digest].split()[0] == b"%d" % LARGE_BYTES
    assert peak_bytes < LARGE_BYTES / 4


def test_lock_keeps_others_out_and_ends_with_its_connection(adb_lab: AdbLab) -> None:
    phone = adb_lab.add_phone()
    link = Link(AdbServer(adb_lab.host, adb_lab.port), phone.serial)

    def is_free() -> bool:
        with link.hold() as hold:
            return hold is not None

    assert [is_free(), is_free()] == [True, True]
    with link.hold() as hold:
        assert (hold.is_kept(), is_free()) == (True, False)
        adb_lab.unplug(phone)
        wait_for(lambda: not hold.is_kept(), "its holder can tell")
        adb_lab.plug(phone)
        wait_for(is_free, "another can have it")


def test_two_agents_never_run_on_one_phone_at_once(service: Service, adb_lab: AdbLab, running: Running) -> None:
    alone = "/data/local/tmp/alone"
    for cell in range(1, 7):
        service.offer(f"mkdir {alone} || exit 1; sleep 0.2; rmdir {alone}; {ECHO}", [cell])
    adb_lab.add_phone()
    with running("lab-1"), running("lab-2"):
        wait_for(lambda: len(service.steps) == 6, "all are reported")
        wait_for(lambda: len({claim.holder for claim in service.claims}) == 2, "both have had the phone")
    assert [step.observation.failure for step in service.steps] == [None] * 6


@pytest.mark.parametrize("restarts", [False, True])
def test_result_waits_on_disk_while_the_service_is_away(
    service: Service, adb_lab: AdbLab, running: Running, tmp_path: Path, restarts: bool
) -> None:
    service.offer(GATED, [1])
    phone = adb_lab.add_phone()
    with running():
        wait_for(phone.path(WAITING).exists, "the runner runs")
        service.refuse_with = 503
        phone.path(GO).touch()
        wait_for(lambda: any(tmp_path.glob("agents/*/results/*")), "the result is on disk")
        if not restarts:
            service.refuse_with = None
            wait_for(lambda: service.steps, "it is reported")
    service.refuse_with = None
    with running():
        wait_for(lambda: service.faults, "its lease is released")
    [step] = service.steps
    assert service.artifacts[step.observation.outputs[1][0].data.digest] == SAMPLES[1][0].tobytes()
    assert not any(tmp_path.glob("agents/*/*/*"))


def test_second_agent_of_one_name_is_refused(tmp_path: Path) -> None:
    with open_spool(tmp_path, "lab-1"), pytest.raises(InputError, match="--name"), open_spool(tmp_path, "lab-1"):
        pass


@pytest.mark.usefixtures("stop")
def test_two_phones_run_at_once(service: Service, adb_lab: AdbLab) -> None:
    phones = [adb_lab.add_phone(), adb_lab.add_phone()]
    service.offer(GATED, [1])
    service.offer(GATED, [2])
    wait_for(lambda: all(phone.path(WAITING).exists() for phone in phones), "both runners run")
    for phone in phones:
        phone.path(GO).touch()
    wait_for(lambda: len(service.steps) == 2, "both are reported")
    assert {step.observation.serial for step in service.steps} == {phone.serial for phone in phones}


def test_stop_finishes_the_running_cell_and_gives_back_the_rest(
    service: Service, adb_lab: AdbLab, stop: threading.Event
) -> None:
    service.offer(GATED, [1, 2])
    phone = adb_lab.add_phone()
    wait_for(lambda: phone.path(WAITING).exists() and service.phones, "the runner runs")
    stop.set()
    phone.path(GO).touch()
    wait_for(lambda: not service.phones, "the agent has left")
    assert [(step.cell, step.observation.failure) for step in service.steps] == [(1, None)]
    assert service.faults == [None]


@pytest.mark.usefixtures("stop")
@pytest.mark.parametrize(("script", "causes"), [("exit 0", [Cause.LAB]), ("exit 1", [Cause.EXIT])])
def test_failure_ends_a_batch(service: Service, adb_lab: AdbLab, script: str, causes: list[Cause]) -> None:
    service.offer(script, [1, 2])
    adb_lab.add_phone()
    wait_for(lambda: service.faults, "the lease is released")
    assert [step.observation.failure.cause for step in service.steps] == causes
    assert service.faults == [None]


@pytest.mark.usefixtures("stop")
def test_cancelled_cell_is_stopped_and_not_reported(service: Service, adb_lab: AdbLab) -> None:
    service.offer(HANG, [1])
    phone = adb_lab.add_phone()
    wait_for(lambda: phone.is_running("sleep"), "the runner runs")
    service.cancelled = True
    wait_for(lambda: service.faults and not phone.is_running("sleep"), "the runner is gone")
    assert (service.steps, service.faults) == ([], [None])


@pytest.mark.usefixtures("stop")
def test_agent_outlasts_the_service_and_the_adb_server(service: Service, adb_lab: AdbLab) -> None:
    phone = adb_lab.add_phone()
    wait_for(lambda: service.phones, "the phone is announced")
    adb_lab.stop_server()
    wait_for(lambda: not service.phones, "the phone is withdrawn")

    service.refuse_with = 503
    adb_lab.start_server()
    adb_lab.plug(phone)
    wait_for(lambda: service.refused > 3, "the agent has met the outage")
    service.refuse_with = None
    service.offer(ECHO, [1])
    wait_for(lambda: service.steps and service.phones, "work goes on")
    assert service.steps[0].observation.failure is None


def test_refused_token_ends_the_agent(service: Service, running: Running) -> None:
    service.refuse_with = 401
    with pytest.raises(AccessError), running() as stop:
        wait_for(stop.is_set, "the agent has ended")
