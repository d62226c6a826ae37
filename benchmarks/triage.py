"""Times two triages without remedies: of a fault buried in a network, and of MiniLM at 8a8w."""

import time
from pathlib import Path
from typing import Any

from benchmarks.running import Running, report, running
from hexrig.findings import Triage, TriageRequest

POLL_INTERVAL_S = 0.25


def main() -> None:
    """Triages both cases, and prints what each triage found and how long it took."""
    buried = {"id": "buried_fault", "source": Path(__file__).with_name("buried_fault.py").read_text()}
    with running() as service:
        triage, seconds = _triaged(service, buried)
        if not (triage.reduced and triage.location):
            raise RuntimeError(f"the buried fault was not found: {triage.location_note or triage.reduced_note}")
        report("a buried fault: its first bad node", str(triage.location.first_bad), "upsample_nearest2d")
        report("reduced", f"{triage.reduced.original_ops} ops to {len(triage.reduced.nodes)}", "3 or fewer")
        report("its whole triage", f"{seconds:.0f} s", "under 300 s")

        triage, seconds = _triaged(service, "model/minilm")
        report("MiniLM at 8a8w", triage.location.summary if triage.location else str(triage.location_note))
        report("whose fault", triage.conclusion.summary)
        report("reduced", f"to {len(triage.reduced.nodes)} ops" if triage.reduced else str(triage.reduced_note))
        report("its whole triage", f"{seconds:.0f} s")


def _triaged(service: Running, case: Any) -> tuple[Triage, float]:
    (result,) = service.run(cases=[case], precisions=["8a8w"], sdks=["2.51.0"])
    started = time.monotonic()
    triage = service.client.start_triage(result.id, TriageRequest(remedies=False))
    while not triage.state.has_ended:
        time.sleep(POLL_INTERVAL_S)
        triage = service.client.triage(triage.id)
    return triage, time.monotonic() - started
