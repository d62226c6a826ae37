"""Writes GitHub's Markdown, in which users' text stays text: no markup, link, mention or new line comes of it."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from hexrig.values.escapes import without_escapes

WORD_JOINER = "\u2060"
_SPACE = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
# An underscore inside a word is no markup, and op names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, references, addresses and emoji in the rendered text, so a backslash does not stop it.
_LINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=//|[\w+-]+:)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)


def escape(text: str) -> str:
    """Makes any text one line that GitHub shows as it is."""
    plain = _LINKED.sub(rf"\g<0>{WORD_JOINER}", _one_line(text))
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", plain)).replace("|", "&#124;")


def code(text: str) -> str:
    """Puts any text into a code span, on one line."""
    plain = _one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", plain)), default=0))
    padding = " " if "`" in plain else ""
    return f"{fence}{padding}{plain}{padding}{fence}" if plain else ""


def link(text: str, address: str) -> str:
    """Writes a link, with its text escaped and its address quoted."""
    return f"[{escape(text)}]({quote(address, safe=':/?#=%@+,;&').replace('&', '&amp;')})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Writes a table. Its cells must be Markdown already, as from `escape` or `code`."""
    lines = (" | ".join(map(_in_table, row)) for row in (header, ["---"] * len(header), *rows))
    return "\n".join(f"| {line} |" for line in lines)


def _in_table(cell: str) -> str:
    """A bar ends a cell even inside a code span."""
    return cell.replace("|", r"\|")


def _one_line(text: str) -> str:
    return _SPACE.sub(" ", without_escapes(text)).strip()
