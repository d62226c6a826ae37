"""Walks a log once and lists what each line shows, in the log's order."""

import re

from hexrig.judging.diagnosis.finding import Finding
from hexrig.judging.diagnosis.lines import Level, Line, Origin, read_lines
from hexrig.judging.diagnosis.matching import Match, error_code, match_rule
from hexrig.judging.diagnosis.rejections import Rejection
from hexrig.judging.diagnosis.rule import UNKNOWN, Area, Role
from hexrig.judging.diagnosis.rules.process import EXCEPTION, UNKNOWN_ERROR, UNKNOWN_QNN_ERROR
from hexrig.judging.diagnosis.rules.validation import ACCEPTED, OP_UNSUPPORTED, REQUESTED_DATATYPES

_EXCEPTION = re.compile(r"(?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception)(?::|$)|torch\._dynamo\.exc\.\w+:")
_FRAME = re.compile(r'File ".*", line \d+')
# Source that a traceback or pytest quotes holds the words of errors that were never raised.
_SOURCE_CODE = re.compile(r"""(?:> +)?(?:raise |assert |f["']|["'].*["'],?$|\), f?["']|# |(?:print|logg\w+\.\w+)\()""")
_DATATYPE = re.compile(r"((?:in|out)\[\d+\]):(?:QNN_DATATYPE_(\w+))?")
# ExecuTorch's Python bindings print the runtime's messages without their level.
_FAILURE_WORD = re.compile(r"\b(?:fail(?:ed|s)?|error|invalid|missing|cannot|unable)\b", re.IGNORECASE)
_FAILURE_START = re.compile(r"(?:Fail(?:ed)?|Unable) to |(?:ERROR|FATAL) |Error 0x")
_ABOUT_THE_RUN = re.compile("qnn|executorch|rpc|dsp|htp|skel|Fatal signal", re.IGNORECASE)


def scan(log: str, as_formerly: bool = False) -> list[Finding]:
    """Lists a log's faults in its order. Other Android processes' errors count only if it shows nothing of the run."""
    scanner = _Scanner(as_formerly)
    for line in read_lines(log):
        scanner.read(line)
    return scanner.finish()


def is_exception(text: str) -> bool:
    """Tells whether a message starts as a Python exception does."""
    return _EXCEPTION.match(text) is not None


class _Scanner:
    def __init__(self, as_formerly: bool) -> None:
        self._as_formerly = as_formerly
        self._findings: list[Finding] = []
        self._bystanders: list[Finding] = []
        self._rejection = Rejection()
        self._frame_line = -1
        self._in_requested_datatypes = False
        self._saw_the_run = False

    def read(self, line: Line) -> None:
        self._saw_the_run |= line.origin in (Origin.QNN, Origin.EXECUTORCH)
        if line.level > Level.WARNING and (self._is_datatype(line) or self._is_source_code(line)):
            return
        match = match_rule(line.text, line.level, self._as_formerly) or _match_unlisted(line, self._as_formerly)
        if match is None:
            return
        self._in_requested_datatypes = match.rule is REQUESTED_DATATYPES
        if match.rule is ACCEPTED:
            self._end_rejection()
        elif match.rule.role is not Role.NOISE:
            self._add(Finding.of(match, line.text, line.number), line.origin)
        elif match.rule.kind.area is Area.REJECTION:
            self._rejection.last_line = line.number

    def finish(self) -> list[Finding]:
        self._end_rejection()
        if self._findings or self._saw_the_run:
            return sorted(self._findings, key=lambda finding: finding.line)
        return self._bystanders

    def _is_datatype(self, line: Line) -> bool:
        port = _DATATYPE.match(line.text)
        if port is None:
            return False
        self._rejection.last_line = line.number
        if self._in_requested_datatypes and port[2]:
            self._rejection.datatypes[port[1]] = port[2]
        return True

    def _is_source_code(self, line: Line) -> bool:
        if _FRAME.match(line.text):
            self._frame_line = line.number
            return True
        if line.origin is not Origin.UNSTATED or is_exception(line.text):
            return False
        # torch's logger puts its level before each line of a traceback.
        if line.number == self._frame_line + 1 or not line.text.strip("^~"):
            return True
        return line.level is Level.UNSTATED and bool(_SOURCE_CODE.match(line.text))

    def _add(self, finding: Finding, origin: Origin) -> None:
        kind = finding.rule.kind
        if origin is Origin.BYSTANDER and (kind is UNKNOWN or not _ABOUT_THE_RUN.search(finding.message)):
            self._bystanders.append(finding)
        elif finding.rule is UNKNOWN_QNN_ERROR or (kind.area is Area.REJECTION and kind is not OP_UNSUPPORTED):
            if not self._rejection.takes(finding):
                self._end_rejection()
            self._rejection.add(finding)
        else:
            if kind is not UNKNOWN:
                self._end_rejection()
            self._findings.append(finding)

    def _end_rejection(self) -> None:
        self._findings += self._rejection.findings()
        self._rejection = Rejection()


def _match_unlisted(line: Line, as_formerly: bool) -> Match | None:
    if line.level <= Level.WARNING:
        return None
    if line.origin is not Origin.BYSTANDER and is_exception(line.text):
        return Match(EXCEPTION, {}, None)
    failed = _FAILURE_START.match if line.origin is Origin.UNSTATED else _FAILURE_WORD.search
    if line.level is Level.ERROR or failed(line.text):
        rule = UNKNOWN_QNN_ERROR if line.origin is Origin.QNN else UNKNOWN_ERROR
        return Match(rule, {}, error_code(line.text, as_formerly))
    return None
