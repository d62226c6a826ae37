import signal
from pathlib import Path

import pytest

from tests.chaos import host_faults
from tests.chaos.host_scene import on_small_disks
from tests.chaos.phone_campaign import SHORT, run_campaign

pytestmark = pytest.mark.real


def test_no_fault_loses_a_result_or_changes_a_verdict(tmp_path: Path) -> None:
    tally = run_campaign(SHORT, 1, tmp_path)
    assert tally.problems() == [], tally


def test_fault_of_a_workers_host_is_the_labs_and_the_cases_own_is_not(tmp_path: Path) -> None:
    with on_small_disks(tmp_path, tmp=128) as scene:
        scene.check_baseline(scene.gated(), host_faults.PLAIN_CASE)
        host_faults.kill(scene, "export", signal.SIGKILL, plain=False)
        host_faults.leave_little_room(scene, 220 * 1024)
        host_faults.write_past_the_limit(scene, files=48)
