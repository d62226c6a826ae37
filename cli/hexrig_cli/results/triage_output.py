"""Prints a triage in a terminal: its progress, then its findings."""

import time

from rich.text import Text

from hexrig.client import Client
from hexrig.findings import Location, NodeAccuracy, Outcome, ReducedCase, Triage
from hexrig.triage.conclusion import subject_of
from hexrig.triage.location import described
from hexrig_cli.output.terminal import print_table, printable, say

POLL_INTERVAL_S = 0.5
NODES_AROUND_FIRST_BAD = 4
MAX_LISTED_NODES = 10
STYLES = {Outcome.SAME: "red", Outcome.GONE: "green", Outcome.DIFFERENT: "yellow"}


def follow(client: Client, triage: Triage) -> Triage:
    """Waits for a triage while it shows the progress. Ctrl-C cancels it, and gives what it had found."""
    shown = None
    try:
        while not triage.state.has_ended:
            if triage.progress != shown and (shown := triage.progress):
                say(f"Triage {triage.id}: {shown}", "dim", stderr=True)
            time.sleep(POLL_INTERVAL_S)
            triage = client.triage(triage.id)
    except KeyboardInterrupt:
        return client.cancel_triage(triage.id)
    return triage


def print_findings(triage: Triage) -> None:
    """Prints whose fault a failure is, where it goes wrong, and its smallest case."""
    say(f"Triage {triage.id} of result {triage.result}, in {triage.spent_s:.0f} s. {triage.reason or ''}".strip())
    say("\nWhose fault", "bold")
    say(triage.conclusion.summary)
    rows = [
        (
            subject_of(each) if each.value else f"another {each.varied}",
            Text(each.outcome.replace("_", " "), STYLES.get(each.outcome, "dim")),
            str(each.result or ""),
            each.summary,
        )
        for each in triage.experiments
    ]
    print_table(("with", "the fault", "result", ""), rows)
    say("\nWhere", "bold")
    if triage.location:
        _print_location(triage.location)
    else:
        say(triage.location_note or "")
    say("\nSmallest", "bold")
    if triage.reduced:
        _print_reduced(triage.reduced, triage.location)
    else:
        say(triage.reduced_note or "")


def _print_location(location: Location) -> None:
    say(location.summary)
    names = [node.name for node in location.nodes]
    if location.first_bad not in names:
        return
    at = names.index(location.first_bad)
    first = location.nodes[at]
    if first.source:
        say(f"    {first.source.code}" + (f"    (in {first.module})" if first.module else ""))
    near = location.nodes[max(0, at - NODES_AROUND_FIRST_BAD) : at + NODES_AROUND_FIRST_BAD + 1]
    print_table(("node", "op", "partition", "own dB", "total dB", "quantizer dB"), map(_row, near))


def _row(node: NodeAccuracy) -> tuple[str | Text, ...]:
    figures = (node.partition, node.own_sqnr_db, node.sqnr_db, node.quantizer_sqnr_db)
    name = Text(printable(node.name), "red" if node.is_bad else "")
    return (name, node.op, *("" if figure is None else str(figure) for figure in figures))


def _print_reduced(reduced: ReducedCase, location: Location | None) -> None:
    early = "" if reduced.is_minimal else " The search was cut short."
    say(
        f"{len(reduced.nodes)} of {reduced.original_ops} ops, after {reduced.trials} trials; "
        f"result {reduced.result} shows that they fail alike.{early}"
    )
    right = set()
    if location and location.kind == "own":
        right = {node.name for node in location.nodes if node.own_sqnr_db is not None and not node.is_bad}
    for node in reduced.nodes[:MAX_LISTED_NODES]:
        say(f"    {described(node)}{': right by itself, but the fault needs it' if node.name in right else ''}")
