"""What the pipeline is told of the fusion patterns: enough to know when a profiled compile is worth its time."""

from hexrig.judging.fusion import PASS_THROUGH_OPS, PROFILE_PAIRS

FUSION_RULES = {
    "pairs": sorted([sorted(producers), sorted(consumers)] for producers, consumers in PROFILE_PAIRS),
    "pass_through": sorted(PASS_THROUGH_OPS),
}
