"""The Celery worker. A message wakes one of its slots, which claims and works until nothing is left.

Slots are threads, since all that is heavy runs in the warm processes, which they share.
"""

import logging
import os
import platform
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from celery.bootsteps import StartStopStep
from celery.exceptions import SecurityWarning
from celery.signals import worker_shutting_down

from hexrig import __version__
from hexrig.abilities import USERS_CODE, all_abilities
from hexrig.errors import HexrigError
from hexrig.runtime.broker import WAKE_TASK, celery_app
from hexrig.runtime.settings import Settings
from hexrig.runtime.work_client import WorkClient, holding
from hexrig.toolchain import Build
from hexrig.values.memory import LARGE_ABOVE_MB
from hexrig.values.sdks import installed_release
from hexrig.work import PRESENCE_INTERVAL_S, Claim, Lease, Presence
from hexrig_workers.lease_work import Host, work_on
from hexrig_workers.processes.warm import Interpreter, WarmPool
from hexrig_workers.room import Room, host_memory_mb
from hexrig_workers.toolchains import fingerprints

FIRST_CONTACT_INTERVAL_S = 0.1
ACKNOWLEDGE_INTERVAL_S = 0.05
# So that work goes on, slowly, while the broker is away.
UNWOKEN_CLAIM_INTERVAL_S = 30

log = logging.getLogger(__name__)


def default_slots(memory_mb: int) -> int:
    """Gives one slot for each core, as far as the memory allows, and at least one."""
    return max(1, min(len(os.sched_getaffinity(0)), memory_mb // LARGE_ABOVE_MB))


def run_worker(client: WorkClient, settings: Settings) -> None:
    """Runs a worker until SIGTERM or SIGINT, at which unfinished steps go back to the queue without a fault."""
    memory_mb = settings.worker_memory_mb or host_memory_mb()
    name, slots = f"{platform.node()}-{os.getpid()}", settings.slots or default_slots(memory_mb)
    host = Host(settings.cache, WarmPool(settings), Room(memory_mb), threading.Event())
    abilities = all_abilities() - ({USERS_CODE} if host.warm.confinement.refusal else set())
    presence = Presence(
        name=name, role="worker", slots=slots, version=__version__, abilities=abilities, memory_mb=memory_mb
    )
    claim = Claim(holder=name, version=__version__, abilities=abilities)
    threading.Thread(target=_warm_own_build, args=(host,), name="warm-up", daemon=True).start()

    idle_slots = threading.Semaphore(presence.slots)

    def wake() -> None:
        if idle_slots.acquire(blocking=False):
            try:
                claim_until_idle(client, claim, host)
            finally:
                idle_slots.release()

    threading.Thread(target=_announce, args=(client, presence, settings, host.stop), daemon=True).start()
    threading.Thread(target=_wake_unasked, args=(wake, host.stop), daemon=True).start()

    def stop(**_: object) -> None:
        host.stop.set()
        host.warm.close()

    # Celery warns of running as root, in five lines and with advice on an option that hexrig lacks.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    app = celery_app(settings)
    app.task(name=WAKE_TASK, shared=False)(wake)
    app.steps["consumer"].add(_PromptAcknowledgements)
    worker_shutting_down.connect(stop)
    try:
        app.Worker(
            hostname=presence.name,
            pool_cls="threads",
            concurrency=presence.slots,
            loglevel="WARNING",
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
    finally:
        stop()


class _PromptAcknowledgements(StartStopStep):  # type: ignore[misc]
    """Wakes Celery's loop often, so that it acknowledges messages promptly.

    A slot's thread cannot wake that loop, which takes no further message until it has acknowledged the last.
    """

    def start(self, consumer: Any) -> None:
        if consumer.hub:
            consumer.hub.call_repeatedly(ACKNOWLEDGE_INTERVAL_S, lambda: None)


def _wake_unasked(wake: Callable[[], None], stop: threading.Event) -> None:
    while not stop.wait(UNWOKEN_CLAIM_INTERVAL_S):
        # No daemon, so that it gives its lease back when the worker stops.
        threading.Thread(target=wake, daemon=False).start()


def claim_until_idle(client: WorkClient, claim: Claim, host: Host) -> None:
    """Claims leases and works on them, one after another, until the service has none left."""

    def claim_with(free_mb: int) -> Lease | None:
        return client.claim(claim.model_copy(update={"memory_mb": free_mb}))

    try:
        while not host.stop.is_set():
            with host.room.lease(claim_with) as lease:
                if lease is None:
                    return
                with holding(client, lease) as held:
                    work_on(held, host)
    except HexrigError as error:
        log.warning("could not claim work: %s", error)


def _warm_own_build(host: Host) -> None:
    """Starts the warm process of the ExecuTorch that is installed beside the worker.

    Importing ExecuTorch takes as long as several cells, so it starts before the first job comes.
    """
    if release := installed_release():
        python = Path(sys.executable)
        try:
            digest = fingerprints.build_digests(Build(name=release, kind="release", source=release), python).whole
            with host.warm.process(Interpreter(python, digest)):
                pass
        except HexrigError as error:
            log.info("ExecuTorch %s was not warmed: %s", release, error)


def _announce(client: WorkClient, presence: Presence, settings: Settings, stop: threading.Event) -> None:
    interval_s = FIRST_CONTACT_INTERVAL_S
    while True:
        try:
            client.announce(presence)
            settings.note_alive()
            interval_s = PRESENCE_INTERVAL_S
        except HexrigError as error:
            interval_s = min(1.2 * interval_s, PRESENCE_INTERVAL_S)
            if interval_s > 1:
                log.warning("the service does not hear this worker: %s", error)
        if stop.wait(interval_s):
            return
