"""Records the present release's stored home from real runs: `python -m tests.releases.record_home`.

It runs `hexrig up` with real SDKs, and an agent on the adb lab's phone, backs the home up as
`stored_homes/VERSION-real`, and stores what the release answers from that backup. The phone's Android files are the
lab's stand-ins, so no file of an SDK gets into the home. Use an interpreter outside your home folder, such as the
system's, since tracebacks name its files.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from typing import get_args
from urllib.parse import urlencode

from benchmarks.running import HEXRIG
from hexrig import __version__
from hexrig.access import TokenRequest
from hexrig.known_issue import KnownIssue
from hexrig.reports.formats import ComparisonFormat, JobFormat
from hexrig.runtime.settings import Settings
from hexrig.schedule import ScheduleRequest
from hexrig.webhook import WebhookRequest
from hexrig_service.ops.backups import back_up
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.adb_lab.android import CAUGHT, TRAP, make_android_build, make_full_sdk
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.phone import STORAGE
from tests.end_to_end.fixtures import case, running_lab
from tests.releases.stored_answers import HOMES, answer_in, set_clock_a_day_after, write_answers
from tests.servers.programs import CACHE
from tests.service.fixtures import Bench, bearer
from tests.service.nightly.listener import listening
from tests.waiting import wait_for

OLD_SDK, NEW_SDK = "2.47.0", "2.51.0"
SCRATCH_VARIABLE = "RECORD_HOME_SCRATCH"

# A mismatch on the old SDK alone.
WHERE = "report/where-two-scalars"
# It passes on both SDKs, and loses 6 dB on the new one.
DRIFTING = "report/linear-split-weight"
# A mismatch on every SDK, which a triage can reduce.
WRONG = "report/conv-full-cat"
HEALTHY = "op/mul/scalar"
INVALID = case("own/shapes", "return x @ x")

LISTS = ("/jobs", "/known-issues", "/toolchains", "/inventory", "/schedules", "/sweeps", "/triages", "/devices")
LISTS += ("/webhooks", "/deliveries", "/ui/matrix.csv", "/ui/matrix.md")
OVERVIEW_PAGES = ("/", "/ui/matrix", "/ui/failures?show=all", "/ui/known-issues", "/ui/jobs", "/ui/jobs/new")
OVERVIEW_PAGES += ("/ui/devices", "/ui/toolchains", "/ui/schedules", "/ui/schedules/new")
COMPARISONS = (
    {"base": f"sdk:{OLD_SDK}", "candidate": f"sdk:{NEW_SDK}"},
    {"base": f"sdk:{OLD_SDK}", "candidate": f"sdk:{NEW_SDK}", "fail_on_drift": "true"},
    {"base": f"sdk:{NEW_SDK}", "candidate": f"sdk:{OLD_SDK}"},
    {"base": "executor:emulator", "candidate": "executor:virtual"},
)


def typed(lab, *arguments):
    """Runs a hexrig command that must succeed, and gives what it printed."""
    done = lab.hexrig(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def conv_leaky_relu(name, **options):
    init = f"self.conv = torch.nn.Conv2d(4, 4, 3, **{options})"
    return case(name, "return torch.nn.functional.leaky_relu(self.conv(x))", "(torch.randn(1, 4, 6, 6),)", init)


def run_each_verdict(lab):
    """Runs a cell for each verdict that needs no phone, and one with a recipe's option."""
    failing = ("report/mean-rank0", "report/softmax-neg-inf-mask", "report/conv-transpose2d-dilation", WRONG)
    lab.run(HEALTHY, *failing, INVALID, name="verdicts", labels={"branch": "main"})
    lab.run(HEALTHY, name="no fp16", precisions=["fp16"], socs=["SM7675"])
    fusions = conv_leaky_relu("own/fused"), conv_leaky_relu("own/dilated", dilation=2)
    lab.run(*fusions, name="fusions", run_on="none")
    recipes = [{"precision": "8a8w", "symmetric_activations": True}]
    lab.run(HEALTHY, name="an option", precisions=None, recipes=recipes, priority=10)


def run_against_baselines(lab):
    """Runs a job whose baseline is filled and whose failure is confirmed, and one that reuses its cell."""
    lab.run(WHERE, name="downgrade", sdks=[OLD_SDK], baseline=f"sdk:{NEW_SDK}", fill_baseline=True)
    own_issues = [{"reason": "A constant is joined wrongly", "case": WRONG, "signature": "mismatch:*"}]
    gated = {"baseline": "label:branch=main", "known_issues": own_issues, "concurrency_group": "pr-1"}
    lab.run(HEALTHY, WRONG, name="pull request", **gated)


def triage_wrong_numbers(lab):
    """Triages a mismatch to its end, with every experiment."""
    (result,) = lab.run(WRONG, name="to triage")
    triage = lab.client.start_triage(result.id)
    wait_for(lambda: lab.client.triage(triage.id).state.has_ended, "the triage")


def sweep_two_sdks(lab):
    """Sweeps the old SDK and then both, so that a known issue passes, a cell drifts, and a webhook tells of it."""

    def plan(*sdks):
        job = {"cases": [WHERE, DRIFTING], "precisions": ["8a8w"], "sdks": sdks}
        lab.client.put_schedule("nightly", ScheduleRequest.model_validate({"cron": "0 0 29 2 *", "job": job}))

    def sweep():
        started = lab.client.run_schedule("nightly")
        wait_for(lambda: lab.client.sweep(started.id).state.has_ended, "the sweep")

    issue = {"reason": "Two scalars", "case": WHERE, "signature": "mismatch:*", "link": "https://bugs.example/1"}
    lab.client.add_known_issue(KnownIssue.model_validate(issue))
    plan(OLD_SDK)
    with listening() as listener:
        lab.client.put_webhook("ci", WebhookRequest(url=listener.url, secret="a-secret-for-tests"))
        sweep()
        plan(OLD_SDK, NEW_SDK)
        sweep()
        wait_for(lambda: {each.state for each in lab.client.deliveries()} == {"delivered"}, "the delivery")
    # Otherwise a service on this home would one day sweep, and post to whatever has the listener's port then.
    lab.client.pause_schedule("nightly")


@contextmanager
def running_agent(lab, adb_lab, token):
    command = [*HEXRIG, "agent", "--name", "rack-1", "--adb-host", adb_lab.host, "--adb-port", str(adb_lab.port)]
    environment = os.environ | {"HEXRIG_URL": lab.url, "HEXRIG_TOKEN": token}
    with subprocess.Popen(command, env=environment) as agent:
        try:
            yield agent
        finally:
            agent.terminate()


@contextmanager
def job_caught_on(phone, lab, *cases, **fields):
    """Submits a job, and gives its id while the phone's runner is held in the middle of its cell."""

    def marks():
        return set(phone.path(STORAGE).glob(f"hexrig/cells/*/{CAUGHT}"))

    earlier = marks()
    phone.path(TRAP).touch()
    try:
        job = lab.submit(*cases, run_on="device", **fields)
        wait_for(lambda: marks() - earlier, "the runner")
        yield job
    finally:
        phone.path(TRAP).unlink()


def run_on_phone(lab, scratch):
    """Runs jobs on the lab's phone: one whole, one whose agent dies, one cancelled, and one that no phone fits."""
    sdk = fetch_sdk(NEW_SDK, CACHE)
    full_sdk, android_build = make_full_sdk(scratch / "qairt", sdk, NEW_SDK), make_android_build(scratch / "android")
    typed(lab, "toolchain", "add", "--sdk-root", full_sdk, "--android-build", android_build)
    token = lab.client.create_token(TokenRequest(name="rack-1", scopes=["agent"])).secret
    with AdbLab(CACHE) as adb_lab:
        phone = adb_lab.add_phone("SM8650", visible=[sdk])
        with running_agent(lab, adb_lab, token) as agent:
            lab.run(HEALTHY, WRONG, name="on a phone", run_on="device")
            for action, *options in (["set", "--tag", "cooled"], ["drain"], ["release"], ["qualify"]):
                typed(lab, "devices", action, phone.serial, *options)
            with job_caught_on(phone, lab, WHERE, name="its agent dies", tags=["cooled"]) as orphaned:
                agent.kill()
                agent.wait()
        with running_agent(lab, adb_lab, token):
            lab.results(orphaned)
            with job_caught_on(phone, lab, INVALID, HEALTHY, name="cancelled") as cancelled:
                wait_for(lambda: lab.client.results(cancelled), "the invalid case's result")
                lab.client.cancel(cancelled)
            lab.run(HEALTHY, name="no such phone", run_on="device", socs=["SM8550"], unserved_timeout_s=0)


def result_paths(bench, result):
    """Gives the paths of a result's answers, and those of its pages."""
    path, page = f"/results/{result['id']}", f"/ui/results/{result['id']}"
    answers = [path, f"{path}/attempts", f"{path}/history", f"{path}/repro.zip", f"{page}/case.json"]
    answers.append(f"/history?{urlencode({'case': result['case']})}")
    attempts = bench.get(f"{path}/attempts")["items"]
    pages = [page, *(f"{page}/logs/{number}" for number, each in enumerate(attempts, 1) if each["observation"])]
    pages += re.findall(rf'"({page}/graphs/\w+)', bench.http.get(page).text)
    return answers, pages


def all_paths(bench):
    """Gives the paths of all that the home can be asked: the answers to store, and the pages to open."""
    answers, pages = list(LISTS), list(OVERVIEW_PAGES)
    for query in map(urlencode, COMPARISONS):
        answers += [f"/compare{part}?{query}" for part in ("", "/summary", "/gate")]
        answers += [f"/compare/report?{query}&format={form}" for form in get_args(ComparisonFormat)]
        pages.append(f"/ui/compare?{query}")
    # The list of jobs leaves follow-ups out.
    ids = {job["id"] for job in bench.get("/jobs")["items"]}
    ids |= {follow_up["id"] for job in ids for follow_up in bench.job(job)["follow_ups"]}
    for triage in bench.get("/triages")["items"]:
        ids |= {each["job"] for each in triage["experiments"] if each["job"]}
        ids.add(bench.get(f"/results/{triage['reduced']['result']}")["job"])
        answers += [f"/triages/{triage['id']}{part}" for part in ("", "/sqnr.svg", "/case.py")]
        answers.append(f"/results/{triage['result']}/triage")
    for sweep in bench.get("/sweeps")["items"]:
        ids |= {*(job["id"] for job in sweep["jobs"]), *sweep["confirmations"]}
        answers += [f"/sweeps/{sweep['id']}", f"/schedules/{sweep['schedule']}"]
        pages.append(f"/ui/sweeps/{sweep['id']}")
    for job in sorted(ids):
        parts = ["", "/results", "/gate", *(f"/report?format={form}" for form in get_args(JobFormat))]
        answers += [f"/jobs/{job}{part}" for part in parts + ["/changes"] * bool(bench.job(job)["baseline"])]
        pages.append(f"/ui/jobs/{job}")
        for result in bench.results(job):
            its_answers, its_pages = result_paths(bench, result)
            answers += its_answers
            pages += its_pages
    for device in bench.get("/devices")["items"]:
        answers += [f"/devices/{device['serial']}{part}" for part in ("", "/history")]
        pages.append(f"/ui/devices/history?{urlencode({'serial': device['serial']})}")
    pages += re.findall(r'"(/ui/failures/group\?signature=[^"&]+)', bench.http.get("/ui/failures?show=all").text)
    return list(dict.fromkeys(answers)), list(dict.fromkeys(pages))


def those_found(bench, paths):
    """Leaves out, and prints, the paths that answer 404: a later release is free to answer them."""
    missing = [path for path in paths if bench.http.get(path).status_code == 404]
    for path in missing:
        print(f"Not found, and left out: {path}")
    return [path for path in paths if path not in missing]


def record_answers(backup, token, scratch):
    """Stores the answers in the backup. They come from a copy, since a service writes to the home that it opens."""
    with closing(Bench(shutil.copytree(backup, scratch / "copy"))) as bench:
        set_clock_a_day_after(bench, bench.get("/jobs")["items"])
        paths, pages = (those_found(bench, each) for each in all_paths(bench))
        answers = {path: answer_in(bench.http.get(path, headers=bearer(token))) for path in paths}
    write_answers(backup, {"token": token, "pages": pages, "answers": answers})


def record(folder, scratch):
    """Fills a new home in `scratch`, and puts its backup and its answers in `folder`."""
    home, backup = scratch / "home", scratch / "backup"
    with running_lab(home) as lab:
        for fill in (run_each_verdict, run_against_baselines, triage_wrong_numbers, sweep_two_sdks):
            print(fill.__doc__, flush=True)
            fill(lab)
        print(run_on_phone.__doc__, flush=True)
        run_on_phone(lab, scratch)
        token = lab.client.create_token(TokenRequest(name="reader", scopes=["read"])).secret
    back_up(Settings(home=home), backup)
    record_answers(backup, token, scratch)
    shutil.copytree(backup, folder)


def start_again_under_neutral_paths():
    """Runs this module through links to its environment and cache, whose paths get into tracebacks and the runner."""
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        CACHE.mkdir(parents=True, exist_ok=True)
        for name, target in (("venv", sys.prefix), ("cache", CACHE)):
            Path(scratch, name).symlink_to(target)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HEXRIG_")}
        environment |= {SCRATCH_VARIABLE: scratch, "HEXRIG_CACHE": f"{scratch}/cache", "HEXRIG_HOME": f"{scratch}/own"}
        return subprocess.call([f"{scratch}/venv/bin/python", "-m", __spec__.name], env=environment)


def main():
    if (folder := HOMES / f"{__version__}-real").exists():
        sys.exit(f"{folder} is there already, and a stored home is never replaced")
    if SCRATCH_VARIABLE not in os.environ:
        sys.exit(start_again_under_neutral_paths())
    record(folder, Path(os.environ[SCRATCH_VARIABLE]))
    print(f"Recorded {folder}")


if __name__ == "__main__":
    main()
