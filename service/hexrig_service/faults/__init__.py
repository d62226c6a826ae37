"""Keeps the register of faults, and runs the hunts that add to it."""
