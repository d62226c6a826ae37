"""Keeps the paths that release 0.1.0 gave to the types of `hexrig.findings`."""

from hexrig.findings import (
    Conclusion,
    Culprit,
    Experiment,
    Location,
    NodeAccuracy,
    Outcome,
    Place,
    ReducedCase,
    SourceLine,
    Triage,
    TriageRequest,
    TriageState,
    Varied,
)

__all__ = [
    "Conclusion",
    "Culprit",
    "Experiment",
    "Location",
    "NodeAccuracy",
    "Outcome",
    "Place",
    "ReducedCase",
    "SourceLine",
    "Triage",
    "TriageRequest",
    "TriageState",
    "Varied",
]
