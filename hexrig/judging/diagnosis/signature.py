"""Makes a fault's signature, which is the same for that fault in any case and on any host."""

import hashlib
import re

_MASKS = (
    (re.compile(r"(?<![\w.~-])(?:[a-zA-Z]:|[\w.~-]*+)(?:[/\\]++[\w.+@~-]++)++"), "PATH"),
    (re.compile(r"\b(?:0x[0-9a-fA-F]++|(?=[a-f]*+\d)[0-9a-f]{6,}+)\b"), "N"),
    (re.compile(r"\bv?\d++(?:[._]\d++)*+(?:e[+-]?\d++)?"), "N"),
    (re.compile(r"(?<=[a-z])(?:_\d++)++\b"), ""),
    # Shapes of any rank.
    (re.compile(r"-?N(?:[, x]++-?N)*+"), "N"),
)


def mask(text: str) -> str:
    """Blanks out what differs between two cases: paths, addresses, sizes and node numbers."""
    for pattern, replacement in _MASKS:
        text = pattern.sub(replacement, text)
    return text


def signature(kind: str, code: int | None, *facts: str | None) -> str:
    """Joins a fault's kind, its error code and a digest of its other facts."""
    digest = hashlib.sha256("\n".join(fact or "" for fact in facts).encode()).hexdigest()[:12]
    return f"{kind}:{digest}" if code is None else f"{kind}:{code}:{digest}"
