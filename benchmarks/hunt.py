"""Hunts for an hour, and counts the faults that no built-in case shows and that plain ExecuTorch has too."""

import io
import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

from benchmarks.running import Running, report, running
from hexrig.fault import RegisteredFault
from hexrig.hunt import Hunt, HuntRequest, HuntState
from hexrig.hunting.vetting import is_error_or_wrong
from hexrig.judging.diagnosis.signature import mask
from hexrig.result import Verdict
from hexrig.runtime.settings import load_settings
from hexrig.toolchain import HOST_LIBRARIES
from hexrig_workers.toolchains.sdks import fetch_sdk

SDK = "2.51.0"
HOUR_S = 3600
EARLY = timedelta(minutes=10)
POLL_INTERVAL_S = 3
# `suite:found` is left out, since it holds what hunts have found.
WRITTEN_CASES = ["suite:ops", "suite:fusions", "suite:blocks", "suite:reports"]
MESSAGE_CHARS = 40
ADDED_BY_HEXRIG = re.compile(r" Then: | \(in ")
REPRO_TIMEOUT_S = 300


def main() -> None:
    """Hunts in a new home, then sweeps the built-in cases there, and runs the repro of each fault that they lack."""
    with running() as service:
        hunt = hunted(service, HuntRequest(budget_s=HOUR_S, sdks=[SDK], seed=1))
        if hunt.state is not HuntState.FINISHED:
            raise RuntimeError(f"the hunt did not finish: {hunt.reason}")
        report("cases tried in an hour", f"{hunt.tried:,}", "3,000 or more")
        report("what became of those that failed", str(hunt.failures))
        report("what they met", str(hunt.met))
        count_new_faults(service, hunt)


def hunted(service: Running, request: HuntRequest, is_enough: Callable[[Hunt], bool] = lambda _: False) -> Hunt:
    """Runs a hunt to its end, or cancels it once it has found enough."""
    hunt = service.client.start_hunt(request)
    while not hunt.state.has_ended:
        time.sleep(POLL_INTERVAL_S)
        if is_enough(hunt := service.client.hunt(hunt.id)):
            return service.client.cancel_hunt(hunt.id)
    return hunt


def count_new_faults(service: Running, hunt: Hunt) -> None:
    """Prints how many of a hunt's faults no built-in case shows, and which of those their repros do not show."""
    swept = service.run(cases=WRITTEN_CASES, sdks=[SDK])
    shown = {service.client.fault_of(result.id).id for result in swept if is_error_or_wrong(result)}
    new = [fault for fault in hunt.faults if fault.id not in shown]
    early = [fault for fault in new if fault.found_at - hunt.created_at <= EARLY]
    report("faults that it met", str(len(hunt.faults)))
    report(f"of them, shown by none of {len(swept):,} built-in cells", str(len(new)), "20 or more")
    report("of those, found in its first ten minutes", str(len(early)), "5 or more")
    report("their verdicts", str(dict(Counter(fault.verdict.value for fault in new))))
    report("their owners", str(dict(Counter(fault.owner.value for fault in new))))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        are_shown = list(pool.map(partial(_is_shown_by_its_repro, service), new))
    missed = [fault.id for fault, is_shown in zip(new, are_shown, strict=True) if not is_shown]
    report("not shown by their own repro.py", str(missed or "none"), "none")


def _is_shown_by_its_repro(service: Running, fault: RegisteredFault) -> bool:
    """Tells whether the script fails as the fault's result did: with wrong numbers, a crash or one of its messages."""
    root = fetch_sdk(SDK, load_settings().cache)
    environment = os.environ | {"QNN_SDK_ROOT": str(root), "LD_LIBRARY_PATH": str(root / HOST_LIBRARIES)}
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(service.client.repro(fault.result))).extractall(folder)
        command = [sys.executable, "repro.py"]
        ran = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, timeout=REPRO_TIMEOUT_S, check=False
        )
    output = mask(" ".join((ran.stdout + ran.stderr).decode(errors="replace").split()))
    errors = [each for each in service.client.result(fault.result).diagnostics if each.severity == "error"]
    if fault.verdict is Verdict.MISMATCH:
        return ran.returncode == 1 and "FAULT: " in output
    if any(each.kind == "crash" for each in errors):
        return ran.returncode < 0
    messages = (ADDED_BY_HEXRIG.split(each.message)[0].rpartition("ERROR:")[2] for each in errors)
    starts = (mask(" ".join(message.split()))[:MESSAGE_CHARS] for message in messages)
    return ran.returncode != 0 and any(start in output for start in starts)
