"""Turns requests into jobs: new ones, reruns and follow-ups."""
