"""How much memory a cell needs, and how that is spelled."""

import re

from hexrig.errors import InputError

MB_IN_GB = 1024
SMALL_CELL_MB = 1024
"""What torch, ExecuTorch and an SDK take with a small model."""
LARGE_ABOVE_MB = 2048
"""A worker has this much for each of its slots, so only a cell that needs more must have memory set aside."""
# The pipeline, ExecuTorch's reader, its runtime and the backend each hold a copy of a program's weights.
COPIES_OF_MODEL = 4
# Python alone takes about this much, so a smaller number without a unit was meant as gigabytes.
LEAST_LIKELY_MB = 100
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(?:([mg])(?:i?b?))?", re.IGNORECASE)


def in_megabytes(value: object) -> object:
    """Reads a typed amount of memory, such as `8G`, `1.5 GB` or `4096`. What is not text is left as it is."""
    if not isinstance(value, str):
        return value
    if not (amount := _AMOUNT.fullmatch(value.strip().replace("_", ""))):
        raise InputError(f"{value!r} is not an amount of memory, such as 8G, 1.5GB or 4096M")
    return round(float(amount[1]) * (MB_IN_GB if amount[2] in ("g", "G") else 1))


def refuse_unmarked_gigabytes(value: object, field: str) -> None:
    """Refuses a number without a unit that is too few megabytes to have been meant as such."""
    amount = _AMOUNT.fullmatch(str(value).strip())
    if amount and not amount[2] and 0 < float(amount[1]) < LEAST_LIKELY_MB:
        raise InputError(f"the unit is MB, and no cell runs in {amount[1]} MB; for gigabytes write {amount[1]}G", field)


def is_large(needed_mb: int) -> bool:
    """Tells whether a cell that needs this much takes more than one slot's share of a worker."""
    return needed_mb > LARGE_ABOVE_MB


def need_of_model_file(size: int) -> int:
    """Estimates the megabytes that it takes to run a .pte or .pt2 of so many bytes, or gives 0 for a small one."""
    needed_mb = SMALL_CELL_MB + COPIES_OF_MODEL * size // 2**20
    return needed_mb if is_large(needed_mb) else 0


def spell_memory(megabytes: int) -> str:
    """Spells an amount of memory in gigabytes, such as `7.6 GB`."""
    return f"{round(megabytes / MB_IN_GB, 1):,g} GB"
