"""A reference is checked before it is trusted, and a mismatch blames only what is at fault."""

from pathlib import Path

import pytest

from tests.end_to_end.fixtures import case

pytestmark = pytest.mark.real

GIVEN = Path(__file__).with_name("fault_cases")
LAYERS = (
    "self.body = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 3, padding=1), torch.nn.Tanh(), "
    "torch.nn.AvgPool2d(3, stride=2, ceil_mode=True), torch.nn.Flatten(), torch.nn.ReLU())"
)


def given(name):
    return {"id": name, "source": (GIVEN / f"{name}.py").read_text()}


@pytest.fixture(scope="module")
def at_fp16(lab):
    cases = [
        given("dropout"),
        given("float64"),
        case("float32", "return x.relu()", "(torch.rand(4, 16),)"),
        case("python-random", "return x * random.random()", before="import random"),
        case("outside-state", "CALLS.append(1); return x + len(CALLS)", before="CALLS = []"),
        case("random-indices", "return (x + torch.rand_like(x) * 9).argmax(1)", "(torch.randn(64, 16),)"),
        case("cancelling", "return x - y", "(torch.randn(8, 64) + 300, torch.full((8, 64), 300.0))", arguments="x, y"),
        case("too-large", "return (x * x).mean(1) / 1000", "(torch.randn(4, 64) * 900,)"),
        case("model", "return self.body(x)", "(torch.randn(1, 2, 10, 10),)", LAYERS),
    ]
    return {result.case: result for result in lab.run(*cases, precisions=["fp16"])}


@pytest.mark.parametrize("name", ["dropout", "python-random", "outside-state", "random-indices"])
def test_case_with_two_answers_is_invalid(at_fp16, name):
    result = at_fp16[name]
    assert (result.verdict, result.kept) == ("invalid", ("two_answers",))
    assert "PyTorch gives two answers" in result.summary


def test_float64_input_is_named_in_the_place_of_the_op(at_fp16):
    result = at_fp16["float64"]
    assert result.signature == "mismatch:float64_input:output:sqnr:<10dB"
    assert result.former_signature == "mismatch:aten.relu.default:output:sqnr:<10dB"
    assert "The input x is float64" in result.summary
    assert "relu" not in result.summary
    assert at_fp16["float32"].verdict == "pass"


def test_loss_of_half_precision_alone_is_not_the_backends(at_fp16):
    result = at_fp16["cancelling"]
    assert result.verdict == "pass"
    assert 20 < result.accuracy.sqnr_db < 26
    assert result.accuracy.half_sqnr_db == pytest.approx(result.accuracy.sqnr_db, abs=1)
    assert "half precision alone gives" in result.summary


def test_overflow_in_half_precision_is_a_mismatch_that_names_its_node(at_fp16):
    result = at_fp16["too-large"]
    assert result.verdict == "mismatch"
    assert "where mul overflows" in result.summary


def test_models_mismatch_is_not_put_on_its_last_op(at_fp16):
    result = at_fp16["model"]
    assert result.signature.startswith("mismatch:model(model):output:sqnr:")
    assert result.summary.startswith(f"The model's output is wrong: SQNR is {result.accuracy.sqnr_db:.1f} dB")
    assert result.accuracy.half_sqnr_db > 55


def test_half_model_is_held_to_a_reference_that_does_not_overflow(lab):
    (result,) = lab.run(given("half"))
    # Plain ExecuTorch leaves its ReLU on the CPU too.
    assert (result.verdict, result.delegation.cpu_ops) == ("fallback", ("aten.relu.default",))
    assert min(result.accuracy.sqnr_db, result.accuracy.sqnr_float_db) > 35


def test_clipped_sample_is_named_with_a_remedy_that_works(lab):
    by_default, by_minmax = lab.run(
        given("many-samples"),
        precisions=None,
        recipes=[{"precision": "8a8w"}, {"precision": "8a8w", "observer": "minmax"}],
    )
    assert by_default.signature == "mismatch:clipped:output:sqnr_float:<10dB"
    assert f"The quantizer clips sample {by_default.accuracy.outputs[0].failed_sample}: x spans" in by_default.summary
    assert "It fails in 2 of 2,000 samples" in by_default.summary
    assert "observer=minmax" in by_default.summary
    assert by_minmax.verdict == "pass"


def test_sample_beyond_the_calibration_is_told_to_be_calibrated_on(lab):
    (result,) = lab.run(given("clipped-logits"))
    assert "The quantizer clips sample 3" in result.summary
    assert "Calibrate on samples like it" in result.summary


def test_input_beyond_its_range_is_not_clipped_for_a_cat_but_is_for_other_readers(lab):
    forward = """moved = b.view(2, 2).t().unsqueeze(0).permute(0, 2, 1).transpose(1, 2)
moved = moved.squeeze(0).flatten().reshape(1, 4)
return torch.cat([a, y * 2], 1), torch.cat([y * 3, moved], 1), a - y * 2, torch.cat([b * 0.9, y * 4], 1)"""
    ramp = "def ramp(end):\n    return torch.linspace(-end, end, 4)[None]"
    narrower = "def calibration():\n    return ramp(1), ramp(1), ramp(2)"
    joined = case("joined", forward, "(ramp(2), ramp(2), ramp(2))", arguments="a, b, y", before=ramp, after=narrower)
    joined["source"] += "\nexpect = {'min_sqnr_float_db': 0}\n"
    for result in lab.run(joined, precisions=["8a8w", "16a8w"]):
        assert result.verdict == "pass", result.summary
        joins, others = result.accuracy.outputs[:2], result.accuracy.outputs[2:]
        assert min(each.sqnr_float_db for each in joins) > 35 > max(each.sqnr_float_db for each in others)
