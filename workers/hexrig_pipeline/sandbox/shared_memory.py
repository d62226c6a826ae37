"""Lets a confined case's forked workers, such as a DataLoader's, do without /dev/shm, which the whole host shares.

Python keeps its locks there, and torch the tensors that it sends, for which it also opens a socket. Instead, a lock
lies in memory that only the case's own processes inherit, and a tensor goes through the pipe by value.
"""

import ctypes
import mmap
from multiprocessing import synchronize
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace
from typing import Any

import torch

SEMAPHORE_BYTES = 32
BETWEEN_PROCESSES = 1

_libc = ctypes.CDLL(None, use_errno=True)
_NamedLock: Any = vars(synchronize)["_multiprocessing"].SemLock
# A lock holds only its semaphore's address, so the memory must never be freed.
_semaphores: list[mmap.mmap] = []


def do_without_shared_files() -> None:
    """Changes how `multiprocessing` makes locks and sends tensors, in this process and those that it forks."""
    vars(synchronize)["_multiprocessing"] = SimpleNamespace(SemLock=_lock)
    reducers = vars(ForkingPickler)["_extra_reducers"]
    for kind in [kind for kind, reducer in reducers.items() if reducer.__module__.startswith("torch.")]:
        del reducers[kind]
    # A DataLoader's worker stacks each batch into such a storage.
    torch.UntypedStorage._new_shared = classmethod(lambda kind, size, **_: kind(size))  # type: ignore[assignment,method-assign]


def _lock(kind: int, value: int, max_value: int, name: str, is_only_inherited: bool) -> Any:
    if not is_only_inherited:
        # A spawned process finds a lock by its name, so the sandbox refuses this one.
        return _NamedLock(kind, value, max_value, name, is_only_inherited)
    _semaphores.append(mmap.mmap(-1, SEMAPHORE_BYTES))
    address = ctypes.addressof(ctypes.c_char.from_buffer(_semaphores[-1]))
    if _libc.sem_init(ctypes.c_void_p(address), BETWEEN_PROCESSES, ctypes.c_uint(value)):
        raise OSError(ctypes.get_errno(), "sem_init failed")
    return _NamedLock._rebuild(address, kind, max_value, None)
