"""Cuts out the part of a log that a page shows."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from hexrig.judging.diagnosis import decode_log

MAX_LINE_CHARS = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Line(NamedTuple):
    """A line of a log as it is shown, numbered from 1."""

    number: int
    text: str
    is_marked: bool


@dataclass(frozen=True)
class Log:
    """A log's lines, with the numbers of those that diagnostics point to."""

    texts: list[str]
    marked: Collection[int]

    @classmethod
    def of(cls, data: bytes, marked: Collection[int]) -> "Log":
        """Splits a log's bytes into lines. Lines are numbered as diagnostics number them: only a line feed ends one."""
        text = decode_log(data).removesuffix("\n")
        return cls(text.split("\n") if text else [], marked)

    def around(self, number: int, reach: int, only: bool = False) -> list[Line]:
        """Gives the lines within `reach` of a line. With `only`, that line is marked and no other."""
        marked = [number] if only else self.marked
        numbers = range(max(number - reach, 1), min(number + reach, len(self.texts)) + 1)
        return [Line(at, _shown(self.texts[at - 1]), at in marked) for at in numbers]


def _shown(text: str) -> str:
    plain = _COLOUR.sub("", text[: 2 * MAX_LINE_CHARS]).rstrip()
    return plain if len(plain) <= MAX_LINE_CHARS else f"{plain[:MAX_LINE_CHARS]}…"
