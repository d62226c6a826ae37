"""Spells a count with its noun."""


def counted(count: int, noun: str) -> str:
    """Spells a count with its noun, such as `1 cell` or `1,200 cells`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
