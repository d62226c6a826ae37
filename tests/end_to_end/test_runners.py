"""Programs that are awkward for a runner, through a real adbd. The emulator's answer is the right one."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.running import HEXRIG
from hexrig.toolchain import OWN_RUNNER, Sdk
from tests.agreement.through_adb import Pair, Seen, awkward_cases
from tests.end_to_end.fixtures import TOKEN, case, running_lab
from tests.end_to_end.test_phone import output_digests, outputs_of
from tests.end_to_end.test_triage import unpacked_repro
from tests.releases.sources import ROOT, first_release
from tests.waiting import PATIENCE_S, wait_for

pytestmark = pytest.mark.real

VERDICTS = {
    "below-the-maximum": "fallback",
    "channels-last": "mismatch",
    "data-dependent-size": "pass",
    "empty-input": "pass",
    "forward-second": "pass",
    "no-input": "fallback",
    "op/cat/empty-part": "pass",
    "own-metric": "pass",
    "state": "pass",
}
BEYOND_EXECUTORCHS_RUNNER = {
    "empty-input": "empty tensor",
    "no-input": "without inputs",
    "op/cat/empty-part": "empty tensor",
}


class Rig:
    """A service of its own, with the cases and what the emulator made of them."""

    def __init__(self, lab, folder):
        self.lab = lab
        self.environment = {"HEXRIG_URL": lab.url, "HEXRIG_TOKEN": TOKEN}
        self._cases = awkward_cases(folder)
        self.on_emulator = self.run("emulator")

    def run(self, run_on):
        done = self.lab.hexrig("run", *self._cases, "--precision", "fp16", "--run-on", run_on, "--json", "-")
        assert done.stdout, done.stderr
        return {each["case"]: self.lab.client.result(each["id"]) for each in json.loads(done.stdout)["results"]}

    def facts(self, result):
        shapes = [[(tensor.dtype, tensor.shape) for tensor in sample] for sample in outputs_of(self.lab, result)]
        return result.verdict, result.signature, result.accuracy, shapes, output_digests(self.lab, result)

    def assert_as_on_emulator(self, results):
        assert {result.executor for result in results.values()} == {"virtual"}
        expected = {name: self.facts(self.on_emulator[name]) for name in results}
        assert {name: self.facts(result) for name, result in results.items()} == expected

    def assert_no_phone_was_suspect(self):
        [phone] = self.lab.client.devices()
        assert "suspect" not in {event.state for event in self.lab.client.device_history(phone.serial)}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield Rig(lab, tmp_path_factory.mktemp("program"))


@contextmanager
def running(**arguments):
    with subprocess.Popen(**arguments) as process:
        try:
            yield process
        finally:
            process.terminate()


def virtual_phone(rig):
    """Gives the arguments that start what `make virtual-phone` starts."""
    return {"args": [sys.executable, "-m", "tests.adb_lab"], "cwd": ROOT, "env": os.environ | rig.environment}


def test_emulator_gives_the_known_verdicts(rig):
    assert {name: result.verdict for name, result in rig.on_emulator.items()} == VERDICTS


def test_virtual_phone_with_hexrigs_runner_answers_as_the_emulator_does(rig):
    before = rig.lab.client.inventory()
    with running(**virtual_phone(rig)) as phone:
        wait_for(lambda: phone.poll() is not None or rig.lab.client.devices(), "the phone is listed")
        assert rig.lab.client.inventory().builds[0].runner == OWN_RUNNER
        results = rig.run("device")
        unplanned = {"precisions": None, "recipes": [{"precision": "8a8w", "shared_buffer": True}]}
        on_phone, emulated = (
            rig.lab.run("op/add/same-shape", run_on=at, **unplanned)[0] for at in ("device", "emulator")
        )
    assert (on_phone.verdict, rig.facts(on_phone)) == ("pass", rig.facts(emulated))
    assert (phone.returncode, rig.lab.client.inventory(), results.keys()) == (0, before, VERDICTS.keys())
    rig.assert_as_on_emulator(results)
    rig.assert_no_phone_was_suspect()
    # The comparison of `make phone-agreement` must see both a likeness and a difference.
    state, other = (Seen.of(rig.lab, results[name].id) for name in ("state", "empty-input"))
    emulated = Seen.of(rig.lab, rig.on_emulator["state"].id)
    assert [Pair(emulated, each).differences for each in (state, other)] == [[], ["the output bytes differ"]]


@pytest.fixture
def registered(rig, emulator_phone, adb_lab, full_sdk, executorch_build):
    """Gives the agent's arguments, once ExecuTorch's runner is registered."""
    before = rig.lab.client.inventory().builds[0]
    added = rig.lab.hexrig("toolchain", "add", "--sdk-root", full_sdk, "--android-build", executorch_build)
    assert added.returncode == 0, added.stderr
    yield ["agent", "--adb-host", adb_lab.host, "--adb-port", str(adb_lab.port)]
    rig.lab.client.add_build(before)
    rig.lab.client.add_sdk(Sdk(version="2.51.0"))


def test_executorchs_runner_answers_alike_or_ends_at_once_with_its_limit(rig, registered):
    with running(args=[*HEXRIG, *registered], env=os.environ | rig.environment):
        results = rig.run("device")
    for name, limit in BEYOND_EXECUTORCHS_RUNNER.items():
        result = results.pop(name)
        assert (result.verdict, limit in result.summary, result.diagnostics[0].kind) == (
            "infra_error",
            True,
            "runner_limit",
        )
        assert [attempt.step for attempt in rig.lab.attempts(result)] == ["compile", "execute"]
    rig.assert_as_on_emulator(results)
    rig.assert_no_phone_was_suspect()


def test_agent_of_the_first_release_still_works_with_executorchs_runner(rig, registered, tmp_path):
    own = case("own", "return x.relu() * 2")
    with running(**first_release(tmp_path).python("-m", "hexrig_cli", *registered, **rig.environment)):
        [on_phone] = rig.lab.run(own, run_on="device")
    assert (on_phone.verdict, on_phone.executor) == ("pass", "virtual")
    assert rig.facts(on_phone) == rig.facts(rig.lab.run(own)[0])


@pytest.mark.usefixtures("registered")
def test_virtual_phone_leaves_a_labs_own_android_files_alone(rig):
    real = rig.lab.client.upload(Path(__file__), "uploads")
    build = rig.lab.client.inventory().builds[0]
    rig.lab.client.add_build(build.model_copy(update={"android_files": dict.fromkeys(build.android_files, real)}))
    before = rig.lab.client.inventory()
    done = subprocess.run(**virtual_phone(rig), capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert (done.returncode, "for real phones" in done.stderr, rig.lab.client.inventory()) == (2, True, before)


@pytest.mark.parametrize("build", ["android_build", "executorch_build"])
def test_repros_script_gets_the_emulators_outputs_with_either_runner(
    rig, build, adb_lab, emulator_phone, full_sdk, tmp_path, request
):
    adb_lab.add_phone()
    adb_lab.write_command(tmp_path)
    environment = {
        "ANDROID_SERIAL": emulator_phone.serial,
        "BUILD": str(request.getfixturevalue(build)),
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "QNN_SDK_ROOT": str(full_sdk),
    }
    for name in ("forward-second", "below-the-maximum", "no-input"):
        folder = unpacked_repro(rig.lab, rig.on_emulator[name].id, tmp_path)
        done = subprocess.run(["sh", folder / "phone.sh"], env=environment, capture_output=True, text=True, check=False)
        if (build, name) == ("executorch_build", "no-input"):
            assert (done.returncode, "without inputs" in done.stderr) == (2, True)
            continue
        assert done.returncode == 0, done.stdout + done.stderr
        got, seen = (
            {p.name: p.read_bytes() for p in (folder / each).iterdir()} for each in ("phone-outputs", "observed")
        )
        assert got == seen
