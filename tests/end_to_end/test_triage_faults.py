"""Which nodes a triage blames, with the real compiler and emulator."""

from pathlib import Path

import pytest

from hexrig.findings import TriageRequest
from tests.end_to_end.fixtures import case
from tests.end_to_end.test_triage import studied
from tests.waiting import wait_for

pytestmark = pytest.mark.real

NORM = "self.norm = torch.nn.BatchNorm2d(8); self.norm.running_mean += 1; self.norm.running_var *= 0.05"
IMAGE = "(torch.randn(1, 8, 13, 11),)"


def given(name):
    return {"id": name, "source": (Path(__file__).with_name("fault_cases") / f"{name}.py").read_text()}


def located(lab, result):
    assert result.verdict == "mismatch", result.summary
    triage = lab.client.start_triage(result.id, TriageRequest(only_locate=True))
    wait_for(lambda: lab.client.triage(triage.id).state.has_ended, "the triage")
    found = lab.client.triage(triage.id)
    assert found.location, found.location_note
    return found


def faults(triage):
    assert {node.name for node in triage.location.nodes if node.is_bad} == {f.node for f in triage.location.faults}
    return [(fault.kind, fault.node) for fault in triage.location.faults]


def test_clipped_sample_is_studied_and_the_convolution_is_not_blamed(lab):
    (result,) = lab.run(given("clipped-logits"))
    triage = studied(lab, result)
    nodes = {node.name: node for node in triage.location.nodes}
    assert (faults(triage), triage.location.sample) == ([("clipped", "input_1")], 3)
    assert nodes["input_1"].clipped.calibrated == pytest.approx((0, 1), abs=0.05)
    assert nodes["input_1"].clipped.seen == pytest.approx((0, 6), abs=0.3)
    assert nodes["batch_norm"].folded_into == "conv2d"
    assert nodes["conv2d"].quantizer_sqnr_db == pytest.approx(nodes["input_1"].quantizer_sqnr_db, abs=2)
    assert (triage.conclusion.culprit, {each.outcome for each in triage.experiments}) == ("quantizer", {"skipped"})


def test_encoder_has_the_quantizers_fault_at_its_outliers_and_the_htps_at_its_cast(lab):
    triage = located(lab, *lab.run(given("masked-encoder")))
    assert faults(triage) == [("own", "to_3"), ("quantizer", "linear_5"), ("quantizer", "add_6")]
    (cast,) = (node for node in triage.location.nodes if node.name == "to_3")
    assert (cast.own_sqnr_db, "mask[..., None].float()" in cast.source.code) == (0, True)
    assert (triage.conclusion.culprit, triage.conclusion.second_culprit) == ("quantizer", "undecided")


def test_two_faults_are_each_found_in_their_own_sample_and_the_htps_is_reduced(lab):
    samples = "[(torch.rand(4, 16) * 9, torch.zeros(4).long()), (torch.rand(4, 16), torch.ones(4).long())]"
    calibration = "def calibration():\n    return inputs()[1:]"
    forward = "return x * 2, x.sigmoid() * mask[:, None].float()"
    (result,) = lab.run(case("two-faults", forward, samples, arguments="x, mask", after=calibration))
    triage = studied(lab, result)
    assert faults(triage) == [("own", "to"), ("clipped", "x")]
    assert (triage.location.sample, triage.location.quantizer_sample) == (1, 0)
    assert "to" in [node.name for node in triage.reduced.nodes]
    assert triage.experiments[0].outcome == "gone"


def test_folded_batch_norm_neither_takes_nor_passes_on_a_convolutions_blame(lab):
    conv = "self.conv = torch.nn.Conv2d(8, 8, 3, padding=(4, 3)); "
    broken = case("broken-conv", "return self.norm(self.conv(x)).relu()", IMAGE, conv + NORM)
    assert faults(located(lab, *lab.run(broken, precisions=["fp16"]))) == [("own", "conv2d")]


def test_batch_norm_that_is_folded_into_a_shared_value_is_named(lab):
    conv = "self.conv = torch.nn.Conv2d(8, 8, 1); "
    triage = located(lab, *lab.run(case("shared", "y = self.conv(x)\nreturn self.norm(y) + y", IMAGE, conv + NORM)))
    assert faults(triage) == [("quantizer", "conv2d")]
    assert "folds batch_norm into it, although other nodes read it too" in triage.location.summary


@pytest.mark.parametrize(("dtype", "cast"), [("half", ""), ("bfloat16", ".float()")])
def test_fault_in_a_model_of_narrow_floats_is_located(lab, dtype, cast):
    forward = f"return torch.nn.functional.interpolate(self.conv(x){cast}, (10, 13)).relu()"
    narrow = case(
        "narrow", forward, f"(torch.randn(1, 2, 5, 7).{dtype}(),)", f"self.conv = torch.nn.Conv2d(2, 2, 1).{dtype}()"
    )
    assert faults(located(lab, *lab.run(narrow, precisions=["fp16"]))) == [("own", "upsample_nearest2d")]


@pytest.mark.parametrize(("name", "misread"), [("layout", "image"), ("float64", "x")])
def test_misread_input_is_blamed_and_not_its_reader(lab, name, misread):
    triage = studied(lab, *lab.run(given(name), precisions=["fp16"]))
    assert (faults(triage), len(triage.reduced.nodes)) == ([("input", misread)], 1)


def test_overflow_is_blamed_and_not_the_node_that_shows_it(lab):
    overflows = case("overflows", "return (x * x).sqrt()", "(torch.rand(4, 16) * 2000,)")
    assert faults(located(lab, *lab.run(overflows, precisions=["fp16"]))) == [("overflow", "mul")]


def test_model_with_state_is_studied_in_the_state_in_which_it_failed(lab):
    # The first sample gives zeros, which the wrong upsampling gets right.
    forward = "y = self.last * 1.0\nself.last.copy_(x)\nreturn torch.nn.functional.interpolate(y, (10, 13))"
    state = "self.register_buffer('last', torch.zeros(1, 2, 5, 7))"
    delayed = case("delayed", forward, "[(torch.randn(1, 2, 5, 7),)] * 2", state)
    triage = located(lab, *lab.run(delayed, precisions=["fp16"]))
    assert (faults(triage), triage.location.sample) == ([("own", "upsample_nearest2d")], 1)
