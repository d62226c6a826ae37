"""Triage: what it finds, and the rules that draw its conclusions."""
