"""Runs the benchmarks that `python -m benchmarks [NAME…]` names, or all but `full-sweep`."""

import os
import sys
from collections.abc import Callable
from functools import partial

from benchmarks import dashboard, load, memory, service, sweep, triage, waiting
from hexrig_workers.toolchains.fingerprints import host_cpu

BENCHMARKS: dict[str, Callable[[], None]] = {
    "sweep": sweep.main,
    "service": service.main,
    "waiting": waiting.main,
    "dashboard": dashboard.main,
    "load": load.main,
    "triage": triage.main,
    "memory": memory.main,
    "full-sweep": partial(sweep.main, in_full=True),
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"unknown benchmark {unknown.pop()}; there are {', '.join(BENCHMARKS)}")
print(f"{len(os.sched_getaffinity(0))} cores of {host_cpu()}", flush=True)
for name in sys.argv[1:] or [name for name in BENCHMARKS if name != "full-sweep"]:
    print(f"\n{name}", flush=True)
    BENCHMARKS[name]()
