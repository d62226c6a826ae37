"""Ranks a failing model's modules by what quantizing them costs, and finds recipes that lose less, all in PyTorch."""
