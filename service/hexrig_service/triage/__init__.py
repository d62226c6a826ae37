"""Traces a failing result to its cause, and builds its repro."""

from hexrig_service.triage.lifecycle import advance, can_triage, cancel, seek_remedies, start_in
from hexrig_service.triage.repro import repro_archive
from hexrig_service.triage.view import newest, of_result, read

__all__ = [
    "advance",
    "can_triage",
    "cancel",
    "newest",
    "of_result",
    "read",
    "repro_archive",
    "seek_remedies",
    "start_in",
]
