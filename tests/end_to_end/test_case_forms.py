"""Modules of every form get the right verdict from a healthy backend."""

import pytest

from tests.end_to_end.fixtures import case

pytestmark = pytest.mark.real

STATE = "self.register_buffer('total', torch.full((4, 16), 2.0))"
THREE_SAMPLES = "[(torch.rand(4, 16) * scale,) for scale in (3, 1, 2)]"
HEALTHY = [
    case("nested", "return {'a': x.relu(), 'b': [x * 2, None, (x + x,)]}"),
    case("nested-inputs", "return x[0] * x[1] + k", "([torch.randn(8), torch.randn(8)], 3)", arguments="x, k"),
    case("same-tensor-twice", "return x * y", "(torch.randn(4, 16),) * 2", arguments="x, y"),
    case("transposed-input", "return x * 2", "(torch.randn(4, 16).t(),)"),
    case("compares", "return x > y", "(torch.randn(128, 256), torch.randn(128, 256))", arguments="x, y"),
    case(
        "selects",
        "return torch.where(x > y, x + 5, y)",
        "(torch.randn(128, 256), torch.randn(128, 256))",
        arguments="x, y",
    ),
    case("all-zeros", "return x.relu()", "(-1 - torch.rand(4, 16),)"),
    case("rank0", "return x.sum(dim=(0, 1))", "(torch.rand(4, 16),)"),
]


@pytest.fixture(scope="module")
def healthy(lab):
    return {(r.case, r.precision): r for r in lab.run(*HEALTHY, "report/rank0-counter", precisions=["fp16", "8a8w"])}


@pytest.mark.parametrize("precision", ["fp16", "8a8w"])
@pytest.mark.parametrize("name", [each["id"] for each in HEALTHY])
def test_healthy_module_passes(healthy, name, precision):
    assert healthy[name, precision].verdict == "pass", healthy[name, precision].summary


def test_nested_outputs_are_named_by_their_path(healthy):
    names = [output.name for output in healthy["nested", "fp16"].accuracy.outputs]
    assert names == ["output['a']", "output['b'][0]", "output['b'][2][0]"]


def test_state_carries_over_from_sample_to_sample(lab):
    state = case("state", "self.total.add_(x)\nreturn self.total * 2", THREE_SAMPLES, STATE)
    in_float, quantized = lab.run(state, precisions=["fp16", "8a8w"])
    assert in_float.verdict == "pass"
    # The quantizer leaves the buffer in float, so the validator rejects the add; the numbers are right.
    assert (quantized.verdict, quantized.failed_checks, quantized.accuracy.sqnr_db > 30) == ("fallback", (), True)


def test_module_that_changes_its_input_does_not_spoil_its_reference(lab):
    in_float, quantized = lab.run(case("changes-its-input", "x.mul_(2)\nreturn x + 1"), precisions=["fp16", "8a8w"])
    assert quantized.verdict == "pass"
    # The backend's own fault: it cannot bind the changed input as an output.
    assert (in_float.verdict, "graph I/O does not match" in in_float.summary) == ("compile_error", True)


def test_program_starts_from_the_buffers_first_value(healthy):
    assert healthy["report/rank0-counter", "fp16"].verdict == "pass"
    quantized = healthy["report/rank0-counter", "8a8w"]
    assert (quantized.verdict, quantized.failed_checks) == ("fallback", ())


def test_quantizers_loss_stands_apart_from_the_backends_error(lab):
    narrow = "def calibration():\n    return (torch.randn(4, 16) / 20,)"
    (result,) = lab.run(case("calibrated-too-narrowly", "return x + x", after=narrow))
    assert (result.verdict, result.failed_checks) == ("mismatch", ("sqnr_float",))
    assert result.accuracy.sqnr_db > 30 > 10 > result.accuracy.quantizer_sqnr_db


def test_every_precision_and_option_reaches_the_quantizer(lab):
    layers = (
        "self.layers = torch.nn.Sequential(torch.nn.Conv2d(64, 32, 1), torch.nn.Flatten(), torch.nn.Linear(128, 32))"
    )
    network = case("network", "return self.layers(x)", "(torch.randn(1, 64, 2, 2),)", layers)
    precisions = ["8a8w", "8a4w", "16a16w", "16a8w", "16a4w", "16a4w_block"]
    options = [
        # The backend takes these two only with a scale for each channel.
        {"precision": "16a2w", "per_channel_linear": True},
        {"precision": "fp16a8w", "per_channel_linear": True},
        {"precision": "16a4w_block", "block_size": 32},
        {"precision": "16a4w", "per_channel_conv": False},
        {"precision": "16a4w", "per_channel_linear": True},
        {"precision": "8a8w", "symmetric_activations": True},
        {"precision": "8a8w", "observer": "histogram"},
        {"precision": "8a8w", "float_ops": ["aten.linear"]},
    ]
    results = lab.run(network, precisions=precisions, recipes=options, socs=["SM8750"])
    references = [lab.attempts(result)[0].observation.samples[0].references[0].quantized_value for result in results]
    assert len({reference.data.digest for reference in references}) == len(precisions) + len(options)
    verdicts = {result.recipe: result.verdict for result in results}
    assert {verdicts[precision] for precision in ("8a8w", "8a4w", "16a16w", "16a8w", "16a4w")} == {"pass"}
    assert all(result.accuracy for result in results if "float_ops" not in result.options)


def test_rounding_of_block_scales_is_not_counted_against_the_backend(lab):
    # With a bias, a layer in blocks gives other numbers from one process to the next.
    layers = "self.conv, self.linear = torch.nn.Conv2d(64, 32, 1, bias=False), torch.nn.Linear(128, 32, bias=False)"
    blocks = case("blocks", "return self.linear(self.conv(x).flatten(1))", "(torch.randn(1, 64, 2, 2),)", layers)
    (result,) = lab.run(blocks, precisions=["16a4w_block"], socs=["SM8750"])
    assert result.verdict == "pass", result.summary


def test_compiler_and_runner_options_make_programs_that_run(lab):
    recipes = [{"precision": "8a8w", option: True} for option in ("online_prepare", "dlbc")]
    results = lab.run("op/conv2d/3x3-padded", recipes=recipes)
    assert [(result.options, result.verdict) for result in results] == [
        ({}, "pass"),
        ({"online_prepare": True}, "pass"),
        ({"dlbc": True}, "pass"),
    ]


def test_only_a_case_that_follows_from_its_text_is_reused(lab, tmp_path):
    (tmp_path / "gain").write_text("2")
    cases = [
        case("seeded", "return x * 3"),
        case("reads-a-file", "return x * GAIN", before=f"GAIN = float(open({str(tmp_path / 'gain')!r}).read())"),
        case("unseeded", "return x * 3", "(torch.randn(4) + os.urandom(1)[0] + os.getpid() % 64,)", before="import os"),
    ]
    _, second = (lab.run(*cases, precisions=["fp16"]) for _ in range(2))
    assert [result.reused for result in second] == [True, False, False]


def test_reused_program_runs_on_the_emulator_by_itself(lab):
    definition = case("compiled-first", "return x.sigmoid()", THREE_SAMPLES)
    assert lab.run(definition, run_on="none")[0].verdict == "compiled"
    (result,) = lab.run(definition)
    assert result.verdict == "pass"
    assert [attempt.outcome for attempt in lab.attempts(result)] == ["reused", "observed"]
