"""Finds the service that a command talks to, and starts an embedded one where there is none."""
