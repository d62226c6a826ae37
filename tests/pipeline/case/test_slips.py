"""Only a name that is nearly a hook, and that does nothing as it stands, gets a warning."""

import pytest

from hexrig_pipeline.case.slips import misspelt_hooks

CASE = "from torch.nn import ReLU as Model\ndef inputs(): return helper()\ndef helper(): pass\n"


@pytest.mark.parametrize(
    ("addition", "hook"),
    [
        ("def calibrate(): pass", "calibration"),
        ("def calibration_data(): pass", "calibration"),
        ("def quantiser(standard): pass", "quantizer"),
        ("def dynamic_shape(): pass", "dynamic_shapes"),
        ("lower_options = lambda: {}", "lowering_options"),
        ("expected: dict = {}", "expect"),
        ("EXPECT = {}", "expect"),
    ],
)
def test_near_name_gets_the_hook_that_was_meant(addition, hook):
    (sentence,) = misspelt_hooks(CASE + addition)
    assert sentence.endswith(f"Did you mean {hook}?")


@pytest.mark.parametrize(
    "addition",
    [
        "def main(): pass",
        "def calibrate(): pass\nresult = calibrate()",
        "def calibrate(): pass\ndef calibration(): pass",
        "def _calibrate(): pass",
        "from mine import quantize",
        "class Net:\n    def calibrate(self): pass",
    ],
)
def test_other_name_gets_none(addition):
    assert list(misspelt_hooks(CASE + addition)) == []
