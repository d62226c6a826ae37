"""A real schedule, on the real scheduler, over real SDKs."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from hexrig.known_issue import KnownIssue
from hexrig.webhook import is_authentic
from tests.service.nightly.listener import listening
from tests.waiting import wait_for

pytestmark = pytest.mark.real

WHERE, LINEAR = "report/where-two-scalars", "report/linear-split-weight"


@pytest.fixture
def known_issue(lab):
    fields = {"reason": "Two scalars", "case": WHERE, "signature": "mismatch:*", "link": "https://bugs.example/1"}
    issue = lab.client.add_known_issue(KnownIssue.model_validate(fields))
    yield issue
    lab.client.remove_known_issue(issue.id)


@pytest.fixture
def listener(lab):
    with listening() as listener:
        yield listener
        for webhook in lab.client.webhooks():
            lab.client.remove_webhook(webhook.name)
        for schedule in lab.client.schedules():
            lab.client.remove_schedule(schedule.name)


def test_new_sdks_fix_a_known_issue_and_drift_and_one_webhook_says_so(lab, known_issue, listener):
    def hexrig(*arguments):
        done = lab.hexrig(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    far_off = f"0 0 1 {(datetime.now(UTC) + timedelta(days=180)).month} *"
    hexrig("schedule", "add", "sdks", WHERE, LINEAR, "--cron", far_off, "--sdk", "2.47", "--precision", "8a8w")
    secret = hexrig("webhook", "add", "ci", listener.url, "--schedule", "sdks").strip()
    first = json.loads(hexrig("schedule", "run", "sdks", "--json", "-"))
    assert (first["jobs"][0]["verdicts"], first["news"]) == ({"pass": 1, "mismatch": 1}, [])
    (failure,) = [each for each in lab.client.results(first["jobs"][0]["id"]) if each.verdict == "mismatch"]
    assert (failure.case, failure.known_issue.id) == (WHERE, known_issue.id)

    hexrig("schedule", "edit", "sdks", "--sdk", "all")
    shown = hexrig("schedule", "run", "sdks")
    assert "1 fixed (known issue), 1 drifted" in shown
    wait_for(lambda: listener.received, "the webhook")

    lab.client.run_schedule("sdks")
    third = wait_for(lambda: (schedule := lab.client.schedule("sdks")).running is None and schedule.last, "a sweep")
    wait_for(lambda: next(lab.client.deliveries("ci")).state == "delivered", "the delivery's record")
    assert (third.state, third.headline, len(list(lab.client.deliveries("ci")))) == ("finished", "no news", 1)

    (request,) = listener.received
    assert is_authentic(secret, request.headers, request.body, int(request.headers["Hexrig-Timestamp"]))
    sweep = request.json["sweep"]
    assert sweep["jobs"][0]["sdks"] == ["2.47.0", "2.48.40", "2.50.40", "2.51.0"]
    news = [
        (item["kind"], item["link"], cell["case"], cell["base_sdk"], cell["sdk"])
        for item in sweep["news"]
        for cell in item["cells"]
    ]
    assert news == [
        ("known_issue_passes", "https://bugs.example/1", WHERE, "2.47.0", "2.48.40"),
        ("drifted", None, LINEAR, "2.50.40", "2.51.0"),
    ]
