"""Draws the cases of a hunt, and reads PyTorch's OpInfo samples as op cases."""
