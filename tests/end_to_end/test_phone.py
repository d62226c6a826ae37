import json
import os
import subprocess

import pytest

from benchmarks.running import HEXRIG
from tests.end_to_end.fixtures import running_lab
from tests.end_to_end.test_no_silent_help import LAYOUTS

pytestmark = pytest.mark.real


def outputs_of(lab, result):
    return [attempt for attempt in lab.attempts(result) if attempt.step == "execute"][-1].observation.outputs


def output_digests(lab, result):
    return [[tensor.data.digest for tensor in sample] for sample in outputs_of(lab, result)]


def use_the_lab(lab, adb_lab, serial, results):
    """What a lab's keeper types. It shares the test's service, whose start takes longer than all of this."""

    def printed(*arguments):
        done = lab.hexrig(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "(hexrig_runner); SDKs 2.51.0" in printed("doctor", "--adb-port", adb_lab.port)
    printed("devices", "set", serial, "--tag", "cooled", "--pool", "perf")
    assert "is drained" in printed("devices", "drain", serial)
    printed("devices", "release", serial)
    assert "is ready" in printed("devices", "qualify", serial)
    printed("devices", "reserve", serial, "--for", "2h")
    assert {"reserved", "v75", "80%,", "perf", "cooled"} <= set(printed("devices").split())
    assert "reserved by admin for 120 min" in printed("devices", "history", serial)

    phones = ("--run-on", "device", "--pool", "perf", "--tag", "cooled", "--latency", "--json", results)
    printed("run", "op/add/same-shape", "--precision", "8a8w", "--sdk", "2.47.0", "--runtime-sdk", "2.51.0", *phones)
    [result] = json.loads(results.read_text())["results"]
    facts = [result[name] for name in ("verdict", "sdk", "runtime_sdk", "executor", "latency")]
    assert facts == ["pass", "2.47.0", "2.51.0", "virtual", None]


def test_job_through_worker_agent_and_adbd_gets_the_emulators_numbers(
    tmp_path, adb_lab, emulator_phone, full_sdk, android_build
):
    with running_lab(tmp_path / "lab") as lab:
        lacks = lab.hexrig("doctor", "--adb-port", adb_lab.port)
        assert (lacks.returncode, lacks.stdout.count("fix   host: toolchain")) == (3, 2), lacks.stdout
        assert ("toolchain build-runner" in lacks.stdout, "--android-libraries" in lacks.stdout) == (True, True)
        added = lab.hexrig("toolchain", "add", "--sdk-root", full_sdk, "--android-build", android_build)
        assert added.returncode == 0, added.stderr
        token = lab.hexrig("token", "create", "rack-1", "--scope", "agent").stdout.strip()
        command = [*HEXRIG, "agent", "--adb-host", adb_lab.host, "--adb-port", str(adb_lab.port)]
        cases = ("op/conv2d/3x3-padded", "report/conv-full-cat", "report/linear-split-weight", *LAYOUTS[::2])
        with subprocess.Popen(command, env=os.environ | {"HEXRIG_URL": lab.url, "HEXRIG_TOKEN": token}) as agent:
            try:
                on_phone = lab.run(*cases, run_on="device")
                use_the_lab(lab, adb_lab, emulator_phone.serial, tmp_path / "results.json")
            finally:
                agent.terminate()
        on_emulator = lab.run(*cases)

        assert agent.returncode == 0
        assert [result.verdict for result in on_phone] == ["pass", "mismatch", "pass", "mismatch", "mismatch", "pass"]
        assert {(result.executor, result.serial) for result in on_phone} == {("virtual", emulator_phone.serial)}
        assert {result.executor for result in on_emulator} == {"emulator"}
        for phone, emulator in zip(on_phone, on_emulator, strict=True):
            assert output_digests(lab, phone) == output_digests(lab, emulator)
            assert phone.accuracy == emulator.accuracy
        report = lab.hexrig("devices", "agreement", "--all").stdout
        assert report.startswith("There is no evidence")
        assert "On virtual phones with SM8650, the emulator agreed on 6 of 6 cells" in report
