"""Measures how soon a waiting client hears that its job has ended."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.running import Running, report, running
from hexrig.job import JobRequest

ROUNDS = 20
SETTLE_S = 0.2


def _delay_s(lab: Running, pool: ThreadPoolExecutor, settle_s: float) -> float:
    def wait() -> float:
        lab.client.wait(job.id)
        return time.monotonic()

    job = lab.client.submit(JobRequest(cases=["op/mul/scalar"]))
    heard = pool.submit(wait)
    time.sleep(settle_s)
    sent = time.monotonic()
    lab.client.cancel(job.id)
    return heard.result() - sent


def main() -> None:
    """Cancels jobs that a client waits for, and prints the median and the worst delay."""
    with running("serve") as lab, ThreadPoolExecutor(1) as pool:
        # Staggered, so that the ends fall all over the service's interval between looks.
        delays_s = [_delay_s(lab, pool, SETTLE_S * (1 + n / ROUNDS)) for n in range(ROUNDS)]
    report("from sending a cancel to the waiter's answer: median", f"{1000 * median(delays_s):.0f} ms", "under 50")
    report("from sending a cancel to the waiter's answer: worst", f"{1000 * max(delays_s):.0f} ms")
