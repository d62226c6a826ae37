"""Keeps a service running: periodic jobs, retention, backups and metrics."""
