"""The Celery worker. A message wakes one of its slots, which claims and works until nothing is left.

Slots are threads, since all that is heavy runs in the warm processes, which they share.
"""

import logging
import os
import platform
import sys
import threading
import warnings
from pathlib import Path

import psutil
from celery.exceptions import SecurityWarning
from celery.signals import worker_ready, worker_shutting_down

from hexrig.broker import WAKE_TASK, celery_app
from hexrig.errors import HexrigError
from hexrig.sdks import installed_release
from hexrig.settings import Settings
from hexrig.toolchain import Build
from hexrig.work import PRESENCE_INTERVAL_S, Claim, Presence
from hexrig.work_client import WorkClient, holding
from hexrig_workers import fingerprints
from hexrig_workers.lease_work import Host, work_on
from hexrig_workers.warm import WarmPool

MEMORY_PER_SLOT_BYTES = 2 * 1024**3
FIRST_CONTACT_INTERVAL_S = 0.1

log = logging.getLogger(__name__)


def default_slots() -> int:
    return max(1, min(len(os.sched_getaffinity(0)), psutil.virtual_memory().total // MEMORY_PER_SLOT_BYTES))


def run_worker(client: WorkClient, settings: Settings) -> None:
    """Runs until SIGTERM or SIGINT, at which unfinished steps go back to the queue without a fault."""
    presence = Presence(name=f"{platform.node()}-{os.getpid()}", role="worker", slots=settings.slots or default_slots())
    host = Host(settings.cache, WarmPool(), threading.Event())
    threading.Thread(target=_warm_own_build, args=(host,), name="warm-up", daemon=True).start()

    def start_announcing(**_: object) -> None:
        threading.Thread(target=_announce, args=(client, presence, host.stop), daemon=True).start()

    def wake() -> None:
        claim_until_idle(client, presence.name, host)

    def stop(**_: object) -> None:
        host.stop.set()
        host.warm.close()

    # Celery warns of running as root, in five lines and with advice on an option that hexrig lacks.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    app = celery_app(settings)
    app.task(name=WAKE_TASK, shared=False)(wake)
    worker_ready.connect(start_announcing)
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


def claim_until_idle(client: WorkClient, name: str, host: Host) -> None:
    try:
        while not host.stop.is_set() and (lease := client.claim(Claim(holder=name))):
            with holding(client, lease) as held:
                work_on(held, host)
    except HexrigError as error:
        log.warning("could not claim work: %s", error)


def _warm_own_build(host: Host) -> None:
    """Importing ExecuTorch takes as long as several cells, so it starts before the first job comes."""
    if release := installed_release():
        python = Path(sys.executable)
        try:
            digest = fingerprints.build_digest(Build(name=release, kind="release", source=release), python)
            with host.warm.process(python, digest):
                pass
        except HexrigError as error:
            log.info("ExecuTorch %s was not warmed: %s", release, error)


def _announce(client: WorkClient, presence: Presence, stop: threading.Event) -> None:
    interval_s = FIRST_CONTACT_INTERVAL_S
    while True:
        try:
            client.announce(presence)
            interval_s = PRESENCE_INTERVAL_S
        except HexrigError as error:
            interval_s = min(1.2 * interval_s, PRESENCE_INTERVAL_S)
            if interval_s > 1:
                log.warning("the service does not hear this worker: %s", error)
        if stop.wait(interval_s):
            return
