"""Finds the rule for one message."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from hexrig.judging.diagnosis import first_release
from hexrig.judging.diagnosis.lines import Level
from hexrig.judging.diagnosis.rule import Phrase, Rule
from hexrig.judging.diagnosis.rules import RULES

_CODE = re.compile(
    r"(?:\berr(?:or)?(?: ?code)?|status|\bresult|\bfailed)[ :=,(]{1,4}(0x[0-9a-f]{1,8}|\d{1,10})\b(?![.:]\d)"
    r"|(?:: |symbols )(\d{4,5}|0x[0-9a-f]{1,8})\.?$",
    re.IGNORECASE,
)


class Match(NamedTuple):
    """A rule that holds for a message, with the fields and the error code that were read from it."""

    rule: Rule
    fields: Mapping[str, str]
    code: int | None


# Every healthy log repeats the same few warnings.
@lru_cache(maxsize=1024)
def match_rule(text: str, level: Level, as_formerly: bool = False) -> Match | None:
    """Finds the first rule of the table that holds for a message at this level; if asked, as release 0.1.0 did."""
    folded = " ".join(text.lower().split())
    for needle, phrase, rule in _phrases(level, as_formerly):
        if needle in folded and (fields := phrase.fields_in(text)) is not None:
            code = _integer(fields.pop("code")) if "code" in fields else error_code(text, as_formerly)
            if not rule.codes or code in rule.codes:
                return Match(rule, fields, code)
    return None


def error_code(text: str, as_formerly: bool = False) -> int | None:
    """Reads the first error code from a message, if it has one. Zero is no error, so it is passed over."""
    if as_formerly:
        return _integer(first[1] or first[2]) if (first := first_release.CODE.search(text)) else None
    return next(filter(None, (_integer(match[1] or match[2]) for match in _CODE.finditer(text))), None)


def _integer(number: str) -> int | None:
    try:
        return int(number, 16 if "x" in number.lower() else 10)
    except ValueError:
        return None


@cache
def _phrases(level: Level, as_formerly: bool) -> list[tuple[str, Phrase, Rule]]:
    left_out = first_release.LATER_PHRASES if as_formerly else ()
    rules = (rule for rule in RULES if rule.level <= level)
    phrases = [(Phrase(template), rule) for rule in rules for template in rule.phrases if template not in left_out]
    return [(phrase.needle, phrase, rule) for phrase, rule in phrases]
