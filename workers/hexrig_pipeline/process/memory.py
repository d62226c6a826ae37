"""Keeps a cell's process within its memory: it refuses what can't fit, and gives back what is no longer used."""

import ctypes
import gc
import math

PR_SET_THP_DISABLE = 41


class OverMemoryError(Exception):
    """Work was not begun, since it is sure to pass the cell's limit on memory."""


class CellMemory:
    """The cell's limit on memory, which the worker's watchdog holds. Outside a cell there is none."""

    limit_mb: float = math.inf

    def require(self, what: str, least_bytes: int) -> None:
        """Raises OverMemoryError if `what` needs more than the cell may use."""
        if (least_mb := least_bytes // 2**20) > self.limit_mb:
            raise OverMemoryError(
                f"out of memory: {what} needs at least {least_mb} MB, over the limit of {self.limit_mb} MB;"
                " state the case's need with memory_gb"
            )


cell_memory = CellMemory()


def give_back_memory() -> None:
    """Frees garbage, and then the free pages of the heap, which is otherwise set to keep them."""
    libc = ctypes.CDLL(None)
    # The kernel would fill the holes again, to make huge pages of them.
    libc.prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    gc.collect()
    libc.malloc_trim(0)
