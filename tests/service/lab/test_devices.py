"""The inventory of phones, which jobs reach them, and in what order."""

import pytest

from hexrig.observation import TimedRun
from hexrig.result import Result
from hexrig_cli.output.result_tables import print_results
from tests.service.phone_rack import Rack


@pytest.mark.parametrize(
    ("model", "soc"), [("QCS6490", "QCM6490"), ("SM7325-AE", "QCM6490"), ("QCS8550", "SM8550"), ("QCM8550", "SM8550")]
)
def test_other_name_of_a_known_chip_means_that_soc(bench, model, soc):
    rack = Rack(bench, "A", "B")
    rack.phones = {"A": {"serial": "A", "soc_model": model}, "B": {"serial": "B", "soc_model": f"{model[:6]}00"}}
    rack.announce()
    assert (rack.device("A")["soc"], rack.device("B")["soc"]) == (soc, None)
    assert bench.http.patch("/devices/B", json={"soc": model.partition("-")[0].lower()}).json()["soc"] == soc


def test_unknown_soc_says_what_to_do_and_works_once_it_is_set(bench):
    rack = Rack(bench, "A")
    rack.phones["A"] = {"serial": "A", "soc_model": "QCS8650", "soc_id": "999"}
    job = rack.submit()
    assert rack.claim("A") is None
    assert rack.state("A") == "unavailable"
    assert "'QCS8650'" in rack.device("A")["reason"]
    assert "hexrig devices set A --soc" in bench.job(job)["waiting"][0]
    assert "nearest: SM8650" in bench.http.patch("/devices/A", json={"soc": "SM865"}).text

    assert bench.http.patch("/devices/A", json={"soc": "sm8650"}).json()["htp_arch"] == 75
    rack.run("A")
    assert rack.verdicts(job) == ["pass"]


def test_phone_in_trouble_keeps_its_soc_and_is_checked_when_it_is_back(bench):
    rack = Rack(bench, "A")
    rack.submit(2)
    rack.run("A")
    bench.claim("rack", {"serial": "A", "problem": "adb lists it as 'unauthorized': unlock the phone"})
    assert [rack.device("A")[name] for name in ("state", "soc")] == ["unavailable", "SM8650"]
    rack.check("A")


def test_silent_agents_phones_are_absent(bench):
    Rack(bench, "A")
    bench.pass_time(60)
    event = bench.get("/devices/A/history")["items"][0]
    assert (event["state"], event["reason"]) == ("absent", "the agent rack is silent")


@pytest.mark.parametrize(
    ("choice", "takers"),
    [
        ({}, "AB"),
        ({"serial": "C"}, "C"),
        ({"tags": ["cooled"]}, "B"),
        ({"tags": ["cooled", "rooted"]}, ""),
        ({"pool": "perf"}, "C"),
    ],
)
def test_job_reaches_only_the_phones_that_it_asks_for(bench, choice, takers):
    rack = Rack(bench, "A", "B", "C")
    bench.http.patch("/devices/B", json={"tags": ["cooled"]})
    bench.http.patch("/devices/C", json={"tags": ["cooled"], "pool": "perf"})
    job = rack.submit(**choice)
    assert "".join(serial for serial in "ABC" if rack.claim(serial)) == takers
    assert bool(bench.job(job)["waiting"]) == (not takers)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"serial": "R5CX"}, "unknown phone 'R5CX'; nearest: R5CT"),
        ({"serial": "R5CT", "socs": ["SM8550"]}, "has SM8650, so it cannot run SM8550"),
        ({"runtime_sdk": "9.9"}, "runtime_sdk"),
        ({"latency": {}, "run_on": "emulator"}, "latency is for phones"),
        ({"latency": {"samples": 0}}, "latency.samples"),
    ],
)
def test_impossible_request_is_refused_with_its_cause(bench, changes, words):
    Rack(bench, "R5CT")
    response = bench.http.post("/jobs", json={"cases": ["op/mul/scalar"], "run_on": "device"} | changes)
    assert response.is_client_error
    assert words in response.json()["detail"]


def test_hot_phone_is_waited_for_until_the_queue_timeout(bench):
    rack = Rack(bench, "A")
    rack.phones["A"] |= {"problem": "it is hot", "needs_rest": True}
    job = rack.submit(unserved_timeout_s=1, queue_timeout_s=3600, timeout_s=5)
    for _ in range(2):
        rack.pass_time(1000)
    assert (rack.state("A"), rack.claim("A"), bench.results(job)) == ("waiting", None, [])
    rack.pass_time(1601)
    [result] = bench.results(job)
    assert result["verdict"] == "infra_error"
    assert "queue timeout of 3600 s" in result["summary"]


def test_queue_timeout_leaves_a_running_cell_alone(bench):
    rack = Rack(bench, "A")
    job = rack.submit(queue_timeout_s=3600)
    rack.pass_time(3590)
    lease = rack.cells("A")
    rack.pass_time(11)
    rack.end(lease, rack.ran())
    assert rack.verdicts(job) == ["pass"]


def test_drained_phone_gets_nothing_until_an_admin_releases_it(bench):
    rack = Rack(bench, "A")
    rack.submit()
    assert bench.post("/devices/A/drain", {"reason": "new cable"})["reason"] == "drained by admin: new cable"
    assert rack.claim("A") is None
    assert bench.http.post("/devices/A/release", headers=rack.token("ana")).status_code == 403
    bench.post("/devices/A/release")
    assert rack.cells("A")


def test_reserved_phone_runs_only_its_holders_jobs_until_that_expires(bench):
    rack = Rack(bench, "A")
    ana, bo = rack.token("ana"), rack.token("bo")
    others = rack.submit(priority=5)
    assert bench.http.post("/devices/A/reserve", json={"duration_s": 3600}, headers=ana).json()["state"] == "reserved"
    assert "reserved for ana" in bench.http.post("/devices/A/reserve", json={"duration_s": 1}, headers=bo).text
    assert bench.http.post("/devices/A/release", headers=bo).status_code == 403
    holders = rack.submit_as(ana)
    rack.run("A")
    assert (rack.verdicts(holders), rack.claim("A")) == (["pass"], None)
    rack.pass_time(3601)
    rack.run("A")
    assert rack.verdicts(others) == ["pass"]


def test_reader_changes_no_phone(bench):
    reader = Rack(bench, "A").token("viewer", "read")
    assert bench.http.get("/devices", headers=reader).is_success
    assert bench.http.patch("/devices/A", json={}, headers=reader).status_code == 403
    for action in ("qualify", "drain", "reserve", "release"):
        assert bench.http.post(f"/devices/A/{action}", json={}, headers=reader).status_code == 403


def test_submitters_take_turns_however_many_jobs_each_has_and_priority_overtakes(bench):
    rack = Rack(bench, "A")
    nightly = [rack.submit() for _ in range(4)]
    ana = rack.token("ana")
    anas = [rack.submit_as(ana) for _ in range(2)]
    urgent = rack.submit(priority=10)
    job_of = {}
    order = [rack.run("A") for _ in range(7)]
    for job in (*nightly, *anas, urgent):
        job_of[bench.results(job)[0]["id"]] = job
    assert [job_of[cell] for cell in order] == [urgent, anas[0], nightly[0], anas[1], *nightly[1:]]


def test_program_of_one_sdk_runs_on_anothers_runtime_and_stays_out_of_comparisons(bench):
    rack = Rack(bench, "A")
    job = rack.submit(sdks=["2.47.0"], runtime_sdk="2.51")
    assert rack.check("A").batch.sdk.version == "2.51.0"
    lease = rack.cells("A")
    assert lease.batch.sdk.version == "2.51.0"
    rack.end(lease, rack.ran())
    assert [(result["sdk"], result["runtime_sdk"]) for result in bench.results(job)] == [("2.47.0", "2.51.0")]
    assert bench.http.get("/compare", params={"base": "sdk:2.47.0", "candidate": f"job:{job}"}).is_client_error


@pytest.mark.parametrize(("executor", "median_ms"), [("device", 2.5), ("virtual", None)])
def test_only_a_snapdragon_reports_latency(bench, capsys, executor, median_ms):
    rack = Rack(bench, "A")
    rack.phones["A"]["executor"] = executor
    job = rack.submit(latency={"warm_up": 1, "samples": 2})
    lease = rack.cells("A")
    log = bench.evidence.blob("".join(f"1 inference took {ms:f} ms, avg {ms:f} ms\n" for ms in (90, 2, 3)))
    rack.end(lease, rack.ran(executor="device", timed_run=TimedRun(request=lease.batch.latency, log=log)))
    [result] = bench.results(job)
    assert (result["executor"], (result["latency"] or {}).get("median_ms")) == (executor, median_ms)
    run = bench.get(f"/results/{result['id']}/attempts")["items"][-1]["observation"]
    assert bool(run["timed_run"]) == bool(median_ms)
    print_results([Result.model_validate(result)])
    assert ("2.500" in capsys.readouterr().out) == bool(median_ms)
