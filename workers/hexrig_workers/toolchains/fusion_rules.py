"""Sums up the fusion patterns for the pipeline, so that it knows when a profiled compile is worth its time."""

from typing import TYPE_CHECKING

from hexrig.judging.fusion import PASS_THROUGH_OPS, PROFILE_PAIRS

if TYPE_CHECKING:
    from hexrig_pipeline.messages.requests import FusionRules

FUSION_RULES: "FusionRules" = {
    "pairs": sorted((sorted(producers), sorted(consumers)) for producers, consumers in PROFILE_PAIRS),
    "pass_through": sorted(PASS_THROUGH_OPS),
}
