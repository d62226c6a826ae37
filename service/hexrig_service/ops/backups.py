"""Backs a service up, and restores it. A backup is laid out as a home: the database as SQLite, and the artifacts.

So it is the same for both databases and both storages, and
restoring one is also how a lab moves from SQLite to PostgreSQL.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Integer, MetaData, Table, func, insert, inspect, select
from sqlalchemy.exc import DBAPIError

from hexrig.errors import InputError, LabError
from hexrig.runtime.settings import Settings
from hexrig_service.ops.moving import copy_artifact
from hexrig_service.store.artifacts import storage_of
from hexrig_service.store.database import DATABASE_FILE, Database, Transaction, revision_of, upgrade
from hexrig_service.store.folder_storage import FolderStorage
from hexrig_service.store.storage import Storage

ROWS_AT_ONCE = 2000
VERSION_TABLE = "alembic_version"
# With less room than this, SQLite may fail in words that do not name the cause.
NEARLY_FULL_BYTES = 2**20


class Copied(NamedTuple):
    """How many rows and artifacts a backup or a restore has copied."""

    rows: int
    artifacts: int


def back_up(settings: Settings, folder: Path) -> Copied:
    """Copies the database and the artifacts into a folder.

    The service may be running. Into an earlier backup, it copies only the new artifacts.
    """
    if folder.resolve().is_relative_to(settings.home.resolve()):
        raise InputError(f"{folder} is inside the home itself; choose a folder on another disk")
    if not (settings.database_url or (settings.home / DATABASE_FILE).exists()):
        raise InputError(f"{settings.home} holds no database; set HEXRIG_HOME, or HEXRIG_DATABASE_URL")
    if (folder / "service.lock").exists():
        raise InputError(f"{folder} has been used as a home, whose data this would replace; choose another folder")
    partial = folder / f"{DATABASE_FILE}.partial"
    with _naming_a_full_disk(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for left_over in folder.glob(f"{partial.name}*"):
            left_over.unlink()
        partial.touch(mode=0o600)
        with closing(Database.of(settings)) as source, closing(Database.at(partial)) as target:
            rows = _copy_database(source, target)
        # After the rows: an artifact is stored before anything names it.
        artifacts = _copy_artifacts(storage_of(settings), FolderStorage(folder))
        for left_over in folder.glob(f"{DATABASE_FILE}-*"):
            left_over.unlink()
        partial.replace(folder / DATABASE_FILE)
    os.sync()
    return Copied(rows, artifacts)


@contextmanager
def _naming_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, DBAPIError, LabError) as error:
        if not _is_from_full_disk(error, folder):
            raise
        cause = f"the disk of {folder} is full, or its quota is used up"
        raise LabError(f"the backup is not whole: {cause}. Free some room, or choose another folder") from error


def _is_from_full_disk(error: BaseException, folder: Path) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    if isinstance(error, DBAPIError) and getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL":
        return True
    return shutil.disk_usage(folder).free < NEARLY_FULL_BYTES


def restore(settings: Settings, folder: Path) -> Copied:
    """Copies a backup into an empty database and its home.

    The rows come last and all at once, so a restore that was cut can be run again.
    """
    if not (folder / DATABASE_FILE).is_file():
        raise InputError(f"{folder} is no whole backup: it has no {DATABASE_FILE}")
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=settings.home) as scratch, closing(Database.of(settings)) as target:
        with target.read() as tx:
            _check_empty(tx)
        artifacts = _copy_artifacts(FolderStorage(folder), storage_of(settings))
        os.sync()
        # SQLite writes beside a file that it opens, and the backup may be read-only.
        copy = shutil.copyfile(folder / DATABASE_FILE, Path(scratch, DATABASE_FILE))
        with closing(Database.at(copy)) as source:
            rows = _copy_database(source, target)
        target.migrate()
    return Copied(rows, artifacts)


def _copy_database(source: Database, target: Database) -> int:
    """Copies every table, and counts the rows.

    It keeps the source's revision, so that a backup before an upgrade migrates nothing.
    """
    with source.read() as reading, target.write() as writing:
        if (revision := revision_of(reading)) is None:
            raise InputError("the database holds no data of hexrig's")
        _check_empty(writing)
        for table in reversed(_tables(writing, with_version=True)):
            table.drop(writing.connection)
        upgrade(writing, revision)
        targets = {table.name: table for table in _tables(writing)}
        return sum(_copy_table(reading, table, writing, targets[table.name]) for table in _tables(reading))


def _tables(tx: Transaction, with_version: bool = False) -> list[Table]:
    """Lists a database's tables, each after those that it refers to."""
    found = MetaData()
    found.reflect(tx.connection)
    return [table for table in found.sorted_tables if with_version or table.name != VERSION_TABLE]


def _check_empty(tx: Transaction) -> None:
    """Refuses a database that holds any data. What a service writes just by being started does not count."""
    is_foreign = not inspect(tx.connection).has_table(VERSION_TABLE)
    for table in _tables(tx):
        if is_foreign or (table.name not in ("presences", "sessions") and tx.first(select(table).limit(1))):
            raise InputError(f"the database is not empty: it has {table.name}. Restore into a new home or database")


def _copy_table(reading: Transaction, source: Table, writing: Transaction, target: Table) -> int:
    count = 0
    for rows in reading.run(select(source).execution_options(yield_per=ROWS_AT_ONCE)).partitions():
        writing.run_each(insert(target), [row._asdict() for row in rows])
        count += len(rows)
    if count and writing.connection.dialect.name == "postgresql" and isinstance(_id_type(target), Integer):
        writing.run(select(func.setval(func.pg_get_serial_sequence(target.name, "id"), func.max(target.c.id))))
    return count


def _id_type(table: Table) -> object:
    return table.c.id.type if "id" in table.c else None


def _copy_artifacts(source: Storage, target: Storage) -> int:
    return sum(copy_artifact(source, target, stored) for stored in source)
