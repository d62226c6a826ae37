"""Results that must leave another in its place in the default matrix."""

import pytest

from hexrig.compare.selector import parse_selector
from hexrig_service.results.pull_requests import Lineage
from tests.evidence import SIGNAL
from tests.service.results.test_standings import CASE, picked, run

MAIN = {"branch": "main", "repository": "x"}


def ids(bench, selector="", **filters):
    return [cell.id for cell in picked(bench, parse_selector(selector) if selector else None, **filters)]


@pytest.mark.parametrize(
    ("labels", "baseline", "earlier", "yields"),
    [
        ({}, "label:branch=main", {}, True),
        ({"pr": "12"}, None, {}, True),
        ({"branch": "fix"}, None, MAIN, True),
        ({"pr": "12"}, None, {"pr": "11"}, False),
        ({"branch": "develop"}, "label:branch=develop", {}, False),
        (MAIN, "label:release=1", MAIN, False),
        ({}, "sdk:2.47.0", MAIN, False),
    ],
)
def test_labels_and_baseline_tell_a_pull_request(labels, baseline, earlier, yields):
    assert Lineage.of(labels, baseline).yields_to(Lineage.of(earlier, None)) == yields


def test_pull_request_and_its_confirmation_leave_main_standing_and_are_found_by_label(bench):
    main = run(bench, labels=MAIN)["id"]
    own = run(bench, -SIGNAL, labels={"repository": "x"}, baseline="label:branch=main")
    bench.pass_time(0)
    bench.work(lambda _: -SIGNAL)
    bench.pass_time(0)
    assert bench.get(f"/jobs/{own['job']}/gate")["exit_status"] == 1
    (confirmation,) = ids(bench, f"job:{own['job']}")
    assert confirmation > own["id"]
    assert ids(bench) == ids(bench, "sdk:2.51.0", until=2e10) == ids(bench, "label:branch=main") == [main]
    assert ids(bench, "label:repository=x") == [confirmation]
    assert "mismatch" not in bench.http.get("/ui/matrix.csv").text
    assert bench.http.get(f"/ui/results/{own['id']}").is_success
    assert len(bench.get("/results", all_runs=True)["items"]) == 3
    merged = run(bench, -SIGNAL, labels=MAIN)["id"]
    assert ids(bench) == ids(bench, "label:repository=x") == [merged]


def test_pull_request_fills_an_empty_cell_until_main_runs_it(bench):
    for labels in ({"pr": "1"}, {"pr": "2"}, {}):
        latest = run(bench, labels=labels)["id"]
        assert ids(bench) == [latest]


def test_users_case_under_a_built_in_id_is_accepted_and_never_takes_its_row(bench):
    namesake = {"cases": [{"id": CASE, "op": "aten.relu", "args": [{"shape": [2]}]}], "labels": {"who": "me"}}
    first = run(bench, -SIGNAL, **namesake)["id"]
    assert (ids(bench), ids(bench, "label:who=me")) == ([], [first])
    assert bench.http.get(f"/ui/results/{first}").is_success
    built_in = run(bench)["id"]
    second = run(bench, -SIGNAL, **namesake)["id"]
    assert (ids(bench), ids(bench, until=2e10), ids(bench, "label:who=me")) == ([built_in], [built_in], [second])
    (history,) = bench.get("/history", case=CASE)["items"]
    assert [each["result"] for each in history["sdks"][0]["runs"]] == [built_in]
