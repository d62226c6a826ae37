"""Reads what people type into a search, and tells what it finds. Cases, failures, faults and jobs share it."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

# An op as code and logs spell it, such as `torch.mean`, `aten::mean.out`, `aten.add.Tensor` or `F.gelu()`.
_OP = re.compile(
    r"(?:(?:torch|ops|aten|nn|functional|f|tensor|linalg|special|fft)(?:\.|::))+([\w*?]+)(?:\.\w+)?(?:\(.*)?"
)
_CACHED_TEXTS = 2**16


class Search:
    """Words that must all occur, in any order and letter case. `-` and `_` are alike, and `*` and `?` are globs."""

    def __init__(self, typed: str = "") -> None:
        self.text = typed.strip()
        self.words = [_bare(word) for word in re.sub(r"\s*=\s*", "=", self.text).casefold().split()]
        """Each as `folded` spells it, with an op cut down to its bare name."""
        self._missing_in = lru_cache(_CACHED_TEXTS)(self._missing)

    def __bool__(self) -> bool:
        return bool(self.words)

    def finds(self, *texts: str | None) -> bool:
        """Tells whether each word occurs in one of these texts."""
        return not frozenset(self.words).intersection(*(self._missing_in(text) for text in texts if text))

    def _missing(self, text: str) -> frozenset[str]:
        plain = folded(text)
        return frozenset(word for word in self.words if not _occurs(word, plain))


def folded(text: str) -> str:
    """Spells a text as a search compares it."""
    return text.casefold().replace("_", "-")


def _bare(word: str) -> str:
    op = _OP.fullmatch(word)
    return folded(op[1].strip("_") or word if op else word)


def _occurs(word: str, text: str) -> bool:
    """Tells whether a word is part of a text. A glob must fit whole parts of it, between slashes."""
    if "*" in word or "?" in word:
        return fnmatchcase(f"/{text}/", f"*/{word.strip('/').replace('[', '[[]')}/*")
    return word in text
