"""The types in which the tables of log rules are written.

A rule's phrases are templates, not regular expressions, so no entry can make matching slow. A phrase is
found anywhere in a message, in any case:

    ^  $          the message's start and end
    *             any text
    {name}        a word, path or identifier
    {name:n}      a decimal or hexadecimal number
    {name:text}   any text
    {name:aten}   an ATen op
    {name:serial} a phone's serial

`{node}`, `{op}` and `{code:n}` fill those fields of the diagnostic; other names go into its `values`.
"""

import re
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property

from hexrig.judging.diagnosis.lines import Level
from hexrig.result import Blame


class Area(Enum):
    """Where a fault lies. It decides which later lines are its consequences."""

    REJECTION = auto()
    COMPILER = auto()
    MEMORY = auto()
    SETUP = auto()
    DSP = auto()
    RUNTIME = auto()
    ADB = auto()
    PROCESS = auto()
    UNKNOWN = auto()


# A rejected op runs on the CPU, so it explains nothing unless a rule says so.
ANY_FAULT = frozenset(Area) - {Area.REJECTION}


class Role(IntEnum):
    """How much a line says, from least to most."""

    NOISE = auto()
    """Healthy runs print it too, or it repeats its neighbours."""
    ECHO = auto()
    """Something failed."""
    SYMPTOM = auto()
    """Which step failed, but not why."""
    CAUSE = auto()


@dataclass(frozen=True)
class Kind:
    """A kind of fault, with whose it is and what to do about it."""

    name: str
    blame: Blame
    area: Area
    advice: str | None = None


UNKNOWN = Kind("unknown", Blame.UNKNOWN, Area.UNKNOWN)


@dataclass(frozen=True, eq=False)
class Rule:
    """An entry of the rule tables: the phrases by which a line shows a kind of fault."""

    kind: Kind
    phrases: tuple[str, ...]
    role: Role = Role.CAUSE
    follows: frozenset[Area] = frozenset()
    """A fault in one of these areas explains the line."""
    codes: tuple[int, ...] = ()
    """If any, the rule holds only for these error codes."""
    level: Level = Level.UNSTATED
    """The lowest level at which the line counts."""
    fatal: bool = True
    constraint: str | None = None
    """In words, with the phrase's fields in braces."""
    advice: str | None = None
    """In place of the kind's."""


_FIELD = re.compile(r"(\{\w+(?::\w+)?\}|\*|^\^|\$$)")
_WORD_CHAR = r"[\w.:+/-]"
_SYNTAX = {"^": "^", "$": r"\.?$", "*": ".*?"}
_FIELD_TYPES = {
    "": rf"{_WORD_CHAR}{{0,300}}\w",
    "n": r"-?(?:0x[0-9a-f]{1,16}|\d{1,20}(?:\.\d+)?(?:e[+-]?\d+)?)(?!\d)",
    "text": ".+?",
    "aten": r"aten\.[\w.]{1,100}",
    "serial": r"(?=[\w.:-]{0,100}\d)[\w.:-]{4,100}",
}


class Phrase:
    """A rule's template, which is compiled when it is first needed."""

    def __init__(self, template: str) -> None:
        self._parts = [part for part in _FIELD.split(template) if part]
        self.needle = max((part for part in self._parts if not _FIELD.fullmatch(part)), key=len).lower().strip()
        """Its longest literal: a cheap test that spares compiling and running nearly every pattern."""

    def fields_in(self, text: str) -> dict[str, str] | None:
        """Gives the phrase's fields from a message, or None if the message does not hold it."""
        match = self._pattern.match(text)
        return match.groupdict() if match else None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # Each gap is atomic with what follows it, so a failed match never tries their combinations.
        pattern = "(?>" if self._parts[0] == "^" else "(?>.*?"
        if self._parts[0].startswith("{"):
            pattern += f"(?<!{_WORD_CHAR})"
        for part in self._parts:
            if part == "*" or part.endswith(":text}"):
                pattern += ")(?>"
            pattern += _translate(part)
        return re.compile(pattern + ")", re.IGNORECASE)


def _translate(part: str) -> str:
    if not _FIELD.fullmatch(part):
        return re.escape(part).replace(r"\ ", r"\s+")
    if part in _SYNTAX:
        return _SYNTAX[part]
    name, _, field_type = part[1:-1].partition(":")
    return f"(?P<{name}>{_FIELD_TYPES[field_type]})"
