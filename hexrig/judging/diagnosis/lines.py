"""Reads a saved log as messages, without what terminals, loggers, logcat and CI put around them."""

import re
from collections.abc import Iterator
from enum import Enum, IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from requests.utils import guess_json_utf

from hexrig.values.escapes import ESCAPE_SEQUENCE

# A fault is named early in its line. The cap bounds the work on a line of any length.
MAX_LINE_CHARS = 2000


class Level(IntEnum):
    """How severe a line says it is. One that does not say counts for more than a warning."""

    INFO = auto()
    WARNING = auto()
    UNSTATED = auto()
    ERROR = auto()


class Origin(Enum):
    """The software that printed a line."""

    QNN = auto()
    EXECUTORCH = auto()
    BYSTANDER = auto()
    """Another logcat tag: a phone's log is full of errors that have nothing to do with the run."""
    UNSTATED = auto()


class Line(NamedTuple):
    """A log's line without its prefixes, and the level and origin that they gave."""

    number: int
    text: str
    level: Level
    origin: Origin


_LEVELS = dict.fromkeys("EFAC", Level.ERROR) | {"W": Level.WARNING} | dict.fromkeys("IDVTN", Level.INFO)
_LEVEL = r"(?i:error|fatal|critical|warn(?:ing)?|info|debug|verbose|trace|notice)"
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_DATE_TIME = rf"(?:\d{{4}}[-/])?\d\d[-/]\d\d[T ]{_TIME}(?:Z| ?[+-]\d\d:?\d\d)?"
_SOURCE = r"[\w./-]{1,200}+:\d+"

# Prefixes nest (CI around logcat around ExecuTorch around QNN), and the innermost level holds.
# A group's name is its meaning (level or tag) and a number that keeps it unique.
_PREFIXES = (
    rf"\[ *(?P<level1>{_LEVEL}|[EWIDVF]) *(?:\]|(?: {_DATE_TIME})? {_SOURCE}\]):?",
    r"\[(?P<tag1>Qnn ExecuTorch|Qnn Delegate|QNN)\]:?",
    r"(?P<tag2>Qnn(?:Dsp|Htp)) *(?::|(?=<))",
    r"<(?P<level2>[EWIDV])>",
    rf"\[(?P<tag3>{_SOURCE})\]",
    rf"(?P<level3>[EWIDF]) (?:{_TIME} )?(?P<tag4>(?:executorch:)?{_SOURCE})\]",
    # logcat: threadtime; brief, time and old Android Studio; new Android Studio, also with columns hidden.
    r"(?:\w++ +)?\d++ +\d++ (?P<level4>[VDIWEFA]) (?P<tag5>[^:]{0,80}+):",
    r"(?:\d++-\d++/\S++ )?(?P<level5>[VDIWEFA])/(?P<tag6>[^:/]{1,80}+):",
    r"\d++-\d++ ++(?P<tag7>\[[^\]]{1,80}+\]|\S++)(?: ++\S++)?? ++(?P<level6>[VDIWEFA]) ",
    r"(?P<level7>[VDIWEF])(?: +(?=\[Qnn |Qnn(?:Dsp|Htp)\b|adsprpc\b)|  (?! ))",
    # glog and torch; Python's logging and warnings; onnxruntime; GitHub Actions.
    rf"(?P<level8>[IWEF])\d{{4}} {_TIME} +\d+ \S+\](?: \[\d+/[\d_]+\])?",
    rf"(?P<level9>{_LEVEL}):(?:(?:root|__main__|\w++\.[\w.]++):|(?!\d))",
    r"\[[\w.]{1,200}+\]\[(?P<level10>[A-Z])(?:NFO|ARNING|RROR|EBUG)\](?: -)?",
    rf"(?:- [\w.]++ )?- (?P<level11>{_LEVEL}) -",
    r"(?:(?:[A-Z]:)?[^\s:]{1,300}+:\d++: )?[A-Za-z]{1,40}?(?P<level12>W)arning:",
    r"\[(?P<level13>[VIWEF]):onnxruntime:[^\]]{0,200}\]",
    r"(?:##\[|::)(?P<level14>error|warning|debug)(?:\]|::)",
    # Clocks, pytest's mark, and the names of streams, jobs and containers.
    rf"(?:[^\t]{{1,200}}+\t){{0,2}}\[?{_DATE_TIME}\]?:?",
    rf"\[?{_TIME}\]?(?= )",
    r"\[ *\d+\.\d+\]|\d+\.\dms",
    r"E {3}",
    r"\[STD(?:OUT|ERR)\]|std(?:out|err):|\[rank\d+\]:|[\w-]{1,60}+(?<=\d) ++\|(?! False| True)",
)
_PREFIX = re.compile(rf"\s*+(?:{'|'.join(_PREFIXES)})")
# A prefix has at most two groups, which are neighbours: the last that matched, and perhaps the one before.
_GROUP_NAMES = {index: name.rstrip("0123456789") for name, index in _PREFIX.groupindex.items()}

# QNN's own marks are found behind any prefix, also one that is not listed above.
_QNN_MARKS = ("[Qnn ExecuTorch]", "<E> ", "<W> ")
_LEVEL_BEFORE_MARK = re.compile(rf"\[{_LEVEL}\] ?$")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")


def decode_log(data: bytes) -> str:
    """Decodes a log from UTF-8, UTF-16 or UTF-32, as its first four bytes show. Bytes that are no text become U+FFFD.

    `json.detect_encoding` would misread a log that starts with zeros, and chardet one that has a few anywhere.
    """
    return data.decode(guess_json_utf(data) or "utf-8", errors="replace")


def read_lines(log: str) -> Iterator[Line]:
    """Yields the lines that hold a message, numbered as an editor does."""
    if "\r" in log:
        # adb on Windows ends its lines with two CRs.
        log = log.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    for number, raw in enumerate(log.split("\n"), start=1):
        text, level, origin = _message_in(raw[:MAX_LINE_CHARS])
        if text:
            yield Line(number, text, level, origin)


def plain_text(line: str) -> str:
    """Removes colour codes and control characters from a line."""
    if line.isprintable() and "^[" not in line and "␛" not in line:
        return line
    return _CONTROL.sub("", ESCAPE_SEQUENCE.sub("", line)).replace("\xa0", " ")


# The cells of a batch share most of their lines.
@lru_cache(maxsize=1024)
def _message_in(raw: str) -> tuple[str, Level, Origin]:
    text = plain_text(raw)
    level, origin, position = Level.UNSTATED, Origin.UNSTATED, 0
    while True:
        if prefix := _PREFIX.match(text, position):
            position = prefix.end()
            for group in (prefix.lastindex - 1, prefix.lastindex) if prefix.lastindex else ():
                if group and (value := prefix[group]):
                    if _GROUP_NAMES[group] == "level":
                        level = _LEVELS[value[0].upper()]
                    else:
                        origin = _origin(value)
            if prefix.lastgroup == "level2":
                origin = Origin.QNN
            elif prefix.lastgroup == "level8" and text.startswith("   ", position):
                # torch gives each line of a traceback its message's prefix and level.
                return "", level, origin
        elif origin is not Origin.QNN and (mark := _find_qnn_mark(text, position)) is not None:
            position, origin = mark, Origin.QNN
        elif ":ERROR:" in text and ".cc:" in text:
            # The HTP compiler's errors: other frameworks pass them on at any level.
            return text[position:].strip(), Level.ERROR, Origin.QNN
        else:
            return text[position:].strip(), level, origin


def _find_qnn_mark(text: str, start: int) -> int | None:
    for mark in _QNN_MARKS:
        if (found := text.find(mark, start)) >= 0:
            level = _LEVEL_BEFORE_MARK.search(text, start, found)
            return level.start() if level else found
    return None


@lru_cache(maxsize=256)
def _origin(tag: str) -> Origin:
    # logcat may add the process id. FastRPC logs under the program's name, so that is no sign of QNN.
    name = tag.partition("(")[0].strip(" []").lower()
    if name == "executorch" or re.search(r"\.\w+:\d+$", name):
        return Origin.EXECUTORCH
    return Origin.QNN if re.fullmatch(r"qnn(?:dsp|htp| .*)?", name) else Origin.BYSTANDER
