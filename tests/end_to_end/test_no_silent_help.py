"""A case is lowered and run as the user's own script would, and its result names each departure that stays.

The figures and verdicts are those that ExecuTorch gives without hexrig, on SDK 2.51.0 for SM8650, with torch seeded
before each of a case's functions.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.end_to_end.fixtures import case
from tests.end_to_end.test_triage import run_scripts, unpacked_repro, with_sdk

pytestmark = pytest.mark.real

MAKE_UPLOADS = Path(__file__).with_name("make_uploads.py")
CONV = "self.conv = torch.nn.Conv2d(4, 8, 3)"
IMAGE = "torch.randn(1, 4, 7, 6)"
LAST = "memory_format=torch.channels_last"
BUFFERS = "The module updates buffers, and hexrig kept them out of the delegate (skip_mutable_buffer) and stored"


def given(name):
    return {"id": name, "source": Path(__file__).with_name("fault_cases").joinpath(f"{name}.py").read_text()}


def changed(name, new_name, old, new):
    source = given(name)["source"]
    assert old in source
    return {"id": new_name, "source": source.replace(old, new)}


LAYOUTS = [
    given("layout"),
    case(
        "transposed-input", "return self.linear(x)", "(torch.randn(4, 16).t(),)", "self.linear = torch.nn.Linear(4, 3)"
    ),
    case("last-weights", "return self.conv(x)", f"({IMAGE},)", f"{CONV}.to({LAST})"),
    case("one-channel", "return self.conv(x)", f"(torch.randn(2, 1, 4, 5).to({LAST}),)", CONV.replace("4", "1")),
    case("layout-is-harmless", "return x * 2", f"[({IMAGE}.to({LAST}),), ({IMAGE},)]"),
]
HELPED = {
    "sliced": ("is not dense in memory", "return x * 2", "(torch.randn(4, 16)[:, ::2],)"),
    "expanded": ("is not dense in memory", "return x * 2", "(torch.randn(1, 16).expand(4, 16),)"),
    "twice": ("One tensor is given as several inputs", "return x[0] * x[1]", "([torch.randn(4, 16)] * 2,)"),
    "number": ("The arguments that are not tensors (3)", "return x[0] * x[1]", "([torch.randn(4, 16), 3],)"),
    "none": ("The outputs that are not tensors", "return x * 2, None"),
    "training": ("called eval()", "return self.drop(x * 2)", "(torch.randn(4, 16),)", "self.drop = torch.nn.Dropout()"),
}
ORDINARY = [
    case("ordinary", "return self.conv(x)", f"({IMAGE},)", CONV),
    case("no-dropout", "return self.drop(x * 2)", init="self.drop = torch.nn.Dropout(0.0)"),
    case("misspelt", "return x * 2", after="def calibrate():\n    return inputs()"),
    given("dataloader"),
    given("half"),
]
QUANTIZED = [
    given("quantizer-abort"),
    changed("quantizer-abort", "bare-graph", "Frozen(convert_pt2e(prepared))", "convert_pt2e(prepared)"),
    changed("quantizer-abort", "unconverted", "Frozen(convert_pt2e(prepared))", "prepared"),
]

FOR_TRAINING = """
def quantizer(standard):
    from executorch.backends.qualcomm.quantizer.quantizer import QuantDtype
    standard.set_default_quant_config(QuantDtype.use_8a8w, is_qat=True, is_conv_per_channel=True)
    return standard
"""
LOWERS_A_RELU = """
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils as qnn
from executorch.backends.qualcomm.utils.check_qnn_version import get_sdk_build_id

SPEC = qnn.generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, qnn.generate_htp_compiler_spec(use_fp16=True))
qnn.to_edge_transform_and_lower_to_qnn(torch.nn.ReLU(), (torch.ones(4),), SPEC)
"""


def by_case(results):
    return {result.case: result for result in results}


def compiled(lab, result):
    return lab.attempts(result)[0].observation


@pytest.fixture(scope="module")
def at_fp16(lab):
    helped = [case(name, *parts) for name, (_, *parts) in HELPED.items()]
    bfloat16 = changed("half", "bfloat16", "float16", "bfloat16")
    cases = [*LAYOUTS, *helped, *ORDINARY, given("state"), given("quantized-io"), QUANTIZED[0], bfloat16]
    return by_case(lab.run(*cases, precisions=["fp16"]))


@pytest.fixture(scope="module")
def at_8a8w(lab):
    for_training = case("for-training", "return self.conv(x)", f"({IMAGE},)", CONV, after=FOR_TRAINING)
    return by_case(lab.run(*QUANTIZED, for_training, given("half"), given("state"), given("quantized-io"), ORDINARY[0]))


@pytest.fixture(scope="module")
def quantized_io(lab):
    return lab.run(given("quantized-io"), precisions=["16a8w"])[0]


@pytest.fixture(scope="module")
def uploads(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uploads")
    subprocess.run([sys.executable, MAKE_UPLOADS], cwd=folder, env=with_sdk("2.51.0"), check=True)
    done = lab.hexrig("run", *folder.glob("*.pt[2e]"), "--sdk", "2.51.0", "--json", "-")
    assert done.stdout, done.stderr
    results = [lab.client.result(each["id"]) for each in json.loads(done.stdout)["results"]]
    return {(result.case, result.precision): result for result in results}


@pytest.mark.parametrize("name", ["layout", "transposed-input", "last-weights", "one-channel"])
def test_layout_that_the_backend_misreads_is_a_mismatch(lab, at_fp16, name):
    result = at_fp16[name]
    assert (result.verdict, result.accuracy.sqnr_db < 10, result.adjustments) == ("mismatch", True, ())
    assert compiled(lab, result).kept == ("layout",)


def test_inputs_are_stored_as_the_program_reads_them_and_run_so_in_a_task_of_their_own(lab, at_fp16):
    assert at_fp16["layout"].accuracy.sqnr_db == pytest.approx(4.9, abs=0.1)
    harmless = at_fp16["layout-is-harmless"]
    assert harmless.verdict == "pass"
    assert [sample.inputs[0].dim_order for sample in compiled(lab, harmless).samples] == [(0, 2, 3, 1)] * 2

    again = [each | {"id": f"{each['id']}-again"} for each in (LAYOUTS[0], LAYOUTS[-1])]
    lab.run(*again, precisions=["fp16"], run_on="none")
    for result in lab.run(*again, precisions=["fp16"]):
        assert [attempt.outcome for attempt in lab.attempts(result)] == ["reused", "observed"]
        assert result.accuracy.sqnr_db == at_fp16[result.case.removesuffix("-again")].accuracy.sqnr_db


@pytest.mark.parametrize("name", HELPED)
def test_departure_that_stays_is_named(at_fp16, name):
    (sentence,) = at_fp16[name].adjustments
    assert (at_fp16[name].verdict, HELPED[name][0] in sentence) == ("pass", True)


@pytest.mark.parametrize("name", [each["id"] for each in ORDINARY] + ["quantized-io"])
def test_ordinary_case_passes_without_adjustments(at_fp16, name):
    assert (at_fp16[name].verdict, at_fp16[name].adjustments) == ("pass", ()), at_fp16[name].summary


def test_workers_are_forked_without_the_hosts_shared_memory(lab):
    statements = {
        "pool": "with multiprocessing.Pool(2) as pool: assert pool.map(torch.neg, [torch.ones(1)])[0] == -1",
        "shared-tensor": "torch.ones(1).share_memory_()",
        "spawned": "multiprocessing.get_context('spawn').Lock()",
    }
    cases = [case(name, "return x * 2", before=f"import multiprocessing\n{text}") for name, text in statements.items()]
    assert [result.verdict for result in lab.run(*cases, precisions=["fp16"])] == ["pass", "invalid", "invalid"]


def test_only_a_slip_gets_a_warning_and_only_a_trait_is_kept(lab, at_fp16, at_8a8w):
    for result in (at_fp16["ordinary"], at_8a8w["ordinary"]):
        assert (compiled(lab, result).warnings, compiled(lab, result).kept, result.adjustments) == ((), (), ())
    assert compiled(lab, at_fp16["misspelt"]).warnings == (
        "The case file defines calibrate, which nothing uses. Did you mean calibration?",
    )


def test_buffers_are_helped_unless_the_option_asks_for_executorchs_default(lab, at_fp16, at_8a8w):
    assert (at_fp16["state"].verdict, at_fp16["state"].adjustments[0].startswith(BUFFERS)) == ("pass", True)
    assert [each.split()[0] for each in at_8a8w["state"].adjustments] == ["Calibrating", "The"]
    recipes = [{"precision": "fp16", "delegate_mutable_buffers": True}]
    (result,) = lab.run(given("state"), precisions=None, recipes=recipes)
    assert (result.verdict, result.adjustments, result.delegation.cpu_ops) == ("mismatch", (), ())


def test_plain_path_gives_the_same_answers_and_adjustments(lab, at_fp16):
    for plain in lab.run(given("state"), *LAYOUTS[::2], precisions=["fp16"], plain=True):
        fast = at_fp16[plain.case]
        assert (plain.accuracy, plain.adjustments) == (fast.accuracy, fast.adjustments)
        one, other = compiled(lab, plain), compiled(lab, fast)
        assert (one.shared_lowering, other.shared_lowering) == (False, True)
        assert (one.kept, one.samples, one.content_digest) == (other.kept, other.samples, other.content_digest)


def test_module_that_quantizes_itself_has_the_sdk_and_is_not_quantized_again(lab, at_fp16, at_8a8w):
    for result in (at_fp16["quantizer-abort"], *(at_8a8w[each["id"]] for each in QUANTIZED)):
        assert result.verdict == "pass", result.summary
        assert result.accuracy.sqnr_db == pytest.approx(41, abs=1.5)
        assert compiled(lab, result).kept == ("sdk_at_load", "quantization")
        assert len(result.adjustments) == (result.case == "unconverted")
        assert len(compiled(lab, result).warnings) == (result.precision == "fp16")


def test_case_that_starts_a_backend_while_it_loads_gets_each_cells_own_sdk(lab):
    gain = "self.gain = int(get_sdk_build_id().split('.')[1])"
    results = lab.run(case("lowers", "return x * self.gain", init=gain, before=LOWERS_A_RELU), sdks=["2.47", "2.51"])
    assert [(result.verdict, compiled(lab, result).kept) for result in results] == [("pass", ("sdk_at_load",))] * 2
    assert len({compiled(lab, result).content_digest for result in results}) == 2


def test_quantizer_for_training_is_prepared_as_such(lab, at_8a8w):
    result = at_8a8w["for-training"]
    assert (result.verdict, compiled(lab, result).kept, result.adjustments) == ("pass", ("quantization",), ())


def test_half_and_bfloat16_models_get_plain_executorchs_answers(lab, at_fp16, at_8a8w):
    half = at_8a8w["half"]
    assert (half.verdict, half.failed_checks, half.delegation.cpu_ops) == ("fallback", (), ("aten.relu.default",))
    assert half.accuracy.sqnr_float_db == pytest.approx(40, abs=0.2)
    assert (at_fp16["bfloat16"].verdict, at_fp16["bfloat16"].delegation.partitions) == ("fallback", 0)
    assert compiled(lab, half).kept == compiled(lab, at_fp16["bfloat16"]).kept == ("half",)


def test_quantized_inputs_and_outputs_cross_as_integers(lab, quantized_io, at_8a8w):
    assert quantized_io.verdict == "pass", quantized_io.summary
    assert quantized_io.accuracy.sqnr_float_db == pytest.approx(49.1, abs=0.2)
    facts = compiled(lab, quantized_io)
    assert (facts.samples[0].inputs[0].dtype, facts.program_outputs[0].dtype) == ("uint16", "uint16")
    assert facts.kept == ("quantized_io",)
    wrong_width = at_8a8w["quantized-io"]
    assert (wrong_width.verdict, "as uint16, but it is quantized to 8 bits" in wrong_width.summary) == ("invalid", True)


@pytest.mark.parametrize("precision", ["fp16", "8a8w"])
@pytest.mark.parametrize("name", ["dynamic", "dynamic-keywords"])
def test_upload_keeps_its_dynamic_dims(lab, uploads, name, precision):
    result = uploads[name, precision]
    assert (result.verdict, result.failed_checks, result.delegation.partitions) == ("fallback", (), 0), result.summary
    assert compiled(lab, result).kept == ("dynamic_shapes",)


def test_dynamic_ready_program_runs_below_its_largest_shape(uploads):
    result = uploads["dynamic-ready", "fp16"]
    assert (result.verdict, result.failed_checks, result.accuracy.sqnr_db > 60) == ("fallback", (), True)


def test_upload_keeps_its_quantization_and_its_layout(uploads):
    assert uploads["prequantized", "8a8w"].verdict == "pass"
    assert uploads["prequantized", "8a8w"].accuracy.sqnr_db == pytest.approx(42, abs=0.5)
    assert [uploads["last", precision].verdict for precision in ("fp16", "8a8w")] == ["mismatch", "mismatch"]
    assert uploads["last", "fp16"].adjustments == (
        "The array arr_0 of the inputs is float64, so hexrig converted it to float32.",
    )
    assert uploads["last-ready", "fp16"].verdict == "pass"


def test_upload_that_cannot_run_says_why(uploads):
    unknown, too_tall = uploads["unknown-op", "fp16"], uploads["too-tall", "fp16"]
    assert (unknown.verdict, "failed to resolve torch.ops.mine.fancy.default" in unknown.summary) == ("invalid", True)
    assert (too_tall.verdict, "the model's is [1, 3, 4 to 8, 8]" in too_tall.summary) == ("invalid", True)


def test_options_do_what_they_say(lab):
    layers = "self.conv, self.linear = torch.nn.Conv2d(8, 8, 3), torch.nn.Linear(32, 32, bias=False)"
    network = case("options", "return self.linear(self.conv(x).flatten(1))", "(torch.randn(1, 8, 4, 4),)", layers)
    recipes = [
        {"precision": "8a8w", "linear_to_conv2d": True},
        {"precision": "16a4w_block", "linear_to_conv2d": True},
        {"precision": "8a8w", "float_ops": ["aten.conv2d"]},
        {"precision": "8a8w", "shared_buffer": True},
    ]
    converted, blocks, in_float, shared = results = lab.run(network, precisions=None, recipes=recipes)

    def nodes(result, op):
        graph = json.loads(lab.client.artifact(result.id, compiled(lab, result).lowering.graph.digest))
        return [node for node in graph["nodes"] if node["op"] == op]

    assert [each.verdict for each in (converted, blocks, shared)] == ["pass"] * 3
    assert [len(nodes(each, "aten.convolution.default")) for each in results] == [2, 2, 1, 1]
    assert blocks.adjustments[0].startswith("hexrig gave no blocks to 1 of the 2 linear layers and convolutions")
    assert nodes(shared, "aten.convolution.default")[0]["input_quantization"]
    assert not nodes(in_float, "aten.convolution.default")[0]["input_quantization"]
    assert {compiled(lab, each).kept for each in results} == {("options",)}


def test_content_digest_follows_what_the_case_holds_and_not_its_text(lab, at_fp16):
    source = ORDINARY[0]["source"]
    variants = {
        "moved": f"# A remark.\n\n{source}",
        "op": source.replace("self.conv(x)", "self.conv(x).relu()"),
        "weight": source.replace(CONV, f"{CONV}; self.conv.bias.data[0] = 1"),
        "sample": source.replace(IMAGE, f"{IMAGE} * 2"),
    }
    results = lab.run(*({"id": k, "source": v} for k, v in variants.items()), precisions=["fp16"], run_on="none")
    first = compiled(lab, at_fp16["ordinary"]).content_digest
    assert [compiled(lab, each).content_digest == first for each in results] == [True, False, False, False]


def test_repro_runs_the_cell_as_it_was_run(lab, at_fp16, at_8a8w, quantized_io, uploads, tmp_path):
    endings = [
        (at_fp16["layout"], "FAULT: output 0 of sample 0 is 4.9 dB from PyTorch"),
        (uploads["last", "fp16"], "dB from PyTorch"),
        (uploads["dynamic", "fp16"], "nothing is on the HTP"),
        (uploads["dynamic-keywords", "8a8w"], "nothing is on the HTP"),
        (at_8a8w["half"], "FAULT: aten.relu.default is left on the CPU"),
        *((each, "OK") for each in (at_fp16["state"], quantized_io, at_8a8w["unconverted"])),
        *((uploads[key], "OK") for key in (("prequantized", "8a8w"), ("last-ready", "fp16"))),
    ]
    folders = [unpacked_repro(lab, result.id, tmp_path) for result, _ in endings]
    for (result, ending), folder, (status, log) in zip(endings, folders, run_scripts("2.51.0", *folders), strict=True):
        assert (status, f"{ending}\n" in log) == (int(ending != "OK"), True), log
        report = (folder / "REPORT.md").read_text().replace("\\", "")
        assert all(sentence in log and sentence in report for sentence in result.adjustments)
