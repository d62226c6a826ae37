"""Takes a terminal's escape sequences and control characters out of text, such as an exception's message."""

import re

ESCAPE_SEQUENCE = re.compile(r"(?:\x1b|␛|\^\[)\[[0-?]{0,40}[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)")
"""A colour or a move of the cursor, also as a CI log or a pager shows it; or a title or a link."""
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def without_escapes(text: str) -> str:
    """Drops the escape sequences, and keeps the text that they coloured."""
    # Without a real escape character, `^[[a-z]` is more likely a pattern that the text quotes.
    return ESCAPE_SEQUENCE.sub("", text) if "\x1b" in text else text


def plain_text(text: str) -> str:
    """Drops the escape sequences, and replaces each other control character but a tab or the end of a line."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", without_escapes(text))
