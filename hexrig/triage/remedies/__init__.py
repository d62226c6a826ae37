"""Decides which remedies a triage runs, and words what came of them. All of it is pure."""
