"""Measures speed and memory, as ratios in one run. docs/speed.md has the method and the figures."""
