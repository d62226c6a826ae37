"""Prints for people. Names and logs are users' text, so they are never taken as markup or control codes."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hexrig.values.escapes import without_escapes

UNWRAPPED_WIDTH = 240
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Drops escape sequences. It replaces other control characters, and those that the terminal's encoding lacks."""
    shown = _CONTROL.sub("\N{REPLACEMENT CHARACTER}", without_escapes(text))
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, errors="replace").decode(encoding)


def console(stderr: bool = False) -> Console:
    """Gives a rich console that reads no markup, and is wide where it writes to a file or a pipe."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        width=None if is_terminal else UNWRAPPED_WIDTH,
    )


def say(text: str, style: str = "", stderr: bool = False) -> None:
    """Prints a line in a style of rich's, without wrapping it."""
    console(stderr).print(Text(printable(text), style), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Prints a table whose long cells are folded, not cut off."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    console().print(table)
