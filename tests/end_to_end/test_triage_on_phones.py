"""Faults that are located from a phone's own tensors, through a real adbd.

One phone's C library has a wrong `asinf`, which no other phone and no emulator shows.
"""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.running import HEXRIG
from hexrig.findings import Triage, TriageRequest
from hexrig.result import Result
from tests.adb_lab.lab import AdbLab
from tests.end_to_end.fixtures import TOKEN, Lab, case, running_lab
from tests.servers.programs import CACHE
from tests.waiting import wait_for

pytestmark = pytest.mark.real

CASE = case(
    "arc",
    "return torch.sigmoid(self.after(torch.asin(torch.tanh(self.before(x)) * 0.9)))",
    inputs="(torch.randn(1, 3, 6, 5),)",
    init="self.before, self.after = torch.nn.Conv2d(3, 4, 3), torch.nn.Conv2d(4, 2, 1)",
)

# SDK 2.47.0 gets both ops wrong as it runs them, and 2.51.0 only the upsampling. `erf` stays on the CPU.
TWO_OPS = case(
    "two-ops",
    "return torch.cdist(a, b), torch.nn.functional.interpolate(x, (10, 13)), (x * 2).erf().relu()",
    inputs="(torch.randn(1, 5, 8), torch.randn(1, 7, 8), torch.randn(1, 2, 5, 7))",
    arguments="a, b, x",
)


class Scene(NamedTuple):
    lab: Lab
    failed: Result
    spoilt: str
    sound: str

    def triage(self, **request: bool) -> Triage:
        client = self.lab.client
        started = client.start_triage(self.failed.id, TriageRequest(again=True, **request))
        for job in {each.job for each in started.experiments if each.varied not in ("repeat", "executor", "phone")}:
            if job:
                client.cancel(job)
        wait_for(lambda: client.triage(started.id).state.has_ended, "the triage")
        return client.triage(started.id)


@pytest.fixture(scope="module")
def scene(
    tmp_path_factory: pytest.TempPathFactory, wheel_sdk: Path, full_sdk: Path, android_build: Path
) -> Iterator[Scene]:
    with running_lab(tmp_path_factory.mktemp("lab"), HEXRIG_SLOTS="1") as lab, AdbLab(CACHE) as adb:
        spoilt, sound = (adb.add_phone("SM8650", visible=[wheel_sdk]) for _ in range(2))
        spoilt.spoil_maths("asinf")
        added = lab.hexrig("toolchain", "add", "--sdk-root", full_sdk, "--android-build", android_build)
        assert added.returncode == 0, added.stderr
        command = [*HEXRIG, "agent", "--adb-host", adb.host, "--adb-port", str(adb.port)]
        with subprocess.Popen(command, env=os.environ | {"HEXRIG_URL": lab.url, "HEXRIG_TOKEN": TOKEN}) as agent:
            try:
                wait_for(lambda: len(lab.client.devices()) == 2, "both phones are listed")
                [failed] = lab.run(CASE, precisions=["fp16"], run_on="device", serial=spoilt.serial)
                assert failed.verdict == "mismatch"
                yield Scene(lab, failed, spoilt.serial, sound.serial)
            finally:
                agent.terminate()


def test_report_says_that_the_emulator_missed_it(scene: Scene) -> None:
    [emulated] = scene.lab.run(CASE, precisions=["fp16"])
    row = f"arc fp16 2.51.0 1.6.0 missed fallback (result {emulated.id}) mismatch (result {scene.failed.id})"
    assert row in " ".join(scene.lab.hexrig("devices", "agreement").stdout.split())


def test_fault_of_one_phone_is_located_from_its_tensors_and_put_on_it(scene: Scene) -> None:
    triage = scene.triage()
    location = triage.location
    assert location, triage.location_note
    assert (location.serial, location.executor) == (scene.spoilt, "virtual"), location.summary
    assert [node.op for node in location.nodes if node.is_bad] == ["aten.asin.default"]
    assert ") on the CPU: " in location.summary
    assert "On the emulator asin is not at fault" in location.summary
    # The convolutions' tensors are in the HTP's layout, and the second only inherits the error.
    convolutions = [node for node in location.nodes if node.op == "aten.conv2d.default"]
    assert [(node.own_sqnr_db or 0) > 35 for node in convolutions] == [True, True]
    assert [(node.sqnr_db or 0) > 35 for node in convolutions] == [True, False]
    assert (triage.conclusion.culprit, triage.conclusion.affected) == ("phone", (scene.spoilt,))
    assert {each.outcome for each in triage.experiments if each.varied == "executor"} <= {"gone", "skipped"}


def test_htps_figures_are_those_of_the_phones_libraries(scene: Scene) -> None:
    lab, older = scene.lab, {"sdks": ["2.47.0"]}
    results = (*lab.run(TWO_OPS, **older), *lab.run(TWO_OPS, run_on="device", runtime_sdk="2.51.0", **older))
    locations = [scene._replace(failed=result).triage(only_locate=True).location for result in results]
    bad = [(each.executor, [node.name for node in each.nodes if node.is_bad]) for each in locations if each]
    assert bad == [("emulator", ["cdist", "upsample_nearest2d"]), ("virtual", ["upsample_nearest2d"])]
    assert locations[1]
    [on_cpu] = (node for node in locations[1].nodes if node.name == "erf")
    assert (on_cpu.partition, (on_cpu.own_sqnr_db or 0) > 30) == (None, True)
    assert "On the emulator upsample_nearest2d is wrong too" in locations[1].summary


def test_without_the_failing_phone_no_node_is_blamed_and_the_reason_is_given(scene: Scene) -> None:
    assert scene.lab.hexrig("devices", "drain", scene.spoilt).returncode == 0
    elsewhere = scene.triage(only_locate=True).location
    assert scene.lab.hexrig("devices", "drain", scene.sound).returncode == 0
    nowhere = scene.triage(only_locate=True).location
    assert elsewhere
    assert nowhere
    assert [(each.serial, each.faults) for each in (elsewhere, nowhere)] == [(scene.sound, ()), (None, ())]
    assert f"On the virtual phone {scene.sound} no node that could be read is wrong" in elsewhere.summary
    assert f"The failing run was on {scene.spoilt}" in elsewhere.summary
    assert nowhere.summary.endswith("No phone's tensors were read. No phone with SM8650 is free for this toolchain.")
