"""Writes CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from hexrig.values.escapes import plain_text

# Some spreadsheets skip spaces before a formula, or take the full-width signs for these.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Where the list separator is a semicolon, a spreadsheet starts a cell after each one, whatever the quotes.
_FORMULA_WITHIN = re.compile(r"([;\t\r\n])(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Writes rows as CSV, with an apostrophe before text that would start a formula.

    Numbers stay numbers, and None is empty.
    """
    return csv_rows(chain([header], rows))


def csv_rows(rows: Iterable[Sequence[object]]) -> str:
    """Does the same without a header."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    text = _FORMULA_WITHIN.sub(r"\1'", plain_text(str(value)))
    return f"'{text}" if _FORMULA.match(text) else text
