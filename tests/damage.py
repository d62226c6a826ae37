"""Ways in which a file is damaged on its disk."""

from collections.abc import Callable
from pathlib import Path

ZEROED_BYTES = 68

Damage = Callable[[Path], None]


def zero_some_bytes(path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(ZEROED_BYTES))


def truncate(path: Path) -> None:
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size // 2)


def remove(path: Path) -> None:
    path.unlink()


DAMAGES = (zero_some_bytes, truncate, remove)
