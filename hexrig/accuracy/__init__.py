"""Judges a program's outputs against PyTorch's. See docs/verdicts.md."""

from hexrig.accuracy.outputs import measure_accuracy
from hexrig.accuracy.thresholds import Thresholds

__all__ = ["Thresholds", "measure_accuracy"]
