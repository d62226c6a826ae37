"""Which pairs of ops the HTP compiler fused, and which it should have. See docs/fusion.md."""

from hexrig.judging.fusion.analysis import fusions
from hexrig.judging.fusion.patterns import PASS_THROUGH_OPS, PATTERNS, PROFILE_PAIRS, Pattern
from hexrig.judging.fusion.schematic import HtpNode, Schematic, parse_schematic

__all__ = [
    "PASS_THROUGH_OPS",
    "PATTERNS",
    "PROFILE_PAIRS",
    "HtpNode",
    "Pattern",
    "Schematic",
    "fusions",
    "parse_schematic",
]
