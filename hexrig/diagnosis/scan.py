"""Walks a log once and lists what each line shows, in the log's order."""

import re

from hexrig.diagnosis.finding import Finding
from hexrig.diagnosis.lines import Level, Line, Origin, read_lines
from hexrig.diagnosis.matching import Match, error_code, match_rule
from hexrig.diagnosis.rejections import Rejection
from hexrig.diagnosis.rule import Area, Role
from hexrig.diagnosis.rules.process import EXCEPTION, UNKNOWN_ERROR, UNKNOWN_QNN_ERROR
from hexrig.diagnosis.rules.validation import ACCEPTED, REQUESTED_DATATYPES

# QNN follows each message with an empty line, and a debug log has other lines in between.
MAX_REASON_GAP_LINES = 12

_EXCEPTION = re.compile(r"(?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception)(?::|$)|torch\._dynamo\.exc\.\w+:")
_FRAME = re.compile(r'File ".*", line \d+')
# Source that a traceback or pytest quotes holds the words of errors that were never raised.
_SOURCE_CODE = re.compile(r"""(?:> +)?(?:raise |assert |f?["']|\), f?["']|# |(?:print|logg\w+\.\w+)\()""")
_DATATYPE = re.compile(r"((?:in|out)\[\d+\]):(?:QNN_DATATYPE_(\w+))?")
# ExecuTorch's Python bindings print the runtime's messages without their level.
_FAILURE_WORD = re.compile(r"\b(?:fail(?:ed|s)?|error|invalid|missing|cannot|unable)\b", re.IGNORECASE)


def scan(log: str) -> list[Finding]:
    scanner = _Scanner()
    for line in read_lines(log):
        scanner.read(line)
    return scanner.finish()


def is_exception(text: str) -> bool:
    return _EXCEPTION.match(text) is not None


class _Scanner:
    def __init__(self) -> None:
        self._findings: list[Finding] = []
        self._bystanders: list[Finding] = []
        self._rejection = Rejection()
        self._rejection_line = 0
        self._frame_line = -1
        self._in_requested_datatypes = False
        self._saw_the_run = False

    def read(self, line: Line) -> None:
        self._saw_the_run |= line.origin in (Origin.QNN, Origin.EXECUTORCH)
        if line.level > Level.WARNING and (self._is_datatype(line) or self._is_source_code(line)):
            return
        match = match_rule(line.text, line.level) or _match_unlisted(line)
        if match is None:
            return
        self._in_requested_datatypes = match.rule is REQUESTED_DATATYPES
        if match.rule is ACCEPTED:
            self._end_rejection()
        elif match.rule.role is not Role.NOISE:
            self._add(Finding.of(match, line.text, line.number), line.origin)
        elif match.rule.kind.area is Area.REJECTION:
            self._rejection_line = line.number

    def finish(self) -> list[Finding]:
        self._end_rejection()
        if self._findings or self._saw_the_run:
            return sorted(self._findings, key=lambda finding: finding.line)
        return self._bystanders

    def _is_datatype(self, line: Line) -> bool:
        port = _DATATYPE.match(line.text)
        if port is None:
            return False
        self._rejection_line = line.number
        if self._in_requested_datatypes and port[2]:
            self._rejection.datatypes[port[1]] = port[2]
        return True

    def _is_source_code(self, line: Line) -> bool:
        if _FRAME.match(line.text):
            self._frame_line = line.number
            return True
        if line.origin is not Origin.UNSTATED or is_exception(line.text):
            return False
        quoted = line.number == self._frame_line + 1 or _SOURCE_CODE.match(line.text)
        return line.level is Level.UNSTATED and bool(quoted) and "generated:" not in line.text

    def _add(self, finding: Finding, origin: Origin) -> None:
        if finding.rule is UNKNOWN_ERROR and origin is Origin.BYSTANDER:
            self._bystanders.append(finding)
        elif finding.rule.kind.area is Area.REJECTION or finding.rule is UNKNOWN_QNN_ERROR:
            too_far = finding.line - self._rejection_line > MAX_REASON_GAP_LINES
            if too_far or not self._rejection.takes(finding):
                self._end_rejection()
            self._rejection.add(finding)
            self._rejection_line = finding.line
        else:
            if finding.fatal and finding.rule is not UNKNOWN_ERROR:
                self._end_rejection()
            self._findings.append(finding)

    def _end_rejection(self) -> None:
        self._findings += self._rejection.findings()
        self._rejection = Rejection()


def _match_unlisted(line: Line) -> Match | None:
    if line.level <= Level.WARNING:
        return None
    if line.origin is not Origin.BYSTANDER and is_exception(line.text):
        return Match(EXCEPTION, {}, None)
    if line.level is Level.ERROR or (line.origin is not Origin.UNSTATED and _FAILURE_WORD.search(line.text)):
        rule = UNKNOWN_QNN_ERROR if line.origin is Origin.QNN else UNKNOWN_ERROR
        return Match(rule, {}, error_code(line.text))
    return None
