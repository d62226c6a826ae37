"""Writes news as a message for Slack's incoming webhooks.

Names and summaries are users' text, so they go only into `plain_text`, which Slack neither formats nor links.
"""

from typing import Any

from hexrig.record import Record
from hexrig.reports.phrases import shortened
from hexrig.sweep import NewsItem
from hexrig.values.escapes import plain_text
from hexrig.webhook import Event

MAX_ITEMS = 12
MAX_CELLS = 4
# Slack refuses a whole message for a section of over 3,000 characters.
MAX_SECTION_CHARS = 2900
MAX_SUMMARY_CHARS = 400


class SlackMessage(Record):
    """The body that a Slack incoming webhook takes."""

    text: str
    """What a notification shows."""
    blocks: list[dict[str, Any]]


def slack_message(event: Event) -> SlackMessage:
    """Writes a sweep's news, or a test event, within Slack's limits."""
    if (sweep := event.sweep) is None:
        text = "hexrig: this is a test of the webhook."
        return SlackMessage(text=text, blocks=[_plain(text)])
    title = f"hexrig, sweep {sweep.id} of {sweep.schedule}: {sweep.headline}"
    texts = [title, *sweep.warnings, *map(_item, sweep.news[:MAX_ITEMS])]
    if (more := len(sweep.news) - MAX_ITEMS) > 0:
        texts.append(f"… and {more:,} more.")
    blocks = [_plain(text) for text in texts]
    if event.url:
        link = f"<{_escaped(event.url).replace('|', '%7C')}|Open the sweep>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    return SlackMessage(text=_escaped(title), blocks=blocks)


def _item(item: NewsItem) -> str:
    summary = shortened(" ".join(plain_text(item.summary).split()), MAX_SUMMARY_CHARS)
    summary += f" ({item.whose})" if item.whose else ""
    lines = [f"{item.kind.counted(item.count or 1)}: {summary}", *(f"• {cell}" for cell in item.cells[:MAX_CELLS])]
    if item.count > MAX_CELLS:
        lines.append(f"• and {item.count - MAX_CELLS:,} more")
    return "\n".join(lines)


def _plain(text: str) -> dict[str, Any]:
    shown = _escaped(text)[:MAX_SECTION_CHARS]
    return {"type": "section", "text": {"type": "plain_text", "text": shown, "emoji": False}}


def _escaped(text: str) -> str:
    return plain_text(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
