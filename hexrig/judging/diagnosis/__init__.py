"""Turns QNN, ExecuTorch and adb logs into diagnostics, root cause first. Pure: no I/O, no torch.

`lines` strips what loggers put around a message, `rules` recognizes it, `scan` collects the findings and
`ranking` folds consequences into their causes.
"""

from hexrig.judging.diagnosis.failure import explain_failure, host_trouble
from hexrig.judging.diagnosis.finding import to_diagnostics
from hexrig.judging.diagnosis.lines import decode_log
from hexrig.judging.diagnosis.ranking import rank
from hexrig.judging.diagnosis.scan import scan
from hexrig.observation import Failure
from hexrig.result import Diagnostic

__all__ = ["decode_log", "diagnose", "diagnose_failure", "former_signature", "host_trouble"]


def diagnose(log: str) -> list[Diagnostic]:
    """Lists what went wrong in a log, root cause first. A healthy log gives nothing."""
    return to_diagnostics(rank(scan(log)))


def diagnose_failure(failure: Failure, log: str) -> list[Diagnostic]:
    """Lists why an attempt failed, root cause first, then the rest of its log's faults. The list is never empty."""
    return to_diagnostics(explain_failure(failure, rank(scan(log))))


def former_signature(failure: Failure, log: str) -> str:
    """Gives the signature that release 0.1.0 gave to the root cause of a program's failure."""
    return to_diagnostics(explain_failure(failure, rank(scan(log, as_formerly=True)), as_formerly=True))[0].signature
