from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from sqlalchemy import update

from hexrig_service.nightly import advancing
from hexrig_service.service import Service
from hexrig_service.store.schema.nightly_tables import schedules
from tests.evidence import SIGNAL
from tests.service.nightly.nights import JOB, put, see_through, set_clock, sweep, sweeps


def fire_at(bench, moment):
    """The days and times that the schedule's sweeps stand for, after this moment's have ended."""
    set_clock(bench, moment)
    advancing.fire_schedules(bench.service)
    for each in sweeps(bench):
        bench.post(f"/sweeps/{each['id']}/cancel")
    return [each["due_at"][5:16] for each in sweeps(bench)]


def kinds(sweep):
    return [item["kind"] for item in sweep["news"]]


def test_each_night_fires_once_whatever_happens_to_the_service_and_the_clock(bench):
    set_clock(bench, "2027-06-01T12:00Z")
    put(bench)
    assert fire_at(bench, "2027-06-02T02:29Z") == []
    assert fire_at(bench, "2027-06-02T02:31Z") == ["06-02T02:30"]
    bench.restart()
    for set_back in ("2027-06-02T02:32Z", "2027-06-02T01:00Z", "2027-06-02T02:31Z"):
        assert fire_at(bench, set_back) == ["06-02T02:30"]

    assert fire_at(bench, "2027-06-05T09:00Z")[1:] == ["06-05T02:30"], "three missed nights are one sweep"
    assert fire_at(bench, "2028-06-05T09:00Z")[2:] == ["06-05T02:30"]
    assert fire_at(bench, "2027-06-05T09:05Z")[3:] == []
    assert fire_at(bench, "2027-06-06T02:31Z")[3:] == ["06-06T02:30"], "a clock that was a year ahead costs no night"


def test_repeated_hour_fires_once_and_a_pause_is_not_made_up_for(bench):
    set_clock(bench, "2027-11-06T12:00Z")
    made = put(bench, cron="30 1 * * *", timezone="america/new_york")
    assert made["next_times"][:2] == ["2027-11-07T01:30:00-04:00", "2027-11-08T01:30:00-05:00"]
    for minutes in range(0, 200, 20):
        fired = fire_at(bench, (datetime.fromisoformat("2027-11-07T04:50Z") + timedelta(minutes=minutes)).isoformat())
    assert fired == ["11-07T05:30"]

    assert bench.post("/schedules/nightly/pause")["next_times"] == []
    assert fire_at(bench, "2027-11-09T12:00Z") == fired
    bench.post("/schedules/nightly/resume")
    assert fire_at(bench, "2027-11-09T12:01Z") == fired


def test_two_schedulers_make_one_sweep_with_one_job(bench):
    bench.submit()
    bench.work()
    set_clock(bench, "2027-06-01T12:00Z")
    put(bench)
    set_clock(bench, "2027-06-02T02:31Z")
    other = Service.open(bench.service.settings)
    other.database.clock_offset_s = bench.service.database.clock_offset_s

    def on_both(step):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(step, [bench.service, other] * 2))

    on_both(advancing.fire_schedules)
    on_both(advancing.advance_sweeps)
    other.close()
    (only,) = sweeps(bench)
    newest, _ = bench.get("/jobs")["items"]
    assert [job["id"] for job in only["jobs"]] == [newest["id"]]
    assert (newest["priority"], newest["labels"]) == (-50, {"schedule": "nightly", "sweep": "1"})


def test_times_that_pass_while_a_sweep_runs_become_one_sweep_after_it(bench):
    set_clock(bench, "2027-06-01T12:00Z")
    put(bench, cron="@hourly")
    for moment in ("13:01", "14:01", "15:01"):
        set_clock(bench, f"2027-06-01T{moment}Z")
        advancing.fire_schedules(bench.service)
    assert "still running" in bench.http.post("/schedules/nightly/run").json()["detail"]
    see_through(bench)
    assert fire_at(bench, "2027-06-01T15:02Z") == ["06-01T13:00", "06-01T15:00"]


def test_new_failure_is_run_again_before_it_is_news_and_can_start_a_triage(bench):
    put(bench, job={"fresh": True}, triage=True)
    assert sweep(bench)["headline"] == "no news"
    outputs = iter([-SIGNAL, SIGNAL])
    assert kinds(sweep(bench, lambda target: next(outputs))) == ["flaky"]

    broken = sweep(bench, lambda target: -SIGNAL)
    (item,) = broken["news"]
    (rerun,) = bench.results(*broken["confirmations"])
    assert (item["kind"], item["cells"][0]["result"], rerun["reused"]) == ("regressed", rerun["id"], False)
    assert bench.get(f"/results/{rerun['id']}/triage")["id"] == item["triage"]
    assert bench.get("/schedules/nightly")["last"] == broken


def test_cancelled_sweep_leaves_its_news_to_the_next(bench):
    put(bench, job={"fresh": True})
    sweep(bench)
    bench.post("/schedules/nightly/run")
    advancing.advance_sweeps(bench.service)
    bench.work(lambda target: -SIGNAL)
    advancing.advance_sweeps(bench.service)
    bench.post(f"/jobs/{sweeps(bench)[-1]['confirmations'][0]}/cancel")
    see_through(bench)
    assert (sweeps(bench)[-1]["state"], kinds(sweeps(bench)[-1])) == ("cancelled", [])
    assert kinds(sweep(bench, lambda target: -SIGNAL)) == ["regressed"]


def test_all_is_the_sdks_that_work_and_a_new_one_starts_a_sweep(bench):
    put(bench, job={"sdks": ["All"]}, on_new_toolchain=True)
    failures = {
        "2.47.0": bench.evidence.failed("lower"),
        "2.48.40": bench.evidence.failed("setup", "lab", "no network"),
    }
    first = sweep(bench, proof_failures=failures)
    assert (first["jobs"][0]["sdks"], kinds(first)) == (["2.50.40", "2.51.0"], ["problem"])
    assert "no network" in first["left_out"]["2.48.40"]
    advancing.fire_schedules(bench.service)
    assert len(sweeps(bench)) == 1, "its own proofs start no sweep"

    bench.post("/sdks", {"version": "2.52.0", "root": "/opt/qairt"})
    bench.post("/toolchains", {"sdks": ["2.52.0"]})
    bench.prove(bench.claim())
    advancing.fire_schedules(bench.service)
    see_through(bench, proof_failures=failures)
    second = sweeps(bench)[-1]
    assert (second["trigger"], second["jobs"][0]["sdks"][-1], second["news"]) == ("toolchain", "2.52.0", [])


def test_phones_and_the_emulator_are_two_jobs_and_phones_that_never_come_are_missing(bench):
    put(bench, job={"run_on": "device", "pool": "rack", "unserved_timeout_s": 1}, also_on_emulator=True)
    bench.submit()
    bench.post("/schedules/nightly/run")
    advancing.advance_sweeps(bench.service)
    bench.work()
    bench.pass_time(0)
    bench.pass_time(2)
    see_through(bench)
    (ended,) = sweeps(bench)
    verdicts = [(job["run_on"], job["verdicts"]) for job in ended["jobs"]]
    assert (verdicts, kinds(ended)) == (
        [("emulator", {"pass": 1}), ("device", {"infra_error": 1})],
        ["problem", "missing"],
    )


def test_schedule_that_cannot_run_says_so_each_time_and_stops_no_other(bench):
    set_clock(bench, "2027-06-01T12:00Z")
    put(bench, "a-damaged")
    put(bench, "b-refused", job={"sdks": ["2.49.40"]})
    put(bench)
    with bench.service.database.write() as tx:
        tx.run(update(schedules).where(schedules.c.name == "a-damaged").values(definition="{"))
    for day in (2, 3):
        set_clock(bench, f"2027-06-0{day}T02:31Z")
        advancing.fire_schedules(bench.service)
        see_through(bench, proof_failures={"2.49.40": bench.evidence.failed("lower")})
    refused = sweeps(bench, "b-refused")
    assert [(each["state"], kinds(each)) for each in refused] == [("failed", ["problem"])] * 2
    assert "does not work with QNN SDK 2.49.40" in refused[1]["reason"]
    assert [each["state"] for each in sweeps(bench)] == ["finished"] * 2


def test_waiting_sweep_says_why_and_a_lab_that_tests_nothing_says_so_to_its_webhook_every_night(bench):
    put(bench, job={"run_on": "device", "unserved_timeout_s": 1})
    bench.submit()
    bench.work()
    assert bench.http.put("/webhooks/ci", json={"url": "https://ci.example.com/hook"}).is_success
    for _ in range(2):
        started = bench.post("/schedules/nightly/run")
        advancing.advance_sweeps(bench.service)
        assert any("phone" in reason for reason in bench.get(f"/sweeps/{started['id']}")["waiting"])
        assert "phone" in bench.http.get(f"/ui/sweeps/{started['id']}").text.partition("notice warn")[2]
        bench.work()
        bench.pass_time(0)
        bench.pass_time(2)
        see_through(bench)
    assert [each["headline"] for each in sweeps(bench)] == [
        "1 problem, 1 missing",
        "1 problem, 1 still without an answer",
    ]
    assert len(bench.get("/deliveries")["items"]) == 2
    overview = bench.http.get("/").text
    assert ("Nothing was tested" in overview, "Nothing changed" in overview) == (True, False)


def test_bad_schedule_is_refused_now_and_leaves_nothing(bench):
    for fields, words in [
        ({"cron": "2:30"}, "cron: '2:30' must have five fields"),
        ({"job": JOB | {"cases": ["suite:smok"]}}, "job.cases[0]"),
        ({"job": JOB | {"sdks": ["2.99"]}}, "job.sdks: unknown SDK"),
        ({"job": JOB | {"builds": ["mine"]}}, "job.builds: unknown build"),
        ({"job": JOB | {"baseline": "sdk:2.47.0"}}, "no baseline"),
        ({"also_on_emulator": True}, "for a job on phones"),
    ]:
        response = bench.http.put("/schedules/nightly", json={"cron": "@daily", "job": JOB} | fields)
        assert (response.status_code, words in response.json()["detail"]) == (422, True), response.text
    assert bench.http.get("/schedules/nightly").status_code == 404
    put(bench)
    assert bench.get("/jobs")["items"] == bench.get("/toolchains")["items"] == []
