"""Prints a triage in a terminal: its progress, then its findings."""

import time

from rich.text import Text

from hexrig.client import Client
from hexrig.findings import Location, NodeAccuracy, Outcome, ReducedCase, Triage
from hexrig.triage.conclusion import subject_of
from hexrig.triage.wording import described, remark, remedy_cost, remedy_figures
from hexrig_cli.output.terminal import print_table, printable, say

POLL_INTERVAL_S = 0.5
NODES_AROUND_FAULT = 4
MAX_SHOWN_FAULTS = 4
MAX_LISTED_NODES = 10
MAX_SENSITIVE = 5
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
    """Prints whose fault a failure is, where it goes wrong, its smallest case, and its remedies."""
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
        for each in triage.all_experiments
    ]
    if not triage.only_locate:
        print_table(("with", "the fault", "result", ""), rows)
    say("\nWhere", "bold")
    if triage.location:
        _print_location(triage.location)
    else:
        say(triage.location_note or "")
    if triage.only_locate:
        return
    say("\nSmallest", "bold")
    if triage.reduced:
        _print_reduced(triage.reduced, triage.location)
    else:
        say(triage.reduced_note or "")
    say("\nRemedies", "bold")
    _print_remedies(triage)


def _print_remedies(triage: Triage) -> None:
    for number, remedy in enumerate(triage.remedies, 1):
        say(f"{number}. With {remedy.summary}", "green")
        say(f"   Result {remedy.result}: {remedy_figures(remedy)}")
        say(f"   Cost: {remedy_cost(remedy)}")
        say(f"   {remedy.to_paste}")
    if triage.remedies_note:
        say(triage.remedies_note)
    for mask in triage.masks:
        if mask.source:
            say(f"    {mask.source.code}")
    for remedy in triage.failed_remedies:
        say(f"Not with {remedy.summary}. Result {remedy.result}: {remedy_figures(remedy)}", "dim")
        say(f"   {remedy.outcome}", "dim")
    if triage.sensitivities:
        rows = [(each.modules, each.tensors, f"{each.sqnr_db:.1f}") for each in triage.sensitivities[:MAX_SENSITIVE]]
        print_table(("quantizing only", "its", "leaves, in dB"), rows)


def _print_location(location: Location) -> None:
    say(location.summary)
    by_name = {node.name: node for node in location.nodes}
    faulty = [fault.node for fault in location.faults] or [location.first_bad or ""]
    shown = [by_name[name] for name in dict.fromkeys(faulty) if name in by_name]
    for node in shown[:MAX_SHOWN_FAULTS]:
        if node.source:
            say(f"    {node.source.code}" + (f"    (in {node.module})" if node.module else ""))
    if not shown:
        return
    # Every bad node has its row, and the first few have their neighbours' too.
    centres = [location.nodes.index(node) for node in shown[:MAX_SHOWN_FAULTS]]
    near = {
        at: node
        for at, node in enumerate(location.nodes)
        if node in shown or any(abs(at - centre) <= NODES_AROUND_FAULT for centre in centres)
    }
    headings = ("node", "op", "partition", "own dB", "total dB", "quantizer dB", "cost dB", "")
    rows: list[tuple[str | Text, ...]] = []
    for at, node in near.items():
        if rows and at - 1 not in near:
            rows.append(("…", *[""] * (len(headings) - 1)))
        rows.append(_row(node, location))
    used = [column for column in range(len(headings)) if column < len(headings) - 2 or any(row[column] for row in rows)]
    print_table(tuple(headings[column] for column in used), [tuple(row[column] for column in used) for row in rows])


def _row(node: NodeAccuracy, location: Location) -> tuple[str | Text, ...]:
    figures = (node.partition, node.own_sqnr_db, node.sqnr_db, node.quantizer_sqnr_db, node.cost_db)
    name = Text(printable(node.name), "red" if node.is_bad else "")
    return (name, node.op, *("" if figure is None else str(figure) for figure in figures), remark(node, location))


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
