"""Connects to the database, and gives transactions, the clock and migrations.

Transactions that write take turns, in every process and on every database, so none of them has to
reason about another. A turn is kept short: judging and files stay outside it, and long work takes many turns. On
PostgreSQL, two kinds of write need no turn, since they bear on no other: adding a new job's own rows, and a heartbeat.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    Connection,
    CursorResult,
    Engine,
    Executable,
    Insert,
    Row,
    UpdateBase,
    create_engine,
    event,
    inspect,
    make_url,
    text,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

import hexrig_migrations
from hexrig.errors import InputError, LabError
from hexrig.runtime.settings import Settings

DATABASE_FILE = "hexrig.db"
DATABASE_AWAY = (OperationalError, PoolTimeoutError)
BUSY_TIMEOUT_S = 60
CONNECT_TIMEOUT_S = 10
LONG_TURN_S = 1.0
STALLED_S = 10.0
# Neither Python's lock nor SQLite's serves those who wait in their order.
PAUSE_BETWEEN_TURNS_S = 0.03
WRITER_LOCK_ID = 0x68657872
NOW_SQL = {
    "sqlite": "SELECT (julianday('now') - 2440587.5) * 86400.0",
    "postgresql": "SELECT extract(epoch FROM clock_timestamp())",
}
# The drivers are left in autocommit, so that beginning takes one round trip.
BEGIN_READ_SQL = {"sqlite": "BEGIN", "postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ"}
BEGIN_WRITE_SQL = {
    # SQLite fails a read that turns into a write at once, whatever its timeout.
    "sqlite": "BEGIN IMMEDIATE",
    # A host that vanishes in its turn must not keep it for ever.
    "postgresql": (
        f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5min'; SELECT pg_advisory_xact_lock({WRITER_LOCK_ID})"
    ),
}

TAKE_TURN_SQL = BEGIN_WRITE_SQL["postgresql"].removeprefix("BEGIN; ")

log = logging.getLogger(__name__)

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]


def as_datetime(seconds: float) -> datetime:
    """Turns a stored time, in seconds since 1970, into a datetime in UTC."""
    return datetime.fromtimestamp(seconds, UTC)


class OvertakenError(Exception):
    """What a transaction was begun for no longer held when its turn came. Nothing was written."""


class _WouldWriteError(Exception):
    """A transaction that was only to look came to a write."""


class Transaction:
    """An open transaction, which runs statements and notes the tables that they write to."""

    def __init__(self, connection: Connection, clock_offset_s: float) -> None:
        self.connection = connection
        self._clock_offset_s = clock_offset_s
        self.after_commit: list[Callable[[], None]] = []
        self.remembered: dict[object, Any] = {}
        self.changed_tables: set[str] = set()
        self._take_turn: Callable[[], None] | None = None
        self._own_tables: Collection[str] = ()
        self._for_turn: list[Callable[[], object]] = []

    def put_off_turn(self, take_turn: Callable[[], None], own_tables: Collection[str] = ()) -> None:
        """Notes that it has no turn yet. It takes one before any write but an insert into `own_tables`."""
        self._take_turn, self._own_tables = take_turn, own_tables

    def in_turn(self, action: Callable[[], object]) -> None:
        """Does something that reads and changes what others write: at once, or else as soon as it has its turn."""
        if self._take_turn:
            self._for_turn.append(action)
        else:
            action()

    def take_turn(self) -> None:
        """Waits for its turn, unless it has it."""
        if take_turn := self._take_turn:
            self._take_turn = None
            self.remembered.clear()
            take_turn()
            for action in self._for_turn:
                action()

    @cached_property
    def now(self) -> float:
        """Gives the time by the database's clock. It is read once, and stays the same for the whole transaction."""
        seconds = self.connection.exec_driver_sql(NOW_SQL[self.connection.dialect.name]).scalar_one()
        return float(seconds) + self._clock_offset_s

    def run(self, statement: Executable, parameters: Any = None) -> CursorResult[Any]:
        """Runs a statement, and gives its result."""
        if isinstance(statement, UpdateBase):
            if not (isinstance(statement, Insert) and statement.table.description in self._own_tables):
                self.take_turn()
            self.changed_tables.add(statement.table.description)
        return self.connection.execute(statement, parameters)

    def run_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        """Runs a statement for each of these rows, and not at all if there is none."""
        if rows:
            self.run(statement, rows)

    def all(self, statement: Executable, parameters: Any = None) -> Sequence[AnyRow]:
        """Gives all of a statement's rows."""
        return self.run(statement, parameters).all()

    def rows(self, kind: Callable[..., T], statement: Executable, parameters: Any = None) -> list[T]:
        """Gives the rows as typed tuples. The statement selects `columns_of` that kind."""
        return [kind(*row) for row in self.run(statement, parameters).all()]

    def first(self, statement: Executable, parameters: Any = None) -> AnyRow | None:
        """Gives a statement's first row, or None."""
        return self.run(statement, parameters).first()

    def value(self, statement: Executable, parameters: Any = None) -> Any:
        """Gives the first column of a statement's first row, or None."""
        return self.run(statement, parameters).scalar()


class Database:
    """A SQLite or PostgreSQL database, which hands out transactions."""

    def __init__(self, url: str | URL) -> None:
        self.clock_offset_s = 0.0
        """Lets a test move time."""
        self.commits = 0
        """Counts this process's own commits, so that those who wait for a change need not keep asking."""
        self.watchers: list[Callable[[set[str]], None]] = []
        """Each is told, after every commit, the names of the tables that it wrote to."""
        self.turn_watchers: list[Callable[[float, float], None]] = []
        """Each is told, after every turn, how many seconds it was waited for and how many it was held."""
        self.engine = _engine(url)
        self._waiting_since: dict[object, float] = {}
        # Waiting here is prompt; SQLite's own waiting is by sleeping and trying again.
        self._writer = threading.Lock()
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        event.listen(self.engine, "connect", _configure_sqlite if self._is_sqlite else _configure_postgresql)

    @classmethod
    def at(cls, file: Path) -> "Database":
        """Opens the SQLite database in this file."""
        return cls(URL.create("sqlite", database=str(file)))._reached()

    @classmethod
    def of(cls, settings: Settings) -> "Database":
        """Opens the database that the settings name, or else the embedded one in the home."""
        return cls(settings.database_url)._reached() if settings.database_url else cls.at(settings.home / DATABASE_FILE)

    def _reached(self) -> "Database":
        if problem := self.problem():
            raise LabError(problem)
        return self

    def problem(self) -> str | None:
        """Says why the database does not answer, or takes no write, or gives None if all is well."""
        if (waited_s := time.monotonic() - min(self._waiting_since.copy().values(), default=math.inf)) > STALLED_S:
            return f"a write has waited {waited_s:.0f} s for its turn at the database"
        try:
            with self.read() as tx:
                tx.value(text("SELECT 1"))
        except DBAPIError as error:
            return f"the database does not answer: {' '.join(str(error.orig).split())}"
        return None

    def close(self) -> None:
        """Closes the idle connections."""
        self.engine.dispose()

    @contextmanager
    def read(self, snapshot: bool = True) -> Iterator[Transaction]:
        """Opens a transaction that reads from one snapshot. A single statement needs no snapshot."""
        # It ends in a commit, since psycopg forgets its prepared statements at a rollback.
        with self.engine.begin() as connection:
            if snapshot:
                connection.exec_driver_sql(BEGIN_READ_SQL[connection.dialect.name])
            yield Transaction(connection, self.clock_offset_s)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Opens a transaction that writes, once it is its turn. After the commit, it tells the watchers."""
        with self._turn() as began, self.engine.begin() as connection:
            connection.exec_driver_sql(BEGIN_WRITE_SQL[connection.dialect.name])
            began()
            yield (tx := Transaction(connection, self.clock_offset_s))
        self._committed(tx)

    @contextmanager
    def write_new(self, own_tables: Collection[str], still: Callable[[Transaction], object]) -> Iterator[Transaction]:
        """Opens a transaction that first adds many rows to `own_tables`, which nobody sees until it commits.

        It takes its turn as late as it can, and raises OvertakenError unless `still` holds by then.
        """

        def check(tx: Transaction) -> None:
            if not still(tx):
                raise OvertakenError

        if self._is_sqlite:
            with self.write() as tx:
                check(tx)
                yield tx
            return
        with ExitStack() as turn, self.engine.begin() as connection:

            def take_turn() -> None:
                began = turn.enter_context(self._turn())
                connection.exec_driver_sql(TAKE_TURN_SQL)
                began()
                check(tx)

            connection.exec_driver_sql("BEGIN")
            check(tx := Transaction(connection, self.clock_offset_s))
            tx.put_off_turn(take_turn, own_tables)
            yield tx
            tx.take_turn()
        self._committed(tx)

    @contextmanager
    def write_alone(self) -> Iterator[Transaction]:
        """Gives a transaction whose statements each stand alone. On PostgreSQL, they wait for no turn."""
        with self.write() if self._is_sqlite else self.read(snapshot=False) as tx:
            yield tx

    def look_or_write(self, work: Callable[[Transaction], T]) -> T:
        """Does work that often writes nothing. It is tried on a snapshot, and done anew in a turn if it would write."""

        def refuse() -> None:
            raise _WouldWriteError

        with self.read() as tx, suppress(_WouldWriteError):
            tx.put_off_turn(refuse)
            return work(tx)
        with self.write() as tx:
            return work(tx)

    def in_turns(self, work: Callable[[Transaction], bool], for_s: float = math.inf) -> bool:
        """Does a piece of work in each turn while it says that more is left, or for a time. Tells if more is left."""
        deadline = time.monotonic() + for_s
        while (has_more := self.look_or_write(work)) and time.monotonic() < deadline:
            time.sleep(PAUSE_BETWEEN_TURNS_S)
        return has_more

    @contextmanager
    def _turn(self) -> Iterator[Callable[[], None]]:
        """Holds this process's lock. It gives a function to call once the database's own lock is held too."""
        times = [time.monotonic()]
        self._waiting_since[key := object()] = times[0]

        def began() -> None:
            times.append(time.monotonic())
            del self._waiting_since[key]

        try:
            with self._writer:
                yield began
                self.commits += 1
        finally:
            if self._waiting_since.pop(key, None) is None:
                self._note_turn(times[1] - times[0], time.monotonic() - times[1])

    def _note_turn(self, waited_s: float, held_s: float) -> None:
        if held_s > LONG_TURN_S:
            log.info("a write kept the others waiting", extra={"seconds": round(held_s, 1)})
        for watcher in self.turn_watchers:
            watcher(waited_s, held_s)

    def _committed(self, tx: Transaction) -> None:
        for action in tx.after_commit:
            action()
        for watcher in self.watchers:
            watcher(tx.changed_tables)

    def migrate(self) -> None:
        """Brings the tables up to the newest revision."""
        with self.write() as tx:
            if revision_of(tx) != hexrig_migrations.revisions()[-1]:
                upgrade(tx, "head")


def _engine(address: str | URL) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError) as error:
        raise InputError("is not an address such as postgresql://USER@HOST/NAME", "HEXRIG_DATABASE_URL") from error
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in NOW_SQL:
        raise InputError("must be a SQLite or PostgreSQL address", "HEXRIG_DATABASE_URL")
    if url.get_backend_name() == "postgresql":
        url = url.set(query={"connect_timeout": str(CONNECT_TIMEOUT_S), **url.query})
    try:
        return create_engine(url, pool_size=20, max_overflow=25, pool_use_lifo=True)
    except ImportError as error:
        raise InputError(f"{error}; install hexrig with its `production` extra", "HEXRIG_DATABASE_URL") from error


def revision_of(tx: Transaction) -> str | None:
    """Gives the database's revision, or None if it has none. One from a newer hexrig is an error."""
    if not inspect(tx.connection).has_table("alembic_version"):
        return None
    revision: str | None = tx.value(text("SELECT version_num FROM alembic_version"))
    if revision is not None and revision not in hexrig_migrations.revisions():
        raise InputError(f"the database is at revision {revision}, from a newer hexrig; upgrade hexrig")
    return revision


def upgrade(tx: Transaction, revision: str) -> None:
    """Runs the migrations up to a revision, within this transaction."""
    # Importing Alembic takes a fifth of a second, which most starts need not pay.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(Path(hexrig_migrations.__file__).parent).replace("%", "%%"))
    command.upgrade(config, revision)


def _configure_postgresql(connection: Any, _: object) -> None:
    connection.autocommit = True


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None
    for pragma in (
        f"busy_timeout={BUSY_TIMEOUT_S * 1000}",
        "journal_mode=WAL",
        "synchronous=FULL",
        "foreign_keys=ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
