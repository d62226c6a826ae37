import hashlib
import hmac
import threading
import time

import pytest
from sqlalchemy.exc import OperationalError

from hexrig.webhook import is_authentic
from hexrig_service.nightly import deliveries, sending
from hexrig_service.ops.periodic import run_scheduler
from tests.evidence import SIGNAL
from tests.service.nightly.listener import listening
from tests.service.nightly.nights import JOB, deliver, put, sweep, sweeps
from tests.waiting import wait_for

pytestmark = pytest.mark.real


@pytest.fixture
def listener():
    with listening() as listener:
        yield listener


def add_webhook(bench, url, name="ci", **fields):
    response = bench.http.put(f"/webhooks/{name}", json={"url": url} | fields)
    assert response.is_success, response.text
    return response.json()


def sweep_with_news(bench):
    put(bench)
    return sweep(bench, lambda target: -SIGNAL)


def test_only_news_is_sent_signed_and_only_to_those_who_asked(bench, listener):
    bench.service.settings = bench.service.settings.model_copy(update={"public_url": "https://rig.example/"})
    put(bench, "other")
    secret = add_webhook(bench, f"{listener.url}/ci")["secret"]
    add_webhook(bench, f"{listener.url}/other", "other", schedules=["other"])
    add_webhook(bench, f"{listener.url}/slack", "slack", form="slack")
    told = sweep_with_news(bench)
    assert sweep(bench, lambda target: -SIGNAL)["news"] == []
    bench.restart()
    deliver(bench)
    deliver(bench)

    generic, slack = sorted(listener.received, key=lambda each: each.path)
    headers = generic.headers
    assert generic.json == {
        "event": "news",
        "delivery": headers["Hexrig-Delivery"],
        "url": f"https://rig.example/ui/sweeps/{told['id']}",
        "sweep": told,
    }
    signed = f"{headers['Hexrig-Delivery']}.{headers['Hexrig-Timestamp']}.".encode() + generic.body
    assert headers["Hexrig-Signature"] == "sha256=" + hmac.new(secret.encode(), signed, hashlib.sha256).hexdigest()
    now = int(headers["Hexrig-Timestamp"])
    assert is_authentic(secret, headers, generic.body, now)
    assert not is_authentic(secret, headers, generic.body + b" ", now)
    assert not is_authentic(secret, headers, generic.body, now + 301)
    assert not is_authentic(secret, {}, generic.body, now)
    assert slack.json["text"] == "hexrig, sweep 1 of nightly: 1 newly failing"


def test_delivery_is_retried_under_one_id_with_backoff_and_follows_no_redirect(bench, listener):
    listener.statuses = [503, 307]
    add_webhook(bench, f"{listener.url}/ci")
    sweep_with_news(bench)
    sent = []
    for seconds in (0, 0, 11, 11, 50, 86_400):
        bench.pass_time(seconds)
        deliver(bench)
        sent.append(len(listener.received))
    (delivery,) = bench.get("/deliveries")["items"]
    assert sent == [1, 1, 2, 2, 3, 3]
    assert {(each.path, each.headers["Hexrig-Delivery"]) for each in listener.received} == {("/ci", delivery["id"])}
    errors = [attempt["error"] for attempt in delivery["attempts"]]
    assert (delivery["state"], errors) == ("delivered", ["HTTP 503", "HTTP 307; redirects are not followed", None])


def test_delivery_outlives_its_sender_and_is_given_up_in_the_end(bench, listener):
    listener.statuses = [500] * 20
    add_webhook(bench, listener.url)
    sweep_with_news(bench)
    with bench.service.database.write() as tx:
        assert deliveries.claim(tx, "ci")
    deliver(bench)
    assert listener.received == []
    for _ in range(10):
        bench.pass_time(86_400)
        deliver(bench)
    assert (len(listener.received), bench.get("/deliveries")["items"][0]["state"]) == (8, "failed")


def test_sweep_does_not_end_without_its_deliveries(bench, listener, monkeypatch):
    add_webhook(bench, listener.url)
    announce, faults = deliveries.announce, [OperationalError("INSERT", None, OSError("disk full"))]

    def faulty(tx, ended):
        if faults:
            raise faults.pop()
        announce(tx, ended)

    monkeypatch.setattr(deliveries, "announce", faulty)
    assert sweep_with_news(bench)["headline"] == "1 newly failing"
    assert (faults, len(bench.get("/deliveries")["items"])) == ([], 1)


def test_receiver_that_hangs_holds_up_nothing_else(bench, listener, monkeypatch):
    monkeypatch.setattr(sending, "TIMEOUT_S", 3600)
    listener.may_answer.clear()
    stop = threading.Event()
    with listening() as prompt:
        add_webhook(bench, listener.url, "a-slow")
        add_webhook(bench, prompt.url, "b-prompt")
        sweep_with_news(bench)
        scheduler = threading.Thread(target=run_scheduler, args=(bench.service, stop))
        scheduler.start()
        try:
            wait_for(lambda: listener.received and prompt.received, "both deliveries")
            bench.service.database.clock_offset_s += 86_400
            wait_for(lambda: sweeps(bench)[-1]["state"] == "running", "the next night")
        finally:
            stop.set()
            listener.may_answer.set()
            scheduler.join()
    assert len(listener.received) == 1


def test_test_delivery_says_what_came_of_it(bench, listener, monkeypatch):
    secret = add_webhook(bench, listener.url)["secret"]
    assert add_webhook(bench, f"{listener.url}/moved")["secret"] is None
    assert bench.post("/webhooks/ci/test")["state"] == "delivered"
    (got,) = listener.received
    assert (got.json["event"], is_authentic(secret, got.headers, got.body, time.time())) == ("test", True)

    monkeypatch.setattr(sending, "TIMEOUT_S", 0.05)
    listener.may_answer.clear()
    unanswered = bench.post("/webhooks/ci/test")
    assert (unanswered["state"], unanswered["attempts"][0]["error"]) == ("failed", "no answer within 0.05 s")


def test_only_admins_set_addresses_and_nobody_reads_them(bench, listener):
    listener.statuses = [404]
    secret = add_webhook(bench, f"{listener.url}/services/HIDDEN", form="slack")["secret"]
    sweep_with_news(bench)
    deliver(bench)
    shown = "".join(bench.http.get(path).text for path in ("/webhooks", "/deliveries", "/schedules", "/sweeps"))
    assert ("HTTP 404" in shown, "HIDDEN" in shown, secret in shown) == (True, False, False)
    for url in ("file:///HIDDEN", "HIDDEN", "http://", f"{listener.url}/HIDDEN x"):
        refused = bench.http.put("/webhooks/bad", json={"url": url})
        assert (refused.status_code, "HIDDEN" in refused.text) == (422, False)

    token = bench.post("/tokens", {"name": "ci", "scopes": ["submit_code"]})["secret"]
    for method, path, body in [
        ("PUT", "/webhooks/ci", {"url": listener.url}),
        ("DELETE", "/webhooks/ci", None),
        ("POST", "/webhooks/ci/test", None),
        ("PUT", "/schedules/nightly", {"cron": "@daily", "job": JOB}),
        ("DELETE", "/schedules/nightly", None),
        ("POST", "/schedules/nightly/pause", None),
    ]:
        assert (
            bench.http.request(method, path, json=body, headers={"Authorization": f"Bearer {token}"}).status_code == 403
        )
