"""Wakes idle workers when there is work. A lost message costs seconds: the scheduler's next round wakes them again."""

import logging
import threading

from sqlalchemy import exists, func, select

from hexrig.runtime.broker import QUEUE, celery_app, send_wake_ups
from hexrig.runtime.settings import Settings
from hexrig_service.lab import known_good, presence, toolchains
from hexrig_service.queue import draws, studies
from hexrig_service.store.database import Database, Transaction
from hexrig_service.store.schema import jobs, leases, steps
from hexrig_service.store.states import ACTIVE_JOB_STATES, WORKER_QUEUE, LeaseState, StepState

RETRY_INTERVAL_S = 1
# On a busy service, nudges that come meanwhile are answered together.
MIN_INTERVAL_S = 0.1
# A claim that finds nothing writes to none of these, so a wake-up never causes another.
WAKING_TABLES = frozenset({"jobs", "steps", "toolchains", "known_good", "triages", "hunts", "presences"})

log = logging.getLogger(__name__)


class Dispatcher:
    """Sends a message to each idle slot when there is work for workers.

    It sends from a thread of its own, so that a broker that is away holds up no request.
    """

    def __init__(self, settings: Settings, database: Database) -> None:
        self._app = celery_app(settings)
        self._database = database
        self._nudged = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="dispatcher", daemon=True)
        self._thread.start()
        database.watchers.append(self._after_commit)

    def _after_commit(self, changed_tables: set[str]) -> None:
        if not WAKING_TABLES.isdisjoint(changed_tables):
            self.nudge()

    def nudge(self) -> None:
        """Has the thread look for work that idle workers could take. A commit that may have made some calls this."""
        self._nudged.set()

    def problem(self) -> str | None:
        """Says why the broker cannot be reached, or gives None if it can."""
        try:
            with self._app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0).default_channel.queue_declare(QUEUE)
        except Exception as error:  # noqa: BLE001 - each broker's library has errors of its own
            return f"the broker does not answer: {error}"
        return None

    def close(self) -> None:
        """Stops the thread that sends."""
        self._closed.set()
        self._nudged.set()
        self._thread.join(timeout=1)

    def _run(self) -> None:
        while self._nudged.wait() and not self._closed.is_set():
            self._nudged.clear()
            try:
                with self._database.read() as tx:
                    count = slots_to_wake(tx)
                if count:
                    send_wake_ups(self._app, count)
                self._closed.wait(MIN_INTERVAL_S)
            except Exception as error:  # noqa: BLE001 - the next nudge tries again
                log.warning("could not wake the workers: %s", error)
                self._closed.wait(RETRY_INTERVAL_S)


def slots_to_wake(tx: Transaction) -> int:
    """Counts the workers' idle slots, or gives 0 if no work waits for a worker."""
    queued = exists().where(
        steps.c.job_id == jobs.c.id, steps.c.state == StepState.QUEUED, steps.c.queue == WORKER_QUEUE
    )
    has_steps = exists().where(jobs.c.state.in_(ACTIVE_JOB_STATES), jobs.c.toolchains_ready, queued)
    has_proofs = exists().where(toolchains.IS_WANTED)
    has_work = tx.value(
        select(has_steps | has_proofs | exists().where(known_good.IS_WANTED) | exists().where(draws.IS_WANTED))
    )
    if not has_work and studies.next_wanted(tx) is None:
        return 0
    held = (
        select(leases.c.holder, func.count().label("held"))
        .where(leases.c.state == LeaseState.HELD)
        .group_by(leases.c.holder)
    )
    busy = {row.holder: row.held for row in tx.all(held)}
    return sum(max(0, worker.slots - busy.get(worker.name, 0)) for worker in presence.live(tx, "worker"))
