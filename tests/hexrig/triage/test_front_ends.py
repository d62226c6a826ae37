import numpy as np
import pytest

from hexrig.graph import Graph, Node
from hexrig.judging.accuracy import Thresholds, measure_accuracy
from hexrig.triage.front_ends import FAILED_TO_COMPILE, LEFT_ON_CPU, FrontEnds, OnnxFacts, Steps
from tests.evidence import SIGNAL, Evidence
from tests.hexrig.triage.test_conclusion import FINALIZE, compile_error, result

LIMITS = Thresholds(min_sqnr_db=35)


def outcome(on_htp, *, on_cpu=SIGNAL, failed=None, nodes=(), **facts):
    """ExecuTorch gives −SIGNAL. What ONNX Runtime gives is an array, or the message of its failure."""
    made = Evidence()
    compiled = made.compiled(exported_graph=made.blob(Graph(nodes=nodes).model_dump_json()))

    def steps(given):
        if isinstance(given, str):
            return Steps(made.failed("lower", message=given))
        return Steps(compiled, made.executed(given))

    own = steps(-SIGNAL)
    accuracy = measure_accuracy(compiled.outputs, compiled.samples, own.executed.outputs, LIMITS, made.read)
    facts = OnnxFacts(**{"model": made.blob("model"), "options": {}, "qnn_ops": ("Mul",)} | facts)
    failed = failed or result(accuracy=accuracy)
    return FrontEnds(failed, own, steps(on_cpu), steps(on_htp), facts, LIMITS, made.read).experiment().outcome


@pytest.mark.parametrize(
    ("on_htp", "expected"),
    [
        (SIGNAL, "gone"),
        (-SIGNAL, "same"),
        (-SIGNAL + np.float32(0.01), "same"),
        (SIGNAL * 3, "different"),
        (SIGNAL[:2], "different"),
        (f"nodes are {LEFT_ON_CPU}", "no_answer"),
        (FAILED_TO_COMPILE, "different"),
        ("killed by SIGSEGV", "different"),
    ],
)
def test_only_the_same_wrong_numbers_are_the_same_fault(on_htp, expected):
    assert outcome(on_htp) == expected


@pytest.mark.parametrize("on_cpu", [-SIGNAL, "no exporter for this op"])
def test_onnx_model_that_is_not_right_on_the_cpu_blames_nobody(on_cpu):
    assert outcome(-SIGNAL, on_cpu=on_cpu) == "no_answer"


@pytest.mark.parametrize("facts", [{"qnn_ops": ()}, {"avoids_quantizing": True}])
def test_right_numbers_that_qnn_got_another_way_do_not_blame_the_lowering(facts):
    assert outcome(SIGNAL, **facts) == "no_answer"


@pytest.mark.parametrize(("scale", "expected"), [(1.5, "no_answer"), (2.0, "same")])
def test_scale_that_both_front_ends_lose_does_not_blame_the_sdk(scale, expected):
    resize = Node(name="a", op="aten.upsample_bilinear2d.vec", args={"scale_factors": [scale, 2.0]})
    assert outcome(-SIGNAL, nodes=(resize,)) == expected


@pytest.mark.parametrize(
    ("on_htp", "expected"), [(FAILED_TO_COMPILE, "same"), (SIGNAL, "gone"), (-SIGNAL, "different")]
)
def test_compile_error_is_the_same_only_if_the_compiler_fails_again(on_htp, expected):
    assert outcome(on_htp, failed=compile_error(FINALIZE)) == expected
