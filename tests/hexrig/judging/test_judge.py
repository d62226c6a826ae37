import pytest

from hexrig.case import Expectation
from hexrig.graph import Graph, Node, Quantization
from hexrig.judging.judge import judge
from hexrig.judging.lab_faults import lab_fault
from hexrig.observation import CpuNode, Lowering, Refusal
from tests.evidence import SIGNAL, Evidence

NO_FP16 = "[ERROR] [Qnn ExecuTorch]:  <E> The SocModel doesn't support FP16\n"
REJECTION = (
    "[ERROR] [Qnn ExecuTorch]:  <E> [0] has incorrect Rank 7.\n"
    "[ERROR] [Qnn ExecuTorch]:  <E> QnnBackend_validateOpConfig failed 3110\n"
    "[ERROR] [Qnn ExecuTorch]:  <E> Failed to validate op view_1 with error 0xc26\n"
)
VIEW = CpuNode(node="view_1", op="aten.view_copy.default")


class Cell(Evidence):
    def judge(self, compiled=None, executed=None, precision="fp16", soc="SM8650", **expect):
        return judge(
            precision, soc, Expectation.model_validate(expect), compiled or self.compiled(), executed, self.read
        )

    def lowered(self, *nodes):
        return self.compiled(lowering=Lowering(partitions=1, graph=self.blob(Graph(nodes=nodes).model_dump_json())))


@pytest.fixture
def cell():
    return Cell()


def test_only_a_cell_that_ran_passes(cell):
    ran, compiled = cell.judge(executed=cell.executed()), cell.judge()
    assert (ran.verdict, ran.executor, ran.signature) == ("pass", "emulator", None)
    assert (compiled.verdict, compiled.executor, compiled.accuracy) == ("compiled", "none", None)


@pytest.mark.parametrize(
    ("stage", "verdict"),
    [("case", "invalid"), ("export", "compile_error"), ("quantize", "compile_error"), ("lower", "compile_error")],
)
def test_stage_of_a_failure_decides_its_verdict(cell, stage, verdict):
    judgement = cell.judge(cell.failed(stage))
    assert (judgement.verdict, judgement.stage, "it broke" in judgement.summary) == (verdict, stage, True)


def test_failed_run_keeps_its_delegation(cell):
    judgement = cell.judge(executed=cell.failed("execute", "signal", "killed by SIGSEGV"))
    assert (judgement.verdict, judgement.delegation.partitions, judgement.accuracy) == ("run_error", 1, None)


def test_missing_precision_outranks_its_consequences_but_not_a_broken_case(cell):
    assert cell.judge(cell.failed("lower", log=NO_FP16), soc="QCM6490").verdict == "unsupported"
    assert cell.judge(executed=cell.executed(), soc="SM7675").verdict == "unsupported"
    assert cell.judge(cell.failed("case"), soc="SM7675").verdict == "invalid"


def test_float_op_in_a_quantized_graph_does_not_make_its_precision_unsupported(cell):
    compiled = cell.compiled(NO_FP16, lowering=Lowering(partitions=1, cpu_nodes=(VIEW,)))
    assert cell.judge(compiled, precision="8a8w", soc="SM7675").verdict == "fallback"


@pytest.mark.parametrize(
    ("partitions", "output", "allowed", "verdict"),
    [
        (0, SIGNAL, [], "fallback"),
        (0, -SIGNAL, [], "fallback"),
        (1, -SIGNAL, [], "mismatch"),
        (1, SIGNAL, ["aten.view"], "pass"),
        (1, SIGNAL, ["aten.view_copy.default"], "pass"),
        (1, SIGNAL, ["aten", "default", "copy", "aten.mul"], "fallback"),
        (0, -SIGNAL, ["view_copy"], "mismatch"),
    ],
)
def test_op_on_the_cpu(cell, partitions, output, allowed, verdict):
    compiled = cell.compiled(lowering=Lowering(partitions=partitions, cpu_nodes=(VIEW,)))
    assert cell.judge(compiled, cell.executed(output), cpu_ops=allowed).verdict == verdict


@pytest.mark.parametrize(("partitions", "verdict"), [(1, "pass"), (0, "fallback")])
def test_quantize_at_the_edge_does_not_count_but_something_must_be_on_the_htp(cell, partitions, verdict):
    edge = CpuNode(node="q", op="quantized_decomposed.quantize_per_tensor.default")
    judgement = cell.judge(cell.compiled(lowering=Lowering(partitions=partitions, cpu_nodes=(edge,))), cell.executed())
    assert (judgement.verdict, judgement.delegation.cpu_ops) == (verdict, ())


@pytest.mark.parametrize(
    ("refusal", "cause", "words"),
    [
        ({"has_builder": True, "log": REJECTION}, "validator", "incorrect Rank 7"),
        ({"has_builder": True, "log": "x.py:9: UserWarning: [QNN Delegate Op Builder]: No 5D"}, "builder", "it: No 5D"),
        ({"has_builder": False, "log": ""}, "no_builder", "no builder"),
        (None, "partitioner", "dropped"),
    ],
)
def test_each_cpu_op_has_its_reason(cell, refusal, cause, words):
    refusals = (Refusal(node=VIEW.node, op=VIEW.op, **refusal),) if refusal else ()
    judgement = cell.judge(cell.compiled(lowering=Lowering(cpu_nodes=(VIEW,), refusals=refusals)))
    assert (judgement.delegation.cpu_nodes[0].cause, words in judgement.summary) == (cause, True)


def test_fallback_names_the_refused_op_before_those_that_it_took_along(cell):
    nodes = (CpuNode(node="full", op="aten.full.default"), VIEW)
    refusal = Refusal(node=VIEW.node, op=VIEW.op, has_builder=False, log="")
    judgement = cell.judge(cell.compiled(lowering=Lowering(cpu_nodes=nodes, refusals=(refusal,))))
    assert judgement.summary.startswith(f"{VIEW.op} is left on the CPU (and 1 more)")


def test_mismatch_has_a_signature_by_op_output_check_and_band(cell):
    signatures = [cell.judge(executed=cell.executed(SIGNAL * gain)).signature for gain in (1.05, 1.04, -1)]
    assert signatures == [f"mismatch:aten.mul.Tensor:output:sqnr:{band}" for band in ("20-30dB", "20-30dB", "<10dB")]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"op": "aten.pool", "args": {"padding": (1, 1)}, "after": "aten.pad"}, None),
        ({"op": "aten.relu", "count": 0}, None),
        ({"op": "aten.pool", "args": {"padding": [0, 0]}}, "padding=[1, 1], not [0, 0]"),
        ({"op": "aten.pool", "args": {"pading": [1, 1]}}, "no argument pading"),
        ({"op": "aten.pool", "after": "aten.relu"}, "fed by aten.pad.default"),
        ({"op": "aten.relu"}, "has 0 of aten.relu"),
        ({"op": "aten.pad", "count": 0}, "has 1 of aten.pad"),
    ],
)
def test_case_asserts_on_the_lowered_graph(cell, rule, words):
    pool = Node(name="pool", op="aten.pool.default", inputs=("pad",), args={"padding": [1, 1]})
    judgement = cell.judge(cell.lowered(Node(name="pad", op="aten.pad.default"), pool), graph=[rule])
    assert (judgement.verdict, judgement.failed_checks) == (("mismatch", ("graph",)) if words else ("compiled", ()))
    assert (words or "compiled") in judgement.summary


@pytest.mark.parametrize(
    ("op", "scale", "zero_point", "warns"),
    [
        ("aten.view_copy.default", 0.000306, 3, True),
        ("aten.permute_copy.default", 0.000308, 4, True),
        ("aten.view_copy.default", 0.000308, 3, False),
        ("aten.relu.default", 0.000306, 3, False),
    ],
)
def test_data_movement_that_changes_its_encoding_is_a_warning(cell, op, scale, zero_point, warns):
    taken = Quantization(scale=0.000308, zero_point=3, quant_min=0, quant_max=255)
    given = taken.model_copy(update={"scale": scale, "zero_point": zero_point})
    compiled = cell.lowered(Node(name="node", op=op, input_quantization=taken, quantization=given))
    lenient, strict = cell.judge(compiled), cell.judge(compiled, checks=["matching_scales"])
    assert (lenient.verdict, [each.kind for each in lenient.diagnostics]) == ("compiled", ["scale_mismatch"] * warns)
    assert strict.verdict == ("mismatch" if warns else "compiled")


def test_expectation_that_checks_nothing_is_not_met(cell):
    assert cell.judge(fusions={"conv+relu": True}).verdict == "unfused"
    assert cell.judge(precision="8a8w", checks=["integer_reference"]).verdict == "invalid"


@pytest.mark.parametrize(
    ("stage", "cause", "message", "is_labs"),
    [
        ("setup", "exception", "no SDK", True),
        ("execute", "lab", "the phone is gone", True),
        ("lower", "exception", "OSError: [Errno 28] No space left on device", True),
        ("lower", "signal", "killed by SIGSEGV", False),
        ("case", "exception", "ModuleNotFoundError: No module named 'timm'", False),
    ],
)
def test_labs_faults_are_told_from_the_programs(cell, stage, cause, message, is_labs):
    assert (lab_fault(cell.failed(stage, cause, message), cell.read) is not None) == is_labs


@pytest.mark.parametrize(("partitions", "verdict"), [(1, "pass"), (0, "fallback")])
def test_recipe_may_keep_an_op_on_the_cpu_but_not_the_whole_model(cell, partitions, verdict):
    asked = Refusal(node=VIEW.node, op=VIEW.op, has_builder=True, log="", is_asked=True)
    compiled = cell.compiled(lowering=Lowering(partitions=partitions, cpu_nodes=(VIEW,), refusals=(asked,)))
    judgement = cell.judge(compiled, cell.executed())
    assert (judgement.verdict, "the recipe" in judgement.summary) == (verdict, True)
