"""Makes system calls that the standard library lacks. Their numbers are x86-64's, the QNN compiler's only host."""

import ctypes
import os
from typing import Any

SYS_MEMFD_CREATE, SYS_PIDFD_OPEN = 319, 434
MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def system_call(name: str, number: int, *arguments: Any) -> int:
    """Makes a system call by its number. If it fails, raises an OSError that mentions `name`."""
    wide = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    result: int = _libc.syscall(*wide)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def open_process(pid: int) -> int:
    """Gives a descriptor that becomes readable when a process ends. conda's Python lacks `os.pidfd_open`."""
    return system_call("pidfd_open", SYS_PIDFD_OPEN, pid, 0)


def open_memory_file(name: str) -> int:
    """Gives the descriptor of a new file in memory. conda's Python lacks `os.memfd_create`."""
    return system_call("memfd_create", SYS_MEMFD_CREATE, name.encode(), MFD_CLOEXEC)
