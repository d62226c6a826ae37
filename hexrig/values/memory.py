"""How much memory a cell needs, and how that is spelled."""

MB_IN_GB = 1024
SMALL_CELL_MB = 1024
"""What torch, ExecuTorch and an SDK take with a small model."""
LARGE_ABOVE_MB = 2048
"""A worker has this much for each of its slots, so only a cell that needs more must have memory set aside."""
# The pipeline, ExecuTorch's reader, its runtime and the backend each hold a copy of a program's weights.
COPIES_OF_MODEL = 4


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
