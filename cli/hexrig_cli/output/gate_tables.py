"""Prints the gate's answer in a terminal, with one entry for each cause."""

from collections.abc import Collection

from hexrig.exit_status import ExitStatus
from hexrig.gate import METRICS_TITLE, TITLES, Finding, Gate, Topic
from hexrig.reports import phrases
from hexrig.values.counts import counted
from hexrig_cli.output.result_tables import suggest_triage
from hexrig_cli.output.terminal import print_table, say

MAX_FINDINGS_IN_TOPIC = 20
MAX_ROWS = 8
MAX_METRICS = 40
STYLES = {
    Topic.INVALID: "red",
    Topic.FAILING: "red",
    Topic.UNANSWERED: "magenta",
    Topic.FLAKY: "yellow",
    Topic.RESOLVED: "green",
    Topic.FIXED: "green",
    Topic.DRIFTED: "yellow",
}


def print_findings(gate: Gate, without: Collection[Topic] = ()) -> None:
    """Prints the gate's findings topic by topic, but for the topics in `without`, and its metrics against the base."""
    for topic, count in gate.cells_by_topic.items():
        if topic in without:
            continue
        say(f"\n{TITLES.get(topic, topic)} ({count:,})", f"bold {STYLES.get(topic, '')}")
        findings = gate.about(topic)
        for finding in findings[:MAX_FINDINGS_IN_TOPIC]:
            _print_finding(gate, finding)
        if rest := findings[MAX_FINDINGS_IN_TOPIC:]:
            say(f"\n{counted(len(rest), 'more cause')}; --csv has all.", "dim")
    if gate.base and gate.metrics:
        say(f"\n{METRICS_TITLE}", "bold")
        print_table(*phrases.metric_table(gate, MAX_METRICS))
        if gate.metrics[MAX_METRICS:]:
            say("--csv has the rest.", "dim")


def print_conclusion(gate: Gate) -> None:
    """Prints the gate's warnings and headline, and its counts against the base."""
    say("")
    for warning in gate.warnings:
        say(warning, "yellow")
    say(gate.headline, "bold green" if gate.exit_status is ExitStatus.OK else "bold red")
    if gate.base and gate.counts:
        for gap in phrases.gaps(gate):
            say(gap)
        say(f"Against {gate.base}: {phrases.changes_tally(gate)}")


def _print_finding(gate: Gate, finding: Finding) -> None:
    say(f"\n{phrases.finding_label(gate, finding)}. {finding.reason}")
    if finding.cause:
        say(f"signature: {finding.cause}", "dim")
    if finding.topic is Topic.FAILING and (first := finding.cells[0].candidate):
        suggest_triage(first.result, first.verdict)
    if issue := finding.known_issue:
        say(f"known issue: {issue.reason} {issue.link or ''}".rstrip(), "dim")
    print_table(*phrases.cell_table(gate, finding, MAX_ROWS))
    if finding.count > MAX_ROWS:
        say(f"and {finding.count - MAX_ROWS:,} more", "dim")
