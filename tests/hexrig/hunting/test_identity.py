import pytest

from hexrig.graph import Graph, Node
from hexrig.hunting.identity import Symptom, is_in_python, keys_to_merge_with
from tests.hexrig.triage.test_conclusion import diagnostic, result


def chain(*ops, dtype="float32"):
    nodes = [Node(name="0", op="input", dtype=dtype, shape=(2, 3))]
    nodes += [Node(name=str(at + 1), op=f"aten.{op}", inputs=(str(at),), dtype=dtype) for at, op in enumerate(ops)]
    return Graph(nodes=nodes)


def wrong(*ops, dtype="float32", bad_op=None, **changes):
    return Symptom(result(**changes), chain(*ops, dtype=dtype), bad_op).key


def raised(file, line, message="IndexError: 3 is out of range", op="relu.default"):
    traceback = f'  File "/x/executorch/backends/qualcomm/{file}", line 7, in call\n    {line}\n{message}'
    failed = result("compile_error", traceback=traceback, diagnostics=[diagnostic("lowering_error", message)])
    return Symptom(failed, chain(op)).key


def test_wrong_answers_of_ops_with_one_builder_are_one_fault_at_any_precision():
    assert wrong("gt.Tensor") == wrong("le.Scalar", precision="fp16", recipe="fp16", signature="other")


def test_wrong_answers_differ_by_op_by_what_is_wrong_by_their_operands_and_by_needing_a_neighbour():
    keys = [
        wrong("cumsum.default"),
        wrong("round.default"),
        wrong("cumsum.default", failed_checks=["shape"]),
        wrong("cumsum.default", dtype="int32"),
        wrong("conv2d.default", "cumsum.default"),
    ]
    assert len(set(keys)) == len(keys)


def test_output_that_loses_its_width_is_one_fault_of_any_op_unless_its_numbers_are_wrong_too():
    narrow = {"summary": "output is wrong: its dtype is int32, not int64.", "failed_checks": ["dtype"]}
    assert wrong("t.default", **narrow) == wrong("slice.Tensor", **narrow)
    assert wrong("t.default", **narrow) != wrong("t.default", **narrow | {"failed_checks": ["dtype", "integers"]})


def test_op_that_is_wrong_alone_takes_in_its_failures_among_others_but_not_the_reverse():
    alone, among = wrong("cumsum.default"), wrong("cumsum.default", "relu.default", bad_op="aten.cumsum.default")
    assert (list(keys_to_merge_with(among)), list(keys_to_merge_with(alone))) == ([alone, among], [alone])


def test_exception_is_known_by_its_line_whatever_its_op_and_sizes():
    key = raised("builders/op_pad.py", "amount = node.args[2]")
    assert key == raised("builders/op_pad.py", "amount = node.args[2]", "IndexError: 9", op="conv2d.default")
    assert key != raised("builders/op_pad.py", "mode = node.args[3]")
    assert (is_in_python(key), is_in_python(wrong("relu.default"))) == (True, False)


def test_errors_that_a_later_trace_finds_are_known_by_their_messages():
    retrace = ("_passes/layout_transform.py", "module = super().call(module)")
    assert raised(*retrace, "RuntimeError: stride 2") == raised(*retrace, "RuntimeError: stride 3")
    assert raised(*retrace, "RuntimeError: stride 2") != raised(*retrace, "RuntimeError: no such dtype")


def test_compilers_error_is_one_fault_whichever_node_it_names():
    messages = [f"graph_prepare.cc:3348::ERROR:node {node} has input with id 0" for node in ("19", "1a", "c")]
    results = [result("compile_error", diagnostics=[diagnostic("graph_prepare", each)]) for each in messages]
    assert len({Symptom(each, chain("relu.default")).key for each in results}) == 1


def test_builders_that_take_a_dim_of_a_scalar_share_one_fault():
    message = "ZeroDivisionError: integer modulo by zero"
    assert raised("builders/op_flip.py", "a % n", message) == raised("builders/op_topk.py", "b % n", message)


@pytest.mark.parametrize(("kind", "is_shared"), [("kernel_missing", True), ("crash", False)])
def test_error_that_says_nothing_of_its_cause_is_known_by_its_op(kind, is_shared):
    failed = result("run_error", diagnostics=[diagnostic(kind)])
    assert (Symptom(failed, chain("exp2.default")).key == Symptom(failed, chain("sort.default")).key) == is_shared


def test_whole_models_are_never_merged_without_a_triage():
    ops = [f"{op}.default" for op in ["relu", "tanh", "exp", "sin", "cos", "abs", "neg", "gelu", "sqrt"]]
    assert wrong(*ops, case="model/a") != wrong(*ops, case="model/b")
    located = {"bad_op": "aten.gelu.default"}
    assert wrong(*ops, case="model/a", **located) == wrong(*ops, case="model/b", **located)
