"""Runs the benchmarks that `python -m benchmarks [NAME…]` names, or all but the long ones."""

import os
import sys
from collections.abc import Callable

from benchmarks import (
    capacity,
    dashboard,
    hunt,
    injected_faults,
    large_job,
    load,
    memory,
    service,
    sweep,
    triage,
    waiting,
)
from hexrig_workers.toolchains.fingerprints import host_cpu

BENCHMARKS: dict[str, Callable[[], None]] = {
    "sweep": sweep.main,
    "service": service.main,
    "waiting": waiting.main,
    "dashboard": dashboard.main,
    "capacity": capacity.main,
    "load": load.main,
    "large-job": large_job.main,
    "triage": triage.main,
    "memory": memory.main,
}
LONG_ONES: dict[str, Callable[[], None]] = {
    "hunt": hunt.main,
    "injected-faults": injected_faults.main,
}
ALL = BENCHMARKS | LONG_ONES

if unknown := set(sys.argv[1:]) - ALL.keys():
    sys.exit(f"unknown benchmark {unknown.pop()}; there are {', '.join(ALL)}")
print(f"{len(os.sched_getaffinity(0))} cores of {host_cpu()}", flush=True)
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}", flush=True)
    ALL[name]()
