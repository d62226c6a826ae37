"""Each of the five known faults is put back into the real backend, and must be caught."""

import pytest

from hexrig_catalogue.catalogue import find_cases
from tests.end_to_end.fixtures import case

pytestmark = pytest.mark.real

# A case file is code, so these lines before it change the ExecuTorch that compiles it.
UNSHARED_OBSERVERS = """
from executorch.backends.qualcomm.quantizer import rules
from executorch.backends.qualcomm.quantizer.annotators import htp_rules
htp_rules.annotate_in_out_obs_sharing_op = lambda node, config: None
htp_rules.annotate_single_in_share_out = rules.annotate_single_in_single_out
"""
SLOPE_EXPANDED_TO_THE_OUTPUT = """
from executorch.backends.qualcomm.builders import op_prelu
real_parameter = op_prelu.get_parameter
def expanded(node, program):
    prelu = node
    while "aten.prelu" not in str(prelu.target):
        prelu = next(iter(prelu.users))
    shape = prelu.meta["val"].shape
    channels_last = (shape[0], *shape[2:], shape[1])
    return real_parameter(node, program).flatten().expand(channels_last).contiguous()
op_prelu.get_parameter = expanded
"""
MEAN_WITHOUT_NONE = """
import inspect, textwrap
from executorch.backends.qualcomm.builders import node_visitor_manager, op_mean_dim
builder = node_visitor_manager._node_visitor_dict["aten.mean.dim"]
fixed = textwrap.dedent(inspect.getsource(builder.define_node))
assert "dim_arg is None or " in fixed
exec(fixed.replace("dim_arg is None or ", ""), vars(op_mean_dim))
builder.define_node = op_mean_dim.define_node
"""
MUL_REQUANTIZED_LIKE_ADD = """
from executorch.backends.qualcomm._passes import InsertRequantize
real_call = InsertRequantize.call
def call(self, graph_module):
    for node in graph_module.graph.nodes:
        if "aten.mul" in str(node.target):
            second = node.args[1]
            second.meta["requantize"] = {node.name: node.meta["quant_attrs"]}
    return real_call(self, graph_module)
InsertRequantize.call = call
"""


def with_fault(name, fault):
    (fixed,) = find_cases(f"known-faults/{name}")
    return {"id": f"faulty/{name}", "source": fault + fixed.definition.source}


def test_backend_with_its_fixes_passes_all_five(lab):
    results = lab.run("suite:known-faults", precisions=["fp16", "8a8w"], socs=["SM8750"])
    assert [(r.case, r.summary) for r in results if r.verdict != "pass" or r.diagnostics] == []
    assert len(results) == 10


def test_data_movement_with_its_own_scale_is_caught_on_an_sdk_that_accepts_it(lab):
    (result,) = lab.run(with_fault("data-movement-scale", UNSHARED_OBSERVERS))
    assert (result.verdict, result.failed_checks) == ("mismatch", ("matching_scales",))
    warning = result.diagnostics[0]
    assert (warning.kind, warning.severity, warning.op) == ("scale_mismatch", "warning", "aten.expand_copy.default")
    assert warning.values["input_scale"] != warning.values["output_scale"]


def test_slice_with_its_own_scale_is_a_warning_in_todays_backend(lab):
    (result,) = lab.run(case("slice", "return x.tanh()[:, :2]"))
    assert (result.verdict, [(d.kind, d.op) for d in result.diagnostics]) == (
        "pass",
        [("scale_mismatch", "aten.slice_copy.Tensor")],
    )


def test_prelu_that_silently_does_not_fuse_is_caught(lab):
    (result,) = lab.run(with_fault("prelu-fusion", SLOPE_EXPANDED_TO_THE_OUTPUT), socs=["SM8750"])
    assert (result.verdict, result.failed_checks) == ("unfused", ())
    assert {(f.pattern, f.fused, f.expected) for f in result.fusions} == {
        ("conv+prelu", False, True),
        ("linear+leaky_relu", False, True),
    }


def test_mean_that_does_not_lower_dim_none_is_caught(lab):
    (result,) = lab.run(with_fault("mean-dims", MEAN_WITHOUT_NONE))
    assert (result.verdict, result.stage) == ("compile_error", "lower")
    assert "NoneType" in result.summary
    assert "define_node" in result.traceback


def test_max_pool_padded_by_qnn_is_caught_though_the_emulators_numbers_are_right(lab):
    recipes = [{"precision": each, "disabled_passes": ["RecomposePadMaxPool2d"]} for each in ("fp16", "8a8w")]
    for result in lab.run("known-faults/max-pool-padding", precisions=None, recipes=recipes):
        assert (result.verdict, result.failed_checks) == ("mismatch", ("graph",))
        assert "padding=[1, 1]" in result.summary
        assert result.accuracy.sqnr_db > 45


def test_mul_that_requantizes_an_input_first_is_caught_though_its_sqnr_passes(lab):
    (result,) = lab.run(with_fault("quantized-mul", MUL_REQUANTIZED_LIKE_ADD))
    assert (result.verdict, result.failed_checks) == ("mismatch", ("integer_reference",))
    assert result.accuracy.sqnr_db > 30
