"""Decides whether a fault in an attempt's log explains its failure, or the failure's own message must."""

import re
from dataclasses import replace

from hexrig.judging.diagnosis.finding import Finding
from hexrig.judging.diagnosis.lines import MAX_LINE_CHARS, Level, plain_text
from hexrig.judging.diagnosis.matching import Match, match_rule
from hexrig.judging.diagnosis.ranking import Rejections
from hexrig.judging.diagnosis.rule import Area, Role, Rule
from hexrig.judging.diagnosis.rules import process
from hexrig.judging.diagnosis.rules.compiler import RAISED_IN_STAGE
from hexrig.judging.diagnosis.rules.host import DISK_FULL, HOST_FAILURE
from hexrig.judging.diagnosis.rules.validation import PRECISION_UNSUPPORTED
from hexrig.judging.diagnosis.scan import is_exception
from hexrig.observation import Cause, Failure, Stage
from hexrig.result import Blame

_DIRECT_CAUSE = "\nThe above exception was the direct cause of the following exception:"
# Python's fault handler only repeats the signal, without its name.
_SIGNAL_ECHOES = tuple(
    f"Fatal Python error: {what}" for what in ("Segmentation", "Aborted", "Bus", "Illegal", "Floating")
)
_BACKEND_FRAME = re.compile(r'backends/qualcomm/(?:builders|_passes|quantizer)/(?:\w+/)*(\w+\.py)", line')
_UNINDENTED = re.compile(r"^(?!Traceback )\S", re.MULTILINE)
# A program's own faults raise other signals. hexrig's own kills have the causes of its limits.
_OUTSIDE_KILL = re.compile(
    r"(?:killed by |died with <Signals\.)SIG(?:KILL|TERM|INT|HUP|QUIT|USR[12]|XCPU|PWR)\b"
    r"|is killed by signal: (?:Killed|Terminated)"
)

_UNLISTED = {
    Cause.EXCEPTION: process.EXCEPTION,
    Cause.SIGNAL: process.CRASHED,
    Cause.EXIT: process.EXITED,
    Cause.TIMEOUT: process.TIMED_OUT,
    Cause.MEMORY: process.OVER_MEMORY_LIMIT,
    Cause.LIMIT: process.OVER_OTHER_LIMIT,
}
# A hang or a growing process is not explained by an error that the run got past.
_EXPLAINED_BY = {Cause.TIMEOUT: {Area.DSP, Area.ADB, Area.SETUP}, Cause.MEMORY: set[Area](), Cause.LIMIT: set[Area]()}
_LOGGED_FAULTS = set(Area) - {Area.REJECTION, Area.UNKNOWN}


def explain_failure(failure: Failure, logged: list[Finding], as_formerly: bool = False) -> list[Finding]:
    """Orders an attempt's faults so that what made it fail comes first. `logged` are its log's, from `rank`."""
    if trouble := host_trouble(failure):
        failure = Failure(stage=failure.stage, cause=Cause.LAB, message=trouble)
    own = _own_finding(failure, as_formerly)
    if failure.cause is Cause.SIGNAL:
        logged = [finding for finding in logged if not finding.message.startswith(_SIGNAL_ECHOES)]
    causes = [finding for finding in logged if finding.fatal and _explains(finding, failure, own)]
    rejections = Rejections(logged)
    chain = [link for finding in (*causes, own) for link in rejections.with_cause(finding)]
    if causes and own.rule.role is not Role.CAUSE and own.rule is not process.EXCEPTION:
        chain.remove(own)
    return list(dict.fromkeys((*chain, *logged)))


def host_trouble(failure: Failure) -> str | None:
    """Gives the line of a failure that shows a full disk, a kill from outside or the like, if it has one.

    Phones and workers of release 0.1.0 report these as the program's. Libraries also wrap them in errors of their own.
    """
    if failure.cause not in (Cause.EXCEPTION, Cause.SIGNAL):
        return None
    raised = [line for line in (failure.traceback or "").splitlines() if is_exception(line)]
    for text in map(_one_line, (failure.message, *raised)):
        match = match_rule(text, Level.ERROR)
        if _OUTSIDE_KILL.search(text) or (match and match.rule.kind in (DISK_FULL, HOST_FAILURE)):
            return text
    return None


def _explains(finding: Finding, failure: Failure, own: Finding) -> bool:
    kind = finding.rule.kind
    if _is_labs(failure):
        return kind.blame is Blame.LAB
    if failure.stage is Stage.CASE:
        return False
    # A printed exception was handled, unless the interpreter went on to exit with it.
    if is_exception(finding.message):
        return failure.cause is Cause.EXIT
    if kind is PRECISION_UNSUPPORTED:
        return failure.cause is Cause.EXCEPTION
    if own.rule.role is Role.ECHO and finding.rule is process.UNKNOWN_QNN_ERROR:
        return True
    if finding.rule.role is Role.ECHO and own.rule.role is not Role.ECHO:
        return False
    return kind.area in _EXPLAINED_BY.get(failure.cause, _LOGGED_FAULTS)


def _is_labs(failure: Failure) -> bool:
    return failure.cause is Cause.LAB or failure.stage is Stage.SETUP


def _own_finding(failure: Failure, as_formerly: bool) -> Finding:
    text = _one_line(failure.message) or f"The {failure.stage} stage failed ({failure.cause})."
    if original := _original_exception(failure.traceback):
        text = f"{original} Then: {text}"
    match = match_rule(text, Level.ERROR, as_formerly)
    if match is None or not _can_stand_for(match.rule, failure):
        match = Match(_unlisted_rule(failure), {}, None)
        # "tuple index out of range" from two builders is two faults.
        if files := _BACKEND_FRAME.findall((failure.traceback or "").partition(_DIRECT_CAUSE)[0]):
            text = f"{text} (in {files[-1]})"
    return replace(Finding.of(match, text, 0), fatal=True)


def _can_stand_for(rule: Rule, failure: Failure) -> bool:
    if rule.role is Role.NOISE:
        return False
    if _is_labs(failure):
        return rule.kind.blame is Blame.LAB
    if failure.cause in _EXPLAINED_BY:
        return False
    # A module that a case can't import is the case's mistake.
    return not (failure.stage is Stage.CASE and failure.cause is Cause.EXCEPTION)


def _unlisted_rule(failure: Failure) -> Rule:
    if _is_labs(failure):
        return process.LAB_FAILED
    if failure.cause is Cause.EXCEPTION:
        return RAISED_IN_STAGE.get(failure.stage, process.EXCEPTION)
    return _UNLISTED[failure.cause]


def _original_exception(traceback: str | None) -> str | None:
    """The start of a `raise … from` chain: torch's pass manager hides every error behind one of its own."""
    first, chained, _ = (traceback or "").partition(_DIRECT_CAUSE)
    if not chained:
        return None
    block = first.rpartition("Traceback (most recent call last):")[2]
    start = _UNINDENTED.search(block)
    return _one_line(block[start.start() :].partition("\n")[0]) if start else None


def _one_line(text: str) -> str:
    # ExecuTorch appends a set of some thirty ops, in an order that changes from run to run.
    text = text[:MAX_LINE_CHARS].partition("The following ops: {")[0]
    return plain_text(" ".join(text.split()))
