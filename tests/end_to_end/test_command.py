"""The hexrig command, against a running service and by itself."""

import json
import os
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from benchmarks.running import HEXRIG
from hexrig_catalogue.catalogue import find_cases
from tests.end_to_end.fixtures import case, hexrig, running_lab
from tests.end_to_end.test_crashes import stuck_case, stuck_process
from tests.waiting import PATIENCE_S, wait_for

pytestmark = pytest.mark.real

EXAMPLES = Path(__file__).parents[2] / "examples"
ONE_CELL = ("--sdk", "2.51.0", "--soc", "SM8650", "--precision", "fp16")


def saved(folder, definition):
    path = folder / f"{definition['id']}.py"
    path.write_text(definition["source"])
    return path


def processes_of(home):
    def is_of_home(process):
        try:
            return process.environ().get("HEXRIG_HOME") == str(home) and process.pid != os.getpid()
        except psutil.Error:
            return False

    return [process.cmdline() for process in psutil.process_iter() if is_of_home(process)]


def test_real_change_between_sdks_is_fixed_one_way_and_regressed_the_other(lab, tmp_path):
    (where,) = find_cases("report/where-two-scalars")
    file = saved(tmp_path, {"id": "where_two_scalars", "source": where.definition.source})
    outputs = ("--json", tmp_path / "out.json", "--junit", tmp_path / "out.xml")
    run = lab.hexrig("run", file, "--sdk", "2.47.0", "--sdk", "2.48.40", "--precision", "8a8w", *outputs)
    written = json.loads((tmp_path / "out.json").read_text())
    assert run.returncode == 1
    assert [(r["case"], r["sdk"], r["verdict"]) for r in written["results"]] == [
        ("where_two_scalars", "2.47.0", "mismatch"),
        ("where_two_scalars", "2.48.40", "pass"),
    ]
    assert written["results"][0]["summary"] in run.stdout
    assert ElementTree.parse(tmp_path / "out.xml").getroot().attrib["failures"] == "1"

    old, new = (f"job:{written['job']['id']},sdk:{sdk}" for sdk in ("2.47.0", "2.48.40"))
    forward, backward = lab.hexrig("compare", old, new), lab.hexrig("compare", new, old)
    assert (forward.returncode, forward.stdout.split()[-2:]) == (0, ["1", "fixed"])
    assert (backward.returncode, backward.stdout.split()[-2:]) == (1, ["1", "regressed"])

    on_old = ("run", file, "--sdk", "2.47.0", "--precision", "8a8w", "--baseline")
    assert [lab.hexrig(*on_old, baseline).returncode for baseline in (old, new)] == [0, 1]


def test_pretrained_resnet18_passes(lab, tmp_path):
    run = lab.hexrig("run", EXAMPLES / "resnet18.py", "--sdk", "2.51.0", "--json", tmp_path / "out.json")
    assert run.returncode == 0, run.stdout
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [(r["precision"], r["verdict"], r["delegation"]["partitions"]) for r in results] == [
        ("fp16", "pass", 1),
        ("8a8w", "pass", 1),
    ]


def test_pair_that_cannot_work_is_refused_and_leaves_no_failed_cells(lab):
    for _ in ("by its proof", "at once"):
        run = lab.hexrig("run", "op/mul/scalar", "--sdk", "2.49.40")
        assert run.returncode == 2
        assert "unknown custom config socModel 0" in run.stderr
        assert "ExecuTorch 1.4.1" in run.stderr
    assert "no result matches" in lab.hexrig("compare", "build:1.6.0,sdk:2.49.40", "sdk:2.51.0").stderr
    assert "refused" in lab.hexrig("toolchain", "list").stdout


def test_invalid_case_exits_2_with_its_traceback(lab, tmp_path):
    run = lab.hexrig("run", saved(tmp_path, case("broken", "return x", before="1 / 0")), *ONE_CELL)
    assert run.returncode == 2
    assert 'File "broken.py", line 2' in run.stdout


def test_run_attaches_to_the_homes_service_and_a_second_up_is_refused(lab):
    run = hexrig("run", "op/mul/same-shape", *ONE_CELL, HEXRIG_HOME=str(lab.home))
    assert (run.returncode, f"{lab.url}/ui/jobs/" in run.stderr) == (0, True)
    second = hexrig("up", "--port", "0", HEXRIG_HOME=str(lab.home))
    assert (second.returncode, lab.url in second.stderr) == (2, True)


def test_two_runs_share_a_service_that_outlives_the_first_and_leaves_no_process(tmp_path):
    command = [*HEXRIG, "run", str(saved(tmp_path, stuck_case(tmp_path))), *ONE_CELL]
    with subprocess.Popen(command) as starter:
        cell = stuck_process(tmp_path)
        warm = cell.parent().parent()
        with subprocess.Popen(command) as second:
            if len(os.sched_getaffinity(0)) > 1:
                stuck_process(tmp_path, besides=cell)
            starter.send_signal(signal.SIGINT)
            assert starter.wait(PATIENCE_S) == 130
            (tmp_path / "go").touch()
            assert second.wait(PATIENCE_S) == 0
    assert not warm.is_running()
    wait_for(lambda: not processes_of(tmp_path / "home"), "the service's end")


def test_job_survives_a_killed_worker_and_ctrl_c_which_leaves_no_process(tmp_path):
    with running_lab(tmp_path / "lab", HEXRIG_LEASE_PERIOD_S="4") as lab:
        job = lab.submit(stuck_case(tmp_path), precisions=["fp16"])
        cell = stuck_process(tmp_path)
        (worker,) = psutil.Process(lab.process.pid).children()
        worker.kill()
        stuck_process(tmp_path, besides=cell)
        family = psutil.Process(lab.process.pid).children(recursive=True)
        lab.process.send_signal(signal.SIGINT)
        assert lab.process.wait(PATIENCE_S) == 0
    # The worker, its warm process, the batch and the case.
    assert len(family) >= 4
    assert [each for each in family if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []

    (tmp_path / "go").touch()
    with running_lab(tmp_path / "lab") as lab:
        (result,) = lab.results(job)
        assert result.verdict == "pass"
        # The stop gave its lease back, which cost no attempt.
        assert [attempt.outcome for attempt in lab.attempts(result)] == ["lost", "observed", "observed"]
