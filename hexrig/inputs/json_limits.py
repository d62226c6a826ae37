"""Limits on a JSON document, checked before it is parsed: parsing takes up to a hundred times its size in memory."""

import re
from itertools import accumulate

from hexrig.errors import InputError

MAX_VALUES = 500_000
MAX_DEPTH = 64

_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_SURROGATE_PAIR = re.compile(rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F]")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def check_json(document: bytes) -> None:
    """Refuses a document that has too many values, is nested too deeply, or holds half of a surrogate pair."""
    unescaped = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    too_many = InputError(f"the body has more than the limit of {MAX_VALUES:,} values")
    # A value and its key have two quotes each.
    if unescaped.count(b'"') > 4 * MAX_VALUES:
        raise too_many
    structure = b"".join(unescaped.split(b'"')[::2])
    if sum(map(structure.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise too_many
    brackets = structure.translate(None, _ALL_BUT_BRACKETS)[: 2 * MAX_VALUES]
    if max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0) > MAX_DEPTH:
        raise InputError(f"the body is nested deeper than the limit of {MAX_DEPTH} levels")
    if _SURROGATE.search(unescaped) and _SURROGATE.search(_SURROGATE_PAIR.sub(b"", unescaped)):
        raise InputError("the body has half of a UTF-16 surrogate pair, which is no character")
