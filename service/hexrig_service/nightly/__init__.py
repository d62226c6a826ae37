"""Schedules, the sweeps that they start, and the webhooks that tell their news."""
