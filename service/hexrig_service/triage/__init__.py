"""Triage: from a failing result to its cause."""

from hexrig_service.service import Service


def advance(service: Service) -> None:
    """Start what comes next in each open triage. The scheduler calls this every second."""
