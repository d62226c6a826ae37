import os
import subprocess

import pytest

from tests.end_to_end.fixtures import HEXRIG, running_lab

pytestmark = pytest.mark.real


def output_digests(lab, result):
    run = lab.attempts(result)[-1].observation
    return [[tensor.data.digest for tensor in sample] for sample in run.outputs]


def test_job_through_worker_agent_and_adbd_gets_the_emulators_numbers(
    tmp_path, adb_lab, emulator_phone, full_sdk, android_build
):
    with running_lab(tmp_path / "lab") as lab:
        added = lab.hexrig("toolchain", "add", "--sdk-root", full_sdk, "--android-build", android_build)
        assert added.returncode == 0, added.stderr
        token = lab.hexrig("token", "create", "rack-1", "--scope", "agent").stdout.strip()
        command = [*HEXRIG, "agent", "--adb-host", adb_lab.host, "--adb-port", str(adb_lab.port)]
        cases = ("op/conv2d/3x3-padded", "report/conv-full-cat", "report/linear-split-weight")
        with subprocess.Popen(command, env=os.environ | {"HEXRIG_URL": lab.url, "HEXRIG_TOKEN": token}) as agent:
            try:
                on_phone = lab.run(*cases, run_on="device")
            finally:
                agent.terminate()
        on_emulator = lab.run(*cases)

        assert agent.returncode == 0
        assert [result.verdict for result in on_phone] == ["pass", "mismatch", "pass"]
        assert {(result.executor, result.serial) for result in on_phone} == {("virtual", emulator_phone.serial)}
        assert {result.executor for result in on_emulator} == {"emulator"}
        for phone, emulator in zip(on_phone, on_emulator, strict=True):
            assert output_digests(lab, phone) == output_digests(lab, emulator)
            assert phone.accuracy == emulator.accuracy
