"""The whole agent on a real adb server, with a scripted service behind its client."""

import json
import threading
from base64 import b64decode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from hexrig.observation import Cause, Executor
from hexrig.toolchain import Build, Sdk
from hexrig.transport import AccessError
from hexrig.work import Claim, ExecuteBatch, Lease, Limits, Phone, Presence, Report, StepReport
from hexrig.work_client import WorkClient
from hexrig_agent import agent, station
from tests.adb_lab.lab import AdbLab, wait_until
from tests.device_agent.orders import ECHO, GATED, GO, HANG, SAMPLES, WAITING, Store

pytestmark = pytest.mark.real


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
        client = WorkClient("http://127.0.0.1", "token")
        client._http = httpx.Client(base_url=client.url, transport=httpx.MockTransport(self._answer))
        return client

    def offer(self, script: str, cells: list[int]) -> None:
        batch = ExecuteBatch(
            build=Build(name="1.6.0", kind="release", source="1.6.0"),
            sdk=Sdk(version="2.51.0"),
            executions=[self.store.execution(cell) for cell in cells],
            limits=Limits(timeout_s=600, memory_mb=1),
            android_files={name: file.blob for name, file in self.store.toolchain(script).items()},
        )
        self.queue.append(Lease(id=cells[0], token="fence", heartbeat_interval_s=0.05, batch=batch))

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
                return httpx.Response(200, content=(self.store.folder / digest).read_bytes())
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


@pytest.fixture
def stop(
    service: Service, adb_lab: AdbLab, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[threading.Event]:
    """Runs an agent, until this event is set."""
    monkeypatch.setattr(station, "IDLE_POLL_INTERVAL_S", 0.05)
    monkeypatch.setattr(agent, "SCAN_INTERVAL_S", 0.05)
    stop = threading.Event()
    with ThreadPoolExecutor() as pool, service.client() as client:
        running = pool.submit(agent.run_agent, client, "lab-1", tmp_path, adb_lab.host, adb_lab.port, stop)
        yield stop
        stop.set()
        running.result()


@pytest.mark.usefixtures("stop")
def test_cells_are_claimed_run_and_reported(service: Service, adb_lab: AdbLab) -> None:
    service.offer(ECHO, [1, 2])
    service.offer(ECHO, [3])
    serial = adb_lab.add_phone("SM8650-AB").serial
    wait_until(lambda: len(service.faults) == 2, "both leases are released")

    phone = Phone(serial=serial, soc="SM8650", model="Virtual", executor=Executor.VIRTUAL)
    assert service.claims[0] == Claim(holder="lab-1", phone=phone)
    assert service.faults == [None, None]
    assert [step.cell for step in service.steps] == [1, 2, 3]
    assert service.artifacts[service.steps[2].observation.outputs[1][0].data.digest] == SAMPLES[1][0].tobytes()
    assert [service.downloads.count(file.blob.digest) for file in service.store.toolchain(ECHO).values()] == [
        1,
        1,
    ]


@pytest.mark.usefixtures("stop")
def test_presence_follows_the_phones_and_problems_claim_nothing(service: Service, adb_lab: AdbLab) -> None:
    good, unknown = adb_lab.add_phone("SM8550"), adb_lab.add_phone("MT6989")
    wait_until(lambda: [phone.soc for phone in service.phones] == ["SM8550", None], "both are announced")
    assert "'MT6989'" in service.phones[1].problem

    adb_lab.unplug(unknown)
    wait_until(lambda: len(service.phones) == 1, "the unplugged phone is gone")
    good.kill()
    wait_until(lambda: service.phones and "'offline'" in (service.phones[0].problem or ""), "it is offline")
    assert service.phones[0].soc == "SM8550"
    assert {claim.phone.serial for claim in service.claims} == {good.serial}


@pytest.mark.usefixtures("stop")
def test_two_phones_run_at_once(service: Service, adb_lab: AdbLab) -> None:
    phones = [adb_lab.add_phone(), adb_lab.add_phone()]
    service.offer(GATED, [1])
    service.offer(GATED, [2])
    wait_until(lambda: all(phone.path(WAITING).exists() for phone in phones), "both runners run")
    for phone in phones:
        phone.path(GO).touch()
    wait_until(lambda: len(service.steps) == 2, "both are reported")
    assert {step.observation.serial for step in service.steps} == {phone.serial for phone in phones}


def test_stop_finishes_the_running_cell_and_gives_back_the_rest(
    service: Service, adb_lab: AdbLab, stop: threading.Event
) -> None:
    service.offer(GATED, [1, 2])
    phone = adb_lab.add_phone()
    wait_until(lambda: phone.path(WAITING).exists() and service.phones, "the runner runs")
    stop.set()
    phone.path(GO).touch()
    wait_until(lambda: not service.phones, "the agent has left")
    assert [(step.cell, step.observation.failure) for step in service.steps] == [(1, None)]
    assert service.faults == [None]


@pytest.mark.usefixtures("stop")
@pytest.mark.parametrize(("script", "causes"), [("exit 0", [Cause.LAB]), ("exit 1", [Cause.EXIT] * 2)])
def test_only_a_lab_fault_ends_a_batch(service: Service, adb_lab: AdbLab, script: str, causes: list[Cause]) -> None:
    service.offer(script, [1, 2])
    adb_lab.add_phone()
    wait_until(lambda: service.faults, "the lease is released")
    assert [step.observation.failure.cause for step in service.steps] == causes
    assert service.faults == [None]


@pytest.mark.usefixtures("stop")
def test_cancelled_cell_is_stopped_and_not_reported(service: Service, adb_lab: AdbLab) -> None:
    service.offer(HANG, [1])
    phone = adb_lab.add_phone()
    wait_until(lambda: phone.is_running("sleep"), "the runner runs")
    service.cancelled = True
    wait_until(lambda: service.faults and not phone.is_running("sleep"), "the runner is gone")
    assert (service.steps, service.faults) == ([], [None])


@pytest.mark.usefixtures("stop")
def test_agent_outlasts_the_service_and_the_adb_server(service: Service, adb_lab: AdbLab) -> None:
    phone = adb_lab.add_phone()
    wait_until(lambda: service.phones, "the phone is announced")
    adb_lab.stop_server()
    wait_until(lambda: not service.phones, "the phone is withdrawn")

    service.refuse_with = 503
    adb_lab.start_server()
    adb_lab.plug(phone)
    wait_until(lambda: service.refused > 3, "the agent has met the outage")
    service.refuse_with = None
    service.offer(ECHO, [1])
    wait_until(lambda: service.steps and service.phones, "work goes on")
    assert service.steps[0].observation.failure is None


def test_refused_token_ends_the_agent(service: Service, adb_lab: AdbLab, tmp_path: Path) -> None:
    service.refuse_with = 401
    with pytest.raises(AccessError):
        agent.run_agent(service.client(), "lab-1", tmp_path, adb_lab.host, adb_lab.port, threading.Event())
