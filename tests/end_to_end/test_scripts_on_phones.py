"""Scripts of calls through a real adbd, with hexrig's runner. The emulator's answer is the right one."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from hexrig.observation import ExecuteObservation
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.phone import VirtualPhone
from tests.agreement.through_adb import Pair, compare, virtual_phone
from tests.end_to_end.fixtures import Lab, running_lab
from tests.end_to_end.test_triage import unpacked_repro

pytestmark = pytest.mark.real

TWO_METHODS = Path(__file__).with_name("fault_cases") / "two-methods.py"


@pytest.fixture(scope="module")
def lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    """A service of its own, since the virtual phone changes its toolchains."""
    with running_lab(tmp_path_factory.mktemp("lab")) as lab, virtual_phone(lab):
        yield lab


@pytest.fixture(scope="module")
def two_methods(lab: Lab) -> Pair:
    [pair] = compare(lab, [TWO_METHODS], "fp16")
    return pair


def test_language_model_gives_the_emulators_outputs_tokens_and_perplexity(lab: Lab) -> None:
    [pair] = compare(lab, ["llm/smollm2-2-layers"], "16a8w")
    on_phone, on_emulator = pair.phone.result, pair.emulator.result
    assert (on_phone.verdict, on_phone.executor, pair.differences) == ("pass", "virtual", []), str(pair)
    assert on_phone.accuracy == on_emulator.accuracy
    assert on_phone.accuracy.metrics["perplexity"].program > 1

    [run] = (each.observation for each in lab.attempts(on_phone) if isinstance(each.observation, ExecuteObservation))
    assert [method.name for method in run.figures.methods] == ["prefill_forward", "kv_forward"]
    assert len(run.outputs) == len(run.figures.times_ms)
    assert min(run.figures.first_token_ms, run.figures.tokens_per_s, run.figures.peak_memory_bytes) > 0


def test_two_methods_give_the_emulators_outputs(two_methods: Pair) -> None:
    assert (two_methods.phone.result.verdict, two_methods.differences) == ("pass", []), str(two_methods)


def test_repros_script_follows_the_calls_on_a_phone(
    lab: Lab,
    two_methods: Pair,
    adb_lab: AdbLab,
    emulator_phone: VirtualPhone,
    full_sdk: Path,
    android_build: Path,
    tmp_path: Path,
) -> None:
    adb_lab.write_command(tmp_path)
    environment = {
        "ANDROID_SERIAL": emulator_phone.serial,
        "BUILD": str(android_build),
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "QNN_SDK_ROOT": str(full_sdk),
    }
    folder = unpacked_repro(lab, two_methods.emulator.result.id, tmp_path)
    done = subprocess.run(["sh", folder / "phone.sh"], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    got, seen = ({p.name: p.read_bytes() for p in (folder / each).iterdir()} for each in ("phone-outputs", "observed"))
    assert (got, len(got) > 1) == (seen, True)
