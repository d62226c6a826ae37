import pytest

from tests.evidence import SIGNAL

BOTH = ["2.47.0", "2.51.0"]


def wrong_on_old_sdk(target):
    return -SIGNAL if target.sdk == "2.47.0" else SIGNAL


def changes(bench, base, candidate):
    return [(each["soc"], each["change"]) for each in bench.get("/compare", base=base, candidate=candidate)["items"]]


def test_fix_one_way_is_a_regression_the_other(bench):
    bench.submit(sdks=BOTH, socs=["SM8550", "SM8650"])
    bench.work(wrong_on_old_sdk)
    assert changes(bench, "sdk:2.47.0", "sdk:2.51") == [("SM8550", "fixed"), ("SM8650", "fixed")]
    assert changes(bench, "sdk:2.51.0,soc:sm8650", "sdk:2.47.0,soc:SM8650") == [("SM8650", "regressed")]


def test_latest_result_stands_but_a_lab_fault_does_not_hide_it(bench):
    bench.submit(sdks=BOTH)
    bench.work(wrong_on_old_sdk)
    bench.submit(sdks=["2.47.0"], fresh=True)
    bench.work()
    bench.submit(sdks=["2.47.0"])
    while lease := bench.claim():
        bench.release(lease, fault="a full disk")
    assert changes(bench, "sdk:2.47.0", "sdk:2.51.0") == [("SM8650", "same")]


def test_edited_case_is_changed_and_its_old_definition_is_not_compared(bench):
    def case(rows):
        return [{"id": "mine", "op": "aten.relu", "args": [{"shape": [rows]}]}]

    bench.submit(cases=case(4), sdks=BOTH)
    bench.work()
    bench.submit(cases=case(5), sdks=["2.51.0"])
    bench.work()
    assert changes(bench, "sdk:2.47.0", "sdk:2.51.0") == [("SM8650", "changed")]


def test_own_build_is_picked_only_by_name_or_job(bench):
    bench.post("/builds", {"name": "mine", "kind": "python", "source": "/opt/env/bin/python"})
    bench.submit(sdks=BOTH)
    bench.work()
    job = bench.submit(builds=["mine"], fresh=True)
    bench.work(lambda _: -SIGNAL)
    assert changes(bench, "sdk:2.47.0", "sdk:2.51.0") == [("SM8650", "same")]
    assert changes(bench, "build:1.6.0,sdk:2.51.0", "build:mine,sdk:2.51.0") == [("SM8650", "regressed")]
    assert changes(bench, "sdk:2.51.0", f"job:{job}") == [("SM8650", "regressed")]


def test_labels_select_jobs(bench):
    bench.submit(labels={"branch": "main"})
    bench.work()
    bench.submit(labels={"branch": "fix, again"}, fresh=True)
    bench.work(lambda _: -SIGNAL)
    assert changes(bench, "label:branch=main", "label:branch=fix, again") == [("SM8650", "regressed")]


def test_baseline_is_fixed_when_the_job_is_submitted(bench):
    bench.submit(labels={"branch": "main"})
    bench.work()
    bench.pass_time(1)
    job = bench.submit(baseline="label:branch=main", fresh=True)
    bench.pass_time(1)
    bench.submit(labels={"branch": "main"}, fresh=True)
    bench.work(lambda _: -SIGNAL)
    assert [(c["change"], c["fails_gate"]) for c in bench.get(f"/jobs/{job}/changes")["items"]] == [("regressed", True)]


@pytest.mark.parametrize(
    ("base", "words"),
    [
        ("soc:SM8650", "add sdk:2.47.0 or sdk:2.51.0"),
        ("sdk:2.48.40", "no result matches sdk:2.48.40"),
        ("sdk:2.52.0", "nearest: 2.51.0"),
        ("job:abc", "there is no job"),
        ("2.47.0", "KIND:VALUE"),
    ],
)
def test_bad_selector_says_what_to_do(bench, base, words):
    bench.submit(sdks=BOTH)
    bench.work()
    response = bench.http.get("/compare", params={"base": base, "candidate": "sdk:2.51.0"})
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "base")
    assert words in response.json()["detail"]
