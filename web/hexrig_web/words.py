"""Spells figures, times and states for pages."""

from datetime import datetime
from math import floor

import humanize
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from hexrig.result import EXACT_DB
from hexrig.values.counts import counted
from hexrig.values.figures import spell_figures
from hexrig.values.memory import spell_memory

MAX_COLOURED_CHARS = 20_000
PLACES = {
    "device": "on a phone",
    "emulator": "on the emulator",
    "virtual": "on a virtual device",
    "none": "never run",
}
EXECUTORS = {"device": "Phones", "emulator": "Emulator", "virtual": "Virtual", "none": "Compile only"}
_TONES = {
    "good": "finished ready fixed delivered known_issue_passes",
    "busy": "running checking proving confirming",
    "info": "drifted",
    "warn": "waiting suspect drained flaky changed missing inconclusive pending unavailable",
    "bad": "failed refused quarantined regressed failing new_fault problem",
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states.split()}


def spaced(name: str) -> str:
    """Spells a name with spaces in place of its underscores."""
    return name.replace("_", " ")


def place(executor: str) -> str:
    """Says where an executor ran a cell, such as `on a phone`."""
    return PLACES[executor]


def tone(state: str) -> str:
    """Gives the class of the style sheet that colours a state."""
    return _TONE_OF.get(state, "idle")


def abridged(count: int) -> str:
    """Spells a count, from 10,000 on in short, such as `12k`."""
    return str(count) if count < 10_000 else humanize.metric(count, precision=2).replace(" ", "")


def figure(value: float | None, form: str = ".3g", unit: str = "") -> str:
    """Spells a number with its unit, or a dash for None."""
    return "—" if value is None else f"{value:{form}} {unit}".rstrip()


def decibels(value: float | None, digits: int = 1) -> str:
    """Spells an SQNR, or `exact` where there was no error."""
    return "exact" if value == EXACT_DB else figure(value, f"z.{digits}f", "dB")


def percent(part: int, whole: int) -> str:
    """Spells a share in percent. It is rounded down, so that 100% means all."""
    return f"{floor(1000 * part / whole) / 10:g}%" if whole else "—"


def size(count: int) -> str:
    """Spells a number of bytes, such as `1.2 MB`."""
    return humanize.naturalsize(count)


def duration(seconds: float) -> str:
    """Spells a short time in seconds, and a longer one in words."""
    return f"{seconds:.2g}\N{NO-BREAK SPACE}s" if seconds < 90 else humanize.naturaldelta(seconds)


def when(time: datetime) -> Markup:
    """Writes a `<time>` element that says how long ago or how soon, with the exact time as its tooltip."""
    relative = humanize.naturaltime(time, when=datetime.now(time.tzinfo))
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        time.isoformat(timespec="seconds"), f"{time:%Y-%m-%d %H:%M:%S %Z}", relative
    )


def prose(text: str) -> Markup:
    """Writes a message of the service's as HTML, with its `quoted` parts as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return Markup.escape(text)
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def coloured(code: str, language: str) -> Markup:
    """Highlights source code as HTML. A very long text is only escaped."""
    if len(code) > MAX_COLOURED_CHARS:
        return Markup.escape(code)
    return Markup(highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True)))


FILTERS = (
    abridged,
    coloured,
    spaced,
    place,
    tone,
    counted,
    figure,
    decibels,
    percent,
    size,
    duration,
    when,
    prose,
    spell_figures,
    spell_memory,
)
