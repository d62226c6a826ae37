"""Makes system calls that the standard library lacks. Their numbers are x86-64's, the QNN compiler's only host."""

import ctypes
import os
from typing import Any

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def system_call(name: str, number: int, *arguments: Any) -> int:
    """Makes a system call by its number. If it fails, raises an OSError that mentions `name`."""
    wide = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    result: int = _libc.syscall(*wide)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result
