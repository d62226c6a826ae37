"""Holds a long poll until its job ends. It waits on the event loop, and keeps no thread or transaction meanwhile.

A job may end in any process, so the database is asked: once for all who wait in this process, soon after
each of its own commits, and otherwise now and then.
"""

import asyncio
import logging
from contextlib import suppress

from fastapi import FastAPI
from sqlalchemy import bindparam, select
from starlette.concurrency import run_in_threadpool

from hexrig_service.queue import jobs
from hexrig_service.service import Service
from hexrig_service.store import schema
from hexrig_service.store.database import AnyRow
from hexrig_service.store.rows import JobRow
from hexrig_service.submit import follow_ups

LOOK_INTERVAL_S = 0.025
MAX_SKIPPED_LOOKS = 8

_WATCHED = select(schema.jobs.c.id, schema.jobs.c.state, follow_ups.IS_DUE.label("is_due")).where(
    schema.jobs.c.id.in_(bindparam("jobs", expanding=True))
)

log = logging.getLogger(__name__)


class Watcher:
    """Watches all the jobs that this process's callers wait for, with one query for all of them."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiters: dict[asyncio.Event, int] = {}
        self._watching: asyncio.Task[None] | None = None
        self._advancing: asyncio.Task[None] | None = None

    @classmethod
    def of(cls, app: FastAPI, service: Service) -> "Watcher":
        """Gives the application's watcher, which is made at its first use."""
        if not hasattr(app.state, "watcher"):
            app.state.watcher = cls(service)
        watcher: Watcher = app.state.watcher
        return watcher

    async def wait(self, public_id: str, timeout_s: float) -> None:
        """Returns when the job has ended, or after `timeout_s`."""
        job = await run_in_threadpool(self._find, public_id)
        if job.state.has_ended:
            return
        ended = asyncio.Event()
        self._waiters[ended] = job.id
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), timeout_s)
        finally:
            del self._waiters[ended]

    async def _watch(self) -> None:
        while self._waiters:
            commits = self._service.database.commits
            try:
                rows = await run_in_threadpool(self._look, list(set(self._waiters.values())))
            except Exception:
                # Each waiter gets its answer at its timeout, and the next to come starts a new watch.
                log.exception("could not watch the jobs that are waited for")
                return
            ended = {row.id for row in rows if row.state.has_ended}
            for waiter, job_id in self._waiters.items():
                if job_id in ended:
                    waiter.set()
            # The scheduler would do it within a second, which is long for somebody who waits.
            if any(row.is_due for row in rows) and (self._advancing is None or self._advancing.done()):
                self._advancing = asyncio.create_task(run_in_threadpool(follow_ups.advance, self._service))
            for _ in range(MAX_SKIPPED_LOOKS):
                await asyncio.sleep(LOOK_INTERVAL_S)
                if self._service.database.commits != commits:
                    break

    def _find(self, public_id: str) -> JobRow:
        with self._service.database.read() as tx:
            return jobs.find(tx, public_id)

    def _look(self, job_ids: list[int]) -> list[AnyRow]:
        with self._service.database.read() as tx:
            return list(tx.all(_WATCHED, {"jobs": job_ids}))
