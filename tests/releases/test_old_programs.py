"""Release 0.1.0's own command, client and worker, against today's service with new fields added to its definitions."""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest

from hexrig.client import Client
from hexrig.findings import TriageRequest
from tests.end_to_end.fixtures import case, hexrig
from tests.releases.sources import first_release, next_release
from tests.service.fixtures import bearer
from tests.waiting import wait_for

pytestmark = pytest.mark.real

TOKEN = "a-secret-for-old-programs"
WHERE = "report/where-two-scalars"
ONE_CELL = {"cases": ["op/mul/scalar"], "precisions": ["8a8w"], "sdks": ["2.51.0"]}

CLIENT_PROGRAM = f"""
import os
import hexrig
from hexrig.client import Client
from hexrig.job import JobRequest
from hexrig.schedule import ScheduleRequest

with Client(os.environ["HEXRIG_URL"], os.environ["HEXRIG_TOKEN"]) as client:
    request = JobRequest(**{ONE_CELL}, recipes=[dict(precision="8a8w", dlbc=True)])
    job = client.wait(client.submit(request).id)
    results = client.results(job.id)
    schedule = client.put_schedule("by-client", ScheduleRequest(cron="0 0 29 2 *", job=request))
    assert schedule.definition.job.recipes == request.recipes
    assert client.schedules() and client.cases() and client.inventory().builds and client.toolchains()
    assert list(client.jobs()) and client.attempts(results[0].id) and client.history(results[0].case)
    print(hexrig.__version__, client.gate(job.id).exit_status, *(result.verdict for result in results))
"""


@contextmanager
def running(source, part, *options, **environment):
    with subprocess.Popen(
        **source.python("-m", "hexrig_cli", part, *options, **environment), stdout=subprocess.PIPE
    ) as it:
        try:
            yield it
        finally:
            it.terminate()


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The next release's service and scheduler, with a worker of 0.1.0."""
    old, new = first_release(tmp_path_factory.mktemp("old")), next_release(tmp_path_factory.mktemp("next"))
    settings = {"HEXRIG_HOME": str(tmp_path_factory.mktemp("home")), "HEXRIG_TOKEN": TOKEN}
    with ExitStack() as parts:
        api = parts.enter_context(running(new, "serve", "--port", "0", **settings))
        parts.enter_context(running(new, "scheduler", **settings))
        settings["HEXRIG_URL"] = url = f"http://{api.stdout.readline().split()[-1]}"
        parts.enter_context(running(old, "worker", **settings))

        def typed(*arguments, status=0):
            done = old.run("-m", "hexrig_cli", *arguments, **settings)
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout

        http = parts.enter_context(httpx.Client(base_url=url, headers=bearer(TOKEN), trust_env=False))
        client = parts.enter_context(Client(url, TOKEN))
        yield SimpleNamespace(old=old, new=new, settings=settings, typed=typed, http=http, client=client)


def test_old_client_submits_and_reads(mixed):
    done = mixed.old.run("-c", CLIENT_PROGRAM, **mixed.settings)
    assert done.stdout == "0.1.0 0 pass pass\n", done.stderr
    assert mixed.http.get("/jobs").json()["items"][0]["colour"] == "grey"
    assert "hexrig 0.1.0" in mixed.http.get("/ui/devices").text


def test_old_command_runs_compares_and_triages(mixed, tmp_path):
    (own := tmp_path / "own.py").write_text(case("own", "return x.relu()")["source"])
    sdks = ("--sdk", "2.47.0", "--sdk", "2.51.0")
    mixed.typed("run", own, WHERE, *sdks, "--precision", "fp16", "--json", tmp_path / "job.json", status=1)
    results = json.loads((tmp_path / "job.json").read_text())["results"]
    assert [result["verdict"] for result in results] == ["pass", "pass", "mismatch", "pass"]
    assert "Fixed" in mixed.typed("compare", "sdk:2.47.0", "sdk:2.51.0")
    assert "2.51.0" in mixed.typed("history", WHERE)
    mixed.typed("triage", results[2]["id"], "--json", tmp_path / "triage.json", "--case", tmp_path / "reduced.py")
    assert json.loads((tmp_path / "triage.json").read_text())["reduced"]
    mixed.typed("repro", results[2]["id"], "--output", tmp_path / "repro")
    assert (tmp_path / "repro" / "repro.py").exists()
    locating = mixed.client.start_triage(results[2]["id"], TriageRequest(again=True, only_locate=True)).id
    wait_for(lambda: mixed.client.triage(locating).state.has_ended, "the triage that only locates")
    found = mixed.client.triage(locating)
    assert (found.location.first_bad, found.reduced, found.reason) == ("where", None, None)
    for listing in ("jobs", "toolchain", "devices", "known-issues", "token", "webhook"):
        mixed.typed(listing, "list")


def test_old_command_keeps_its_schedules(mixed):
    mixed.typed("schedule", "add", "nightly", "op/mul/scalar", "--cron", "0 0 29 2 *", "--option", "dlbc=true")
    mixed.typed("schedule", "edit", "nightly", "--sdk", "2.51.0")
    assert "nightly" in mixed.typed("schedule", "list")
    assert "no news" in mixed.typed("schedule", "run", "nightly")


def test_new_option_waits_for_a_worker_that_knows_it(mixed):
    recipes = [{"precision": "fp16", "polish": True}]
    job = mixed.http.post("/jobs", json=ONE_CELL | {"recipes": recipes, "colour": "red"}).json()["id"]
    wait_for(lambda: mixed.client.results(job), "the cell without the option")
    (reason,) = mixed.client.job(job).waiting
    assert "runs hexrig 0.1.0, which does not know" in reason
    assert "Recipe.polish" in reason
    with running(mixed.new, "worker", "--slots", "1", **mixed.settings):
        mixed.client.wait(job)
    results = mixed.client.results(job)
    assert {each.recipe: each.verdict for each in results} == {"8a8w": "pass", "fp16[polish=true]": "pass"}
    assert all(attempt.fault is None for each in results for attempt in mixed.client.attempts(each.id))
    assert "fp16[polish=true]" in mixed.typed("jobs", "wait", job)


def test_todays_command_lists_a_schedule_with_a_new_field_and_will_not_lose_it(mixed):
    schedule = {"cron": "0 0 29 2 *", "job": ONE_CELL | {"colour": "red"}}
    assert mixed.http.put("/schedules/newer", json=schedule).json()["definition"]["job"]["colour"] == "red"
    listed, edited = hexrig("schedule", "list", **mixed.settings), hexrig("schedule", "edit", "newer", **mixed.settings)
    mixed.client.remove_schedule("newer")
    assert (listed.returncode, "newer" in listed.stdout) == (0, True)
    assert (edited.returncode, "sets colour, which an edit would lose" in edited.stderr) == (2, True)
