"""Keeps a cell's process within its memory: it refuses what can't fit, and gives back what is no longer used."""

import ctypes
import gc
import os

LIMIT_VARIABLE = "HEXRIG_CELL_MEMORY_MB"
PR_SET_THP_DISABLE = 41


class OverMemoryError(Exception):
    """Work was not begun, since it is sure to pass the cell's limit on memory."""


def require_memory(what: str, least_bytes: int) -> None:
    """Raises OverMemoryError if `what` needs more than the cell may use. Outside a cell there is no limit."""
    least_mb, limit = least_bytes // 2**20, os.environ.get(LIMIT_VARIABLE)
    if limit and least_mb > int(limit):
        raise OverMemoryError(
            f"out of memory: {what} needs at least {least_mb} MB, over the limit of {limit} MB;"
            " state the case's need with memory_gb"
        )


def give_back_memory() -> None:
    """Frees garbage, and then the free pages of the heap, which is otherwise set to keep them."""
    libc = ctypes.CDLL(None)
    # The kernel would fill the holes again, to make huge pages of them.
    libc.prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    gc.collect()
    libc.malloc_trim(0)
