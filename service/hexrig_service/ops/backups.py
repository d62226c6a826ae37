"""Backs a service up, and restores it. A backup is laid out as a home: the database as SQLite, and the artifacts.

So it is the same for both databases, and restoring one is also how a lab moves from SQLite to PostgreSQL.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Integer, MetaData, Table, func, insert, inspect, select

from hexrig.errors import InputError
from hexrig.runtime.settings import Settings
from hexrig.runtime.transport import blob_of
from hexrig_service.store.artifacts import ArtifactStore, UnreadableArtifactError
from hexrig_service.store.database import DATABASE_FILE, Database, Transaction, revision_of, upgrade

ROWS_AT_ONCE = 2000
VERSION_TABLE = "alembic_version"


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
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = folder / f"{DATABASE_FILE}.partial"
    for left_over in folder.glob(f"{partial.name}*"):
        left_over.unlink()
    partial.touch(mode=0o600)
    with closing(Database.of(settings)) as source, closing(Database.at(partial)) as target:
        rows = _copy_database(source, target)
    # After the rows: an artifact is stored before anything names it.
    artifacts = _copy_artifacts(settings.home, folder)
    for left_over in folder.glob(f"{DATABASE_FILE}-*"):
        left_over.unlink()
    partial.replace(folder / DATABASE_FILE)
    os.sync()
    return Copied(rows, artifacts)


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
        artifacts = _copy_artifacts(folder, settings.home)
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


def _copy_artifacts(source_home: Path, target_home: Path) -> int:
    target = ArtifactStore(target_home / "artifacts")
    count = 0
    for path in _artifacts_in(source_home):
        # It removes a damaged copy.
        with suppress(UnreadableArtifactError):
            target.sound_path(path.name)
            continue
        with target.incoming() as file:
            try:
                # With its time of last use, by which retention goes.
                shutil.copy2(path, file.name)
            except FileNotFoundError:
                continue
            if blob_of(Path(file.name)).digest != path.name:
                raise InputError(f"{path} is damaged: its content is not what its name says. Remove it, and go on")
            target.path(path.name).parent.mkdir(exist_ok=True)
            os.link(file.name, target.path(path.name))
        count += 1
    return count


def _artifacts_in(home: Path) -> Iterator[Path]:
    return home.glob(f"artifacts/??/{'[0-9a-f]' * 64}")
