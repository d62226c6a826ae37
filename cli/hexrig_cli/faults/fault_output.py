"""Prints faults and hunts in a terminal."""

import time
from collections.abc import Sequence
from pathlib import Path

from hexrig.client import Client
from hexrig.exit_status import ExitStatus
from hexrig.fault import RegisteredFault
from hexrig.hunt import Hunt, HuntState
from hexrig.reports.fault_report import headline, op_names
from hexrig.reports.phrases import shortened
from hexrig.values.counts import counted
from hexrig_cli.output.files import STDOUT, write_json
from hexrig_cli.output.terminal import print_table, say

POLL_INTERVAL_S = 4.0
PROGRESS_INTERVAL_S = 30.0
MAX_SUMMARY_CHARS = 110


def print_faults(faults: Sequence[RegisteredFault]) -> None:
    """Prints a table with a row for each fault."""
    rows = [
        (
            f"{fault.id}{' new' * fault.new}",
            fault.verdict,
            op_names(fault),
            fault.owner,
            fault.sdk_range,
            f"{fault.cells:,}",
            shortened(fault.summary, MAX_SUMMARY_CHARS),
        )
        for fault in faults
    ]
    if rows:
        print_table(("fault", "verdict", "ops", "owner", "SDKs", "cells", ""), rows)
    say(f"{counted(len(faults), 'fault')}; no built-in case has shown {sum(fault.new for fault in faults)}.", "bold")


def print_fault(fault: RegisteredFault) -> None:
    """Prints all that is known of a fault, with its smallest case last."""
    say(headline(fault), "bold")
    facts = {
        "what happens": fault.summary,
        "whose": fault.owner_summary,
        "conditions": "\n".join(fault.conditions),
        "SDKs": fault.sdk_range,
        "SoCs": ", ".join(fault.socs),
        "recipes": ", ".join(fault.recipes),
        "builds": ", ".join(fault.builds),
        "ran on": ", ".join(fault.executors),
        "cases": ", ".join(fault.cases),
        "models": ", ".join(fault.models),
        "known issue": fault.known_issue.reason if fault.known_issue else "",
        "to run it": f"hexrig run {fault.case} --sdk {fault.sdks[-1]}",
        "its repro": f"hexrig repro {fault.result}",
    }
    print_table(("", ""), [(name, value) for name, value in facts.items() if value])
    if fault.source:
        say(f"\n{fault.source}")


def hunt_line(hunt: Hunt) -> str:
    """Sums a hunt up in a line."""
    new = sum(fault.new for fault in hunt.faults)
    found = f"{counted(hunt.tried, 'case')} tried, {counted(len(hunt.faults), 'fault')}, {new} new"
    return f"Hunt {hunt.id}, {hunt.state}: {hunt.spent_s:.0f} of {hunt.request.budget_s:g} s, {found}"


def follow_hunt(client: Client, hunt: Hunt) -> Hunt:
    """Waits for a hunt, and tells each new fault as it comes. Ctrl-C cancels it."""
    told, due = set[object](), 0.0
    try:
        while not hunt.state.has_ended:
            news = {fault.id: headline(fault) for fault in hunt.first_found} | {note: note for note in hunt.notes}
            for key in [key for key in news if key not in told]:
                told.add(key)
                say(news[key], stderr=True)
            if time.monotonic() >= due:
                due = time.monotonic() + PROGRESS_INTERVAL_S
                say(hunt_line(hunt), "dim", stderr=True)
            time.sleep(POLL_INTERVAL_S)
            hunt = client.hunt(hunt.id)
    except KeyboardInterrupt:
        return client.cancel_hunt(hunt.id)
    return hunt


def report_hunt(hunt: Hunt, json: Path | None) -> ExitStatus:
    """Prints a hunt and writes it as asked, and gives the exit status."""
    if json:
        write_json(json, hunt.model_dump(mode="json"))
    if json != STDOUT:
        print_faults(hunt.faults)
        say(" ".join(filter(None, [f"{hunt_line(hunt)}.", hunt.reason, *hunt.notes])))
        for title, counts in (("Failing cases", hunt.failures), ("Met", hunt.met)):
            if counts:
                say(f"{title}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}.".replace("_", " "))
    return ExitStatus.LAB_FAILED if hunt.state in (HuntState.FAILED, HuntState.CANCELLED) else ExitStatus.OK
