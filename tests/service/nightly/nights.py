"""Takes a bench through its nights."""

import time
from datetime import datetime

from hexrig_service.nightly import advancing, sending
from tests.evidence import SIGNAL

JOB = {"cases": ["op/mul/scalar"], "precisions": ["fp16"], "sdks": ["2.51.0"]}


def put(bench, name="nightly", job=None, **fields):
    response = bench.http.put(f"/schedules/{name}", json={"cron": "30 2 * * *", "job": JOB | (job or {})} | fields)
    assert response.is_success, response.text
    return response.json()


def set_clock(bench, moment):
    bench.service.database.clock_offset_s = datetime.fromisoformat(moment).timestamp() - time.time()


def sweeps(bench, name="nightly"):
    """Oldest first."""
    return bench.get("/sweeps", schedule=name)["items"][::-1]


def see_through(bench, output=lambda target: SIGNAL, proof_failures=None):
    """Be the scheduler and the worker until every sweep has ended."""
    for _ in range(10):
        advancing.advance_sweeps(bench.service)
        states = {sweep["state"] for sweep in bench.get("/sweeps")["items"]}
        if "proving" in states:
            bench.prove(bench.claim(), proof_failures)
        elif states & {"running", "confirming"}:
            bench.work(output)
        else:
            return
    raise AssertionError(f"the sweeps are still {states}")


def sweep(bench, output=lambda target: SIGNAL, proof_failures=None, name="nightly"):
    started = bench.post(f"/schedules/{name}/run")
    see_through(bench, output, proof_failures)
    return bench.get(f"/sweeps/{started['id']}")


def deliver(bench):
    for webhook in sending.webhooks_with_due_deliveries(bench.service):
        sending.send_due(bench.service, webhook)
