"""Judges a program's outputs against PyTorch's. See docs/verdicts.md."""

from hexrig.judging.accuracy.outputs import measure_accuracy
from hexrig.judging.accuracy.own_metrics import unmeasured_limit, with_metrics
from hexrig.judging.accuracy.thresholds import Thresholds

__all__ = ["Thresholds", "measure_accuracy", "unmeasured_limit", "with_metrics"]
