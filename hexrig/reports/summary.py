"""Writes the gate's answer in Markdown, for a pull request: the news first, one entry for each cause."""

from hexrig.gate import METRICS_TITLE, NOTICES_TITLE, TITLES, Finding, Gate, Topic
from hexrig.known_issue import KnownIssue
from hexrig.reports import phrases
from hexrig.reports.markdown import code, escape, link, table
from hexrig.values.counts import counted

# GitHub refuses a comment of over 65,536 characters.
MAX_CHARS = 60_000
MAX_FINDINGS_IN_TOPIC = 10
MAX_ROWS = 8
MAX_METRICS = 20
MAX_WARNINGS = 10
MAX_TEXT_CHARS = 400
FOLDED = (Topic.KNOWN, Topic.OTHER, Topic.ONE_SIDED)


def summary_markdown(gate: Gate, address: str | None = None) -> str:
    """Writes as many findings as fit into one GitHub comment. `address` is the page that has everything."""
    # Fewer entries for every topic, so that one long topic cannot push out the others.
    for findings in range(MAX_FINDINGS_IN_TOPIC, 0, -1):
        if len(text := _summary(gate, address, findings)) <= MAX_CHARS:
            return text
    return _summary(gate, address, 0)


def _summary(gate: Gate, address: str | None, findings: int) -> str:
    compared = f"{_name(gate.candidate)} against {_name(gate.base)}" if gate.base else _name(gate.candidate)
    counts = [phrases.changes_tally(gate)] if gate.base and gate.counts else []
    facts = [
        f"{compared}: {escape('; '.join([*counts, phrases.verdicts_tally(gate)]))}.",
        *map(_text, phrases.gaps(gate)),
    ]
    blocks = [
        f"### hexrig: {_text(gate.headline)}",
        " ".join([*facts, *([link("All results", address)] if address else [])]),
    ]
    notices = [gate.problem] if gate.problem and gate.problem not in gate.headline else []
    blocks += [f"> **Note:** {_text(notice)}" for notice in [*notices, *gate.warnings[:MAX_WARNINGS]]]
    blocks += [_topic(gate, topic, findings) for topic in gate.cells_by_topic]
    if gate.metrics:
        blocks += [f"#### {METRICS_TITLE}", _table(*phrases.metric_table(gate, MAX_METRICS))]
        blocks += ["The CSV report has the rest."] if gate.metrics[MAX_METRICS:] else []
    if gate.notices:
        lines = [f"- {_text(notice)}" for notice in gate.notices[:MAX_WARNINGS]]
        lines += [f"- And {len(gate.notices) - len(lines):,} more."] if len(gate.notices) > len(lines) else []
        blocks += [f"#### {NOTICES_TITLE}", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def _topic(gate: Gate, topic: Topic, limit: int) -> str:
    findings = gate.about(topic)
    title = f"{TITLES[topic]} ({gate.cells_by_topic[topic]:,})"
    blocks = [_finding(gate, finding) for finding in findings[:limit]]
    if rest := findings[limit:]:
        cells = counted(sum(finding.count for finding in rest), "cell")
        blocks.append(f"Not shown: {counted(len(rest), 'cause')} with {cells}.")
    if topic in FOLDED:
        return "\n\n".join([f"<details><summary>{title}</summary>", *blocks, "</details>"])
    return "\n\n".join([f"#### {title}", *blocks])


def _finding(gate: Gate, finding: Finding) -> str:
    header, rows = phrases.cell_table(gate, finding, MAX_ROWS)
    blocks = [f"**{phrases.finding_label(gate, finding)}.** {_text(finding.reason)}"]
    blocks += [_issue(finding.known_issue)] if finding.known_issue else []
    blocks.append(_table(header, rows))
    blocks += [f"And {finding.count - len(rows):,} more."] if finding.count > len(rows) else []
    return "\n\n".join(blocks)


def _table(header: list[str], rows: list[list[str]]) -> str:
    return table(header, ([_name(case), *map(_text, rest)] for case, *rest in rows))


def _issue(issue: KnownIssue) -> str:
    return f"Known issue: {_text(issue.reason)}" + (f" ({link('link', issue.link)})" if issue.link else "")


def _text(text: str) -> str:
    return escape(phrases.shortened(text, MAX_TEXT_CHARS))


def _name(text: str) -> str:
    return code(phrases.shortened(text, MAX_TEXT_CHARS))
