"""Gives the memory that a process no longer uses back to the host."""

import ctypes
import gc


def give_back_memory() -> None:
    """Frees garbage, and then the free pages of the heap, which is otherwise set to keep them."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
