"""Checks, remedies, quarantine, and whose fault a failure on a phone is."""

import pytest

from hexrig_service.lab.phone_health import QUARANTINE_RETRY_S
from hexrig_service.queue.incidents import RETURN_TIMEOUT_S, Ruling, State, ruling
from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack

pytestmark = pytest.mark.real


def test_phone_is_checked_once_for_each_toolchain_and_again_when_its_files_change(bench):
    rack = Rack(bench, "A")
    job = rack.submit(3)
    assert rack.state("A") == "unchecked"
    rack.check("A")
    assert rack.state("A") == "ready"
    for _ in range(2):
        lease = rack.claim("A")
        assert lease.batch.executions[0].case.startswith("my/")
        rack.end(lease, rack.ran())
    rack.add_build("1.6.0", b"another runner")
    rack.check("A")
    rack.run("A")
    assert rack.verdicts(job) == ["pass"] * 3
    assert len(bench.get("/jobs")["items"]) == 1


def test_wrong_numbers_fail_a_check(bench):
    rack = Rack(bench, "A")
    rack.submit()
    rack.check("A", rack.ran(-SIGNAL))
    assert rack.state("A") == "suspect"
    assert "is wrong" in rack.device("A")["reason"]


def test_failed_checks_bring_reconnect_reboot_quarantine_and_a_later_return(bench):
    rack = Rack(bench, "A")
    job = rack.submit(unserved_timeout_s=10 * QUARANTINE_RETRY_S)
    assert rack.fail_checks("A") == ["reconnect", "reboot"]
    assert rack.claim("A") is None
    assert "A (quarantined: it failed the known-good program" in bench.job(job)["waiting"][0]

    rack.pass_time(QUARANTINE_RETRY_S + 1)
    rack.check("A")
    cell = rack.run("A")
    assert rack.runs(cell) == [("A", "observed")]
    states = [event["state"] for event in reversed(bench.get("/devices/A/history")["items"])]
    assert states == ["unchecked", *["suspect"] * 4, "quarantined", "ready"]


def test_qualifying_ends_a_quarantine_at_once(bench):
    rack = Rack(bench, "A")
    rack.submit()
    rack.fail_checks("A")
    assert bench.post("/devices/A/qualify", {})["is_check_due"]
    rack.check("A")
    assert [rack.device("A")[name] for name in ("state", "is_check_due", "is_qualified")] == ["ready", False, True]


def test_broken_toolchain_does_not_keep_a_phone_from_the_others(bench):
    rack = Rack(bench, "A")
    rack.submit()
    rack.run("A")
    rack.add_sdk("2.47.0")
    broken = rack.submit(sdks=["2.47.0"], priority=1)
    rack.fail_checks("A")
    assert rack.check("A").batch.sdk.version == "2.51.0"
    good = rack.submit()
    rack.run("A")
    assert rack.verdicts(good) == ["pass"]
    assert "failed the known-good program with the build 1.6.0 and SDK 2.47.0" in bench.job(broken)["waiting"][0]


def test_qualifying_with_a_toolchain_that_is_then_refused_does_not_block_the_phone(bench):
    rack = Rack(bench, "A")
    rack.submit()
    rack.add_sdk("2.49.40")
    bench.post("/devices/A/qualify", {"sdk": "2.49.40"})
    bench.prove(bench.claim(), {"2.49.40": bench.evidence.failed("lower")})
    assert rack.check("A").batch.sdk.version == "2.51.0"


def test_known_good_program_that_cannot_be_made_is_the_jobs_reason_to_wait(bench):
    rack = Rack(bench, "A")
    job = rack.submit()
    assert bench.claim("rack", rack.phones["A"]) is None
    while proof := bench.claim():
        assert proof.batch.soc == "SM8650"
        bench.prove(proof, {"2.51.0": bench.evidence.failed("lower")})
    assert rack.claim("A") is None
    assert "No known-good program" in bench.job(job)["waiting"][0]


def test_lab_fault_is_retried_on_another_phone_and_its_own_is_checked(bench):
    rack = Rack(bench, "A", "B")
    rack.submit()
    cell = rack.run("A", rack.fault())
    assert rack.state("A") == "suspect"
    rack.check("A")
    assert rack.claim("A") is None
    rack.run("B")
    assert rack.runs(cell) == [("A", "lab_fault"), ("B", "observed")]


def test_retry_does_not_wait_for_a_phone_that_has_gone(bench):
    rack = Rack(bench, "A", "B")
    job = rack.submit()
    rack.run("A", rack.fault())
    del rack.phones["B"]
    rack.announce()
    rack.run("A")
    assert (rack.verdicts(job), rack.state("B")) == (["pass"], "absent")


def test_third_lab_fault_is_the_last(bench):
    rack = Rack(bench, "A", "B")
    job = rack.submit()
    cell, *_ = [rack.run(serial, rack.fault()) for serial in "ABA"]
    assert rack.verdicts(job) == ["infra_error"]
    assert rack.runs(cell) == [(serial, "lab_fault") for serial in "ABA"]


@pytest.mark.parametrize("serials", ["AB", "AA"])
def test_program_that_kills_twice_is_a_run_error_and_the_phones_go_on(bench, serials):
    rack = Rack(bench, *set(serials))
    job = rack.submit()
    for serial in serials:
        rack.run(serial, rack.kill())
    assert bench.results(job) == []
    for serial in set(serials):
        rack.check(serial)
    [result] = bench.results(job)
    assert (result["verdict"], result["signature"]) == ("run_error", "run_error:kills_phone")
    assert [(each["kind"], each["blame"]) for each in result["diagnostics"]] == [("kills_phone", "program")]
    assert {rack.state(serial) for serial in serials} == {"ready"}
    assert bench.job(job)["state"] == "finished"


def test_crash_that_wedges_the_phone_until_it_is_reconnected_counts_as_a_kill(bench):
    rack = Rack(bench, "A")
    job = rack.submit()
    for _ in range(2):
        rack.run("A", rack.crash())
        rack.check("A", rack.fault())
        rack.remedy("A")
        rack.check("A")
    assert [result["signature"] for result in bench.results(job)] == ["run_error:kills_phone"]


def test_death_of_a_phone_that_stays_bad_is_not_the_programs_fault(bench):
    rack = Rack(bench, "A", "B")
    job = rack.submit()
    cell = rack.run("A", rack.kill())
    rack.run("B", rack.kill())
    rack.check("B")
    rack.fail_checks("A")
    rack.run("B")
    assert rack.verdicts(job) == ["pass"]
    assert rack.runs(cell) == [("A", "lab_fault"), ("B", "lab_fault"), ("B", "observed")]


@pytest.mark.parametrize(
    ("kills", "has_other_phone", "expected"),
    [
        ([("A", State.CONFIRMED)], False, Ruling.RETRY),
        ([("A", State.CONFIRMED), ("A", State.OPEN)], False, Ruling.WAIT),
        ([("A", State.CONFIRMED), ("A", State.CONFIRMED)], True, Ruling.RETRY),
        ([("A", State.CONFIRMED), ("B", State.CONFIRMED)], True, Ruling.CONVICT),
        ([("A", State.VOID), ("B", State.CONFIRMED)], False, Ruling.RETRY),
    ],
)
def test_two_kills_need_two_phones_where_there_are_two(kills, has_other_phone, expected):
    assert ruling(kills, has_other_phone) is expected


@pytest.mark.parametrize("verdict", ["run_error", "mismatch"])
def test_failure_stands_only_on_a_phone_that_then_passes_its_check(bench, verdict):
    rack = Rack(bench, "A", "B")
    failure = rack.crash() if verdict == "run_error" else rack.ran(-SIGNAL)
    job = rack.submit()
    cell = rack.run("A", failure)
    rack.check("A", failure)
    rack.run("B", failure)
    assert bench.results(job) == []
    rack.check("B")
    assert rack.verdicts(job) == [verdict]
    assert rack.runs(cell) == [("A", "lab_fault"), ("B", "observed")]


def test_failure_on_a_phone_that_never_comes_back_is_retried(bench):
    rack = Rack(bench, "A", "B")
    job = rack.submit()
    rack.run("A", rack.crash())
    del rack.phones["A"]
    rack.pass_time(RETURN_TIMEOUT_S + 1)
    rack.run("B")
    assert rack.verdicts(job) == ["pass"]


def test_cancelled_cell_gets_no_verdict_from_a_later_check(bench):
    rack = Rack(bench, "A")
    job = rack.submit()
    rack.run("A", rack.crash())
    bench.post(f"/jobs/{job}/cancel")
    rack.check("A")
    assert (bench.job(job)["state"], bench.results(job)) == ("cancelled", [])


def test_phone_that_passes_checks_and_fails_cells_cannot_eat_the_queue(bench):
    rack = Rack(bench, "A", "B")
    rack.submit(5)
    for _ in range(3):
        assert rack.state("A") != "quarantined"
        rack.run("A", rack.fault())
        rack.run("B")
    assert (rack.state("A"), rack.claim("A")) == ("quarantined", None)


def test_phone_has_one_lease_whichever_agent_asks_and_is_suspect_once_that_expires(bench):
    rack = Rack(bench, "A")
    rack.submit(9)
    rack.cells("A")
    assert rack.claim("A", holder="another") is None
    rack.pass_time(bench.service.settings.lease_period_s + 1)
    assert rack.state("A") == "suspect"
    rack.check("A")
