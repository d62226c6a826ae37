"""Lets other processes find a home's embedded service, through files that it locks.

Locks die with their holders, so nothing goes stale.

service.lock   held by the one service
service.json   its address and token; locked by it, so an unlocked one is a dead service's
clients.lock   shared by the commands that use it; a transient service ends when none does
"""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from hexrig.errors import InputError

BUSY_STATUS = 75
"""The exit status of a transient service that found another in its home."""


@dataclass(frozen=True)
class Address:
    """Where a running embedded service listens, with its admin token and its process."""

    url: str
    token: str = field(repr=False)
    pid: int
    transient: bool


def try_lock(file: IO[str], kind: int = fcntl.LOCK_EX) -> bool:
    """Locks a file without waiting, and tells whether that worked."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Home:
    """The folder that holds an embedded service's data, locks and address."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.open("clients.lock").close()
        except OSError as error:
            raise InputError(f"can't use {folder}: {error.strerror}", "HEXRIG_HOME") from error

    def open(self, name: str) -> IO[str]:
        """Opens a file that only this user can read, and makes it if need be."""
        return os.fdopen(os.open(self.folder / name, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+")

    def admin_token(self) -> str:
        """Gives the admin token, which is made once so that it outlives a restart.

        Call it with the service's lock held.
        """
        with self.open("admin-token") as file:
            file.seek(0)
            if not (token := file.read().strip()):
                file.write(token := f"hxr_{secrets.token_urlsafe(32)}")
        return token

    def address(self) -> Address | None:
        """Gives the running service's address, or None if none is running."""
        try:
            with (self.folder / "service.json").open() as file:
                return None if try_lock(file, fcntl.LOCK_SH) else Address(**json.load(file))
        except FileNotFoundError:
            return None

    @contextmanager
    def published(self, address: Address) -> Iterator[None]:
        """Lets other processes find the service at this address for as long as the block runs."""
        with self.open("service.json.new") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.truncate(0)
            json.dump(asdict(address), file)
            file.flush()
            (self.folder / "service.json.new").replace(self.folder / "service.json")
            try:
                yield
            finally:
                (self.folder / "service.json").unlink(missing_ok=True)
