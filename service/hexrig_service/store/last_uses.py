"""Records when artifacts were last used, and keeps retention from removing one that any process has just used.

An artifact's last use is the later of when it was stored and its row here. A use is noted in memory, at most once an
hour, and a thread writes it within a second: so noting one takes no write lock, even inside a transaction.

Retention can't see what is still in memory, so it removes in two steps. It first marks artifacts, and from then on they
count as gone. After `GRACE_S` it removes those that are still marked; writing a use lifts the mark.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator

from sqlalchemy import ColumnElement, bindparam, delete, insert, select, update
from sqlalchemy.exc import SQLAlchemyError

from hexrig_service.store.database import Database, Transaction
from hexrig_service.store.schema import artifact_uses
from hexrig_service.store.storage import Stored

# Far below the shortest retention, a day.
USE_PRECISION_S = 3600
FLUSH_DELAY_S = 1.0
GRACE_S = 60.0
# A mark lapses by itself, and before a copy that was stored after it stops counting as new.
MARK_LIFE_S = USE_PRECISION_S / 2
MAX_REMEMBERED = 100_000
DIGESTS_AT_ONCE = 500

_MARKED_AT = select(artifact_uses.c.marked_at).where(artifact_uses.c.digest == bindparam("digest"))

log = logging.getLogger(__name__)


class LastUses:
    """One process's access to the last uses. It alone writes their table."""

    def __init__(self, database: Database) -> None:
        self.clock: Callable[[], float] = time.time
        """The host's, since uses are compared with the times of files. A test may move it."""
        self._database = database
        self._lock = threading.Lock()
        self._noted: dict[str, float] = {}
        self._unwritten: set[str] = set()
        self._timer: threading.Timer | None = None

    def note(self, stored: Stored) -> bool:
        """Notes a use, and tells whether the artifact may be used: one that retention has marked may not."""
        now = self.clock()
        lately = now - USE_PRECISION_S
        if stored.stored_at > lately or self._noted.get(stored.digest, 0) > lately:
            return True
        with self._database.read(snapshot=False) as tx:
            if (tx.value(_MARKED_AT, {"digest": stored.digest}) or 0) > now - MARK_LIFE_S:
                return False
        with self._lock:
            if len(self._noted) >= MAX_REMEMBERED:
                self._noted.clear()
            self._noted[stored.digest] = now
        self._write_soon([stored.digest])
        return True

    def _write_soon(self, digests: Collection[str]) -> None:
        with self._lock:
            self._unwritten.update(digests)
            if self._timer is None:
                self._timer = threading.Timer(FLUSH_DELAY_S, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        """Writes the noted uses, or tries again soon if the database is away. Call it outside a transaction."""
        with self._lock:
            digests, self._unwritten = self._unwritten, set()
            if self._timer:
                self._timer.cancel()
            self._timer = None
        try:
            self.write(digests)
        except SQLAlchemyError as error:
            log.warning("the artifacts' last uses wait for the database: %s", getattr(error, "orig", error))
            self._write_soon(digests)

    def write(self, digests: Collection[str]) -> None:
        """Records uses at once, which lifts their marks. Call it outside a transaction."""
        for group in _groups(digests):
            with self._database.write() as tx:
                _add_rows(tx, group)
                tx.run(update(artifact_uses).where(_among(group)).values(used_at=self.clock(), marked_at=None))

    def used_since(self, moment: float) -> set[str]:
        """Gives the digests with a recorded use since `moment`."""
        self.flush()
        with self._database.read() as tx:
            return set(tx.run(select(artifact_uses.c.digest).where(artifact_uses.c.used_at >= moment)).scalars())

    def mark(self, digests: Collection[str], unused_since: float) -> float:
        """Marks for removal those of these artifacts that still have no use since then, and gives the mark."""
        mark = self.clock()
        for group in _groups(digests):
            with self._database.write() as tx:
                _add_rows(tx, group)
                is_unused = artifact_uses.c.used_at < unused_since
                tx.run(update(artifact_uses).where(_among(group), is_unused).values(marked_at=mark))
        return mark

    def remove_marked(self, digests: Collection[str], mark: float, remove: Callable[[list[str]], None]) -> list[str]:
        """Calls `remove` for those of these artifacts that still have this mark, and gives them."""
        self.flush()
        removed: list[str] = []
        for group in _groups(digests):
            # Under the write lock, so that whoever lifts a mark to store a new copy does so wholly before or after.
            with self._database.write() as tx:
                if self.clock() > mark + MARK_LIFE_S / 2:
                    break
                still = select(artifact_uses.c.digest).where(_among(group), artifact_uses.c.marked_at == mark)
                marked = list(tx.run(still).scalars())
                remove(marked)
            removed += marked
        return removed

    def forget_removed(self) -> None:
        """Drops the rows whose marks have lapsed. Until then, they stop whoever found a file just before it went."""
        with self._database.write() as tx:
            tx.run(delete(artifact_uses).where(artifact_uses.c.marked_at < self.clock() - MARK_LIFE_S))


def _groups(digests: Collection[str]) -> Iterator[list[str]]:
    listed = list(digests)
    return (listed[start : start + DIGESTS_AT_ONCE] for start in range(0, len(listed), DIGESTS_AT_ONCE))


def _among(digests: list[str]) -> ColumnElement[bool]:
    return artifact_uses.c.digest.in_(digests)


def _add_rows(tx: Transaction, digests: list[str]) -> None:
    known = set(tx.run(select(artifact_uses.c.digest).where(_among(digests))).scalars())
    tx.run_each(insert(artifact_uses), [{"digest": each, "used_at": 0} for each in digests if each not in known])
