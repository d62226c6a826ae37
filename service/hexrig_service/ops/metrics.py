"""Collects metrics for Prometheus. The lab's are read from the database, so every API process gives the same."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select

from hexrig.devices import DeviceState
from hexrig.result import Verdict
from hexrig.values.durations import DAY_S
from hexrig_service.lab import phones, presence
from hexrig_service.queue import jobs
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import cells, leases, steps
from hexrig_service.store.schema import jobs as job_table
from hexrig_service.store.states import ACTIVE_JOB_STATES, WORKER_QUEUE, LeaseState, StepState

RECENT_S = DAY_S


class Metrics:
    """The registry of one API process: its requests, its use of resources, and the state of the lab."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = CollectorRegistry()
        self.requests = Histogram(
            "hexrig_request_seconds",
            "This process's requests, until the answer begins.",
            ["method", "route", "status"],
            buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 5, 30),
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """Yields the gauges of the disk, the queue and the lab. Prometheus's client calls it at each scrape."""
        if (free_bytes := self._service.artifacts.storage.free_bytes()) is not None:
            yield _gauge("artifacts_free_bytes", "Room on the artifacts' disk.", free_bytes)
        with self._service.database.read() as tx:
            yield from _work(tx)
            yield from _lab(tx)


def _work(tx: Transaction) -> Iterator[Metric]:
    active = jobs.active(tx)
    by_state = dict.fromkeys(ACTIVE_JOB_STATES, 0) | Counter(job.state for job in active)
    yield _gauges("jobs", "Jobs that have not ended.", "state", by_state)
    oldest_s = max((tx.now - job.created_at for job in active), default=0)
    yield _gauge("oldest_job_seconds", "The age of the oldest job that has not ended.", oldest_s)
    is_queued = steps.c.job_id.in_([job.id for job in active]) & (steps.c.state == StepState.QUEUED)
    queued = tx.all(select(steps.c.queue, func.count()).where(is_queued).group_by(steps.c.queue))
    by_queue = {WORKER_QUEUE: 0} | {queue: count for queue, count in queued}  # noqa: C416
    yield _gauges("queued_steps", "Steps that wait for a worker, or for a phone with this SoC.", "queue", by_queue)
    recent = select(job_table.c.id).where(job_table.c.created_at >= tx.now - RECENT_S)
    judged = tx.all(select(cells.c.verdict, func.count()).where(cells.c.job_id.in_(recent)).group_by(cells.c.verdict))
    by_verdict = dict.fromkeys(Verdict, 0) | {verdict: count for verdict, count in judged if verdict}
    yield _gauges("recent_results", "Results of the jobs of the last 24 hours.", "verdict", by_verdict)


def _lab(tx: Transaction) -> Iterator[Metric]:
    yield _gauge(
        "held_leases", "Batches at work.", tx.value(select(func.count()).where(leases.c.state == LeaseState.HELD))
    )
    yield _gauge("worker_slots", "Of the workers that are there.", presence.worker_slots(tx))
    yield _gauge("scheduler_up", "1 while a scheduler runs.", presence.has_scheduler(tx))
    states = Counter(phone.status(tx.now)[0] for phone in phones.listed(tx))
    yield _gauges(
        "phones", "Phones that an agent has announced.", "state", {each: states[each] for each in DeviceState}
    )


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"hexrig_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"hexrig_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
