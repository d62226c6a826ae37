"""Connections, transactions, the clock and migrations.

Transactions that write take turns, in every process and on every database, so none of them has to
reason about another. They are kept short: judging and files stay outside them.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, CursorResult, Executable, Row, create_engine, event, inspect, text

import hexrig_migrations
from hexrig.errors import InputError

BUSY_TIMEOUT_S = 60
WRITER_LOCK_ID = 0x68657872
NOW_SQL = {
    "sqlite": "SELECT (julianday('now') - 2440587.5) * 86400.0",
    "postgresql": "SELECT extract(epoch FROM clock_timestamp())",
}
BEGIN_READ_SQL = {"sqlite": "BEGIN", "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"}
BEGIN_WRITE_SQL = {
    # SQLite fails a read that turns into a write at once, whatever its timeout.
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": f"SELECT pg_advisory_xact_lock({WRITER_LOCK_ID})",
}

AnyRow = Row[*tuple[Any, ...]]


def as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Transaction:
    def __init__(self, connection: Connection, clock_offset_s: float) -> None:
        self.connection = connection
        self._clock_offset_s = clock_offset_s

    @cached_property
    def now(self) -> float:
        seconds = self.connection.exec_driver_sql(NOW_SQL[self.connection.dialect.name]).scalar_one()
        return float(seconds) + self._clock_offset_s

    def run(self, statement: Executable, parameters: Any = None) -> CursorResult[Any]:
        return self.connection.execute(statement, parameters)

    def run_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def all(self, statement: Executable, parameters: Any = None) -> Sequence[AnyRow]:
        return self.run(statement, parameters).all()

    def first(self, statement: Executable, parameters: Any = None) -> AnyRow | None:
        return self.run(statement, parameters).first()

    def value(self, statement: Executable, parameters: Any = None) -> Any:
        return self.run(statement, parameters).scalar()


class Database:
    def __init__(self, url: str | URL) -> None:
        self.clock_offset_s = 0.0
        """Lets a test move time."""
        self.commits = 0
        """This process's own, so that those who wait for a change need not keep asking."""
        self.engine = create_engine(url, pool_size=10, max_overflow=40)
        if self.engine.dialect.name not in NOW_SQL:
            raise InputError("must be a SQLite or PostgreSQL address", "HEXRIG_DATABASE_URL")
        # Waiting here is prompt; SQLite's own waiting is by sleeping and trying again.
        self._writer = threading.Lock()
        if self.engine.dialect.name == "sqlite":
            event.listen(self.engine, "connect", _configure_sqlite)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self.engine.connect() as connection:
            connection.exec_driver_sql(BEGIN_READ_SQL[connection.dialect.name])
            yield Transaction(connection, self.clock_offset_s)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self._writer:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(BEGIN_WRITE_SQL[connection.dialect.name])
                yield Transaction(connection, self.clock_offset_s)
            self.commits += 1

    def migrate(self) -> None:
        with self.write() as tx:
            is_new = not inspect(tx.connection).has_table("alembic_version")
            revision = None if is_new else tx.value(text("SELECT version_num FROM alembic_version"))
            known = hexrig_migrations.revisions()
            if revision is not None and revision not in known:
                raise InputError(f"the database is at revision {revision}, from a newer hexrig; upgrade hexrig")
            if revision != known[-1]:
                _upgrade(tx.connection)


def _upgrade(connection: Connection) -> None:
    # Importing Alembic takes a fifth of a second, which most starts need not pay.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(hexrig_migrations.__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None
    for pragma in (
        f"busy_timeout={BUSY_TIMEOUT_S * 1000}",
        "journal_mode=WAL",
        "synchronous=FULL",
        "foreign_keys=ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
