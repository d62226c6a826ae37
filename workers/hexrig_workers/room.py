"""Shares a worker's memory among its slots, so that it claims only work that fits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from hexrig.values.memory import SMALL_CELL_MB, is_large
from hexrig.work import Lease

# A container's own limit, under cgroups v2 and v1.
LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def host_memory_mb() -> int:
    """Gives the host's memory, or its container's limit if that is less."""
    sizes = [psutil.virtual_memory().total]
    for path in LIMIT_FILES:
        with suppress(OSError, ValueError):
            sizes.append(int(path.read_text()))
    return int(min(sizes)) // 2**20


class Room:
    """A worker's memory, and what the leases that it holds need of it.

    A large lease has its memory set aside. Small ones never keep it out, since they end soon and it would wait for
    ever; but while it runs, they get only what it leaves.
    """

    def __init__(self, memory_mb: int) -> None:
        self._memory_mb = memory_mb
        self._needs: dict[int, int] = {}
        self._claiming = threading.Lock()

    @contextmanager
    def lease(self, claim: Callable[[int], Lease | None]) -> Iterator[Lease | None]:
        """Claims with the megabytes that are free, if there are enough for any work, and keeps the lease's share."""
        # Two claims at once would offer the same memory.
        with self._claiming:
            if lease := claim(self._free_mb()) if self._fits_small() else None:
                self._needs[lease.id] = lease.batch.limits.needed_mb
        try:
            yield lease
        finally:
            if lease:
                del self._needs[lease.id]

    def _free_mb(self) -> int:
        return max(0, self._memory_mb - sum(filter(is_large, list(self._needs.values()))))

    def _fits_small(self) -> bool:
        needs = list(self._needs.values())
        small = sum(not is_large(each) for each in needs)
        return small == len(needs) or (small + 1) * SMALL_CELL_MB <= self._free_mb()
