"""Schedules, their sweeps, and webhooks."""
