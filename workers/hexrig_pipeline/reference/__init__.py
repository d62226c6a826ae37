"""Computes what PyTorch says that the outputs should be."""
