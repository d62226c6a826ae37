"""Looks inside a failing cell for a triage, node by node."""
