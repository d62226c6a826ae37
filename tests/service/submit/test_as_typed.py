"""Names that only the service can resolve, as people type them."""

from sqlalchemy import update

from hexrig_service.store.schema import labels
from tests.service.results.test_standings import run


def count(bench, path, **query):
    answer = bench.http.get(path, params=query)
    assert answer.status_code == 200, answer.text
    return len(answer.json()["items"])


def test_suite_build_and_sdk_are_taken_as_typed_in_a_job_and_in_a_filter(bench):
    result = run(bench, cases=["fusion/conv/relu"], builds=["v1.6.0"], sdks=["2.51.0.260101"])
    assert (result["build"], result["sdk"]) == ("1.6.0", "2.51.0")
    assert count(bench, "/results", select="build:v1.6.0,sdk:2.51.0.260101", case="Fusions") == 1
    assert [bench.job(bench.submit(cases=[name]))["cells"] for name in ("smoke", "Suite: Smoke", "suite:smoke")] == [
        6,
        6,
        6,
    ]


def test_label_that_was_stored_with_spaces_is_still_found(bench):
    run(bench, labels={"branch": "main"})
    with bench.service.database.write() as tx:
        tx.run(update(labels).values(value=" main"))
    for typed in ("branch=main", "branch = main"):
        assert (count(bench, "/jobs", label=typed), count(bench, "/results", select=f"label:{typed}")) == (1, 1)
