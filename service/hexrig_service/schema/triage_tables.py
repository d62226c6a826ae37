"""Triages."""
