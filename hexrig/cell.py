"""What identifies a cell: one case and recipe, on one SoC with one toolchain, run in one place."""

from operator import attrgetter
from typing import NamedTuple

from hexrig.record import OpenEnum, Record


class RunOn(OpenEnum):
    """Where a cell's program is to run."""

    EMULATOR = "emulator"
    DEVICE = "device"
    NONE = "none"


class CellKey(NamedTuple):
    """Identifies a cell across jobs. The case's digest is no part of it, so an edited case keeps its history."""

    case: str
    recipe: str
    soc: str
    build: str
    sdk: str
    runtime_sdk: str
    run_on: RunOn

    @classmethod
    def of(cls, source: object) -> "CellKey":
        """Gives the key of anything that has these attributes, such as a result or a row."""
        return cls._make(_key_values(source))


_key_values = attrgetter(*CellKey._fields)


class CellMention(Record):
    """A cell as an answer names it. The last three fields are None only in what release 0.1.0 wrote without them."""

    case: str
    recipe: str
    soc: str
    sdk: str
    build: str | None = None
    runtime_sdk: str | None = None
    run_on: RunOn | None = None
