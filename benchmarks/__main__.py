"""`python -m benchmarks [sweep] [service] [memory] [full-sweep]`; the first three by default."""

import os
import sys
from collections.abc import Callable
from functools import partial

from benchmarks import memory, service, sweep
from hexrig_workers.fingerprints import host_cpu

BENCHMARKS: dict[str, Callable[[], None]] = {
    "sweep": sweep.main,
    "service": service.main,
    "memory": memory.main,
    "full-sweep": partial(sweep.main, in_full=True),
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"unknown benchmark {unknown.pop()}; there are {', '.join(BENCHMARKS)}")
print(f"{len(os.sched_getaffinity(0))} cores of {host_cpu()}", flush=True)
for name in sys.argv[1:] or ("sweep", "service", "memory"):
    print(f"\n{name}", flush=True)
    BENCHMARKS[name]()
