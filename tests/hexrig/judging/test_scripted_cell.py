"""The rules for a program with several methods and a script, on observations made from arrays."""

import numpy as np
import pytest

from hexrig.case import Expectation
from hexrig.judging.judge import judge
from hexrig.observation import (
    CompiledMethod,
    CpuNode,
    Lowering,
    Output,
    Reference,
    ReferenceScores,
    Sample,
    Scores,
    TensorType,
)
from hexrig.script import Best, Cached, Call, Script, Write
from tests.evidence import SIGNAL, Evidence

TOKEN = TensorType(dtype="int64", shape=(1, 1))
# Logits, and then a cache's entries for each of two layers, which the graph computes first.
OUTPUTS = (
    Output(name="logits", op="aten.linear.default", position=0, module="head", depth=30),
    Output(name="keys[0]", op="aten.mul.Tensor", position=1, module="layers.0", depth=10),
    Output(name="keys[1]", op="aten.mul.Tensor", position=2, module="layers.1", depth=20),
)
SCRIPT = Script(
    calls=(
        Call(method="prefill", inputs=()),
        Call(method="decode", inputs=()),
        Call(method="prefill", inputs=()),
        Call(method="decode", inputs=(Best(call=2, output=0, row=-1, type=TOKEN),)),
        Call(method="decode", inputs=(Best(call=3, output=0, row=-1, type=TOKEN),)),
    ),
    prompt_from=2,
)
NOISE = np.random.default_rng(0).choice(np.float32([-1, 1]), SIGNAL.shape) * SIGNAL.std()
MB = 2**20


def at(sqnr_db):
    return SIGNAL + NOISE * np.float32(10 ** (-sqnr_db / 20))


def near_tie(winner):
    logits = SIGNAL.copy()
    logits[-1, -2:] = 2
    logits[-1, winner] += 0.001
    return logits


class Program(Evidence):
    """Every output is SIGNAL, but for those given by call and position."""

    def judge(self, given=(), floats=(), quantized=(), script=SCRIPT, rounding_db=None, changes=None, **expect):
        def tensors(own, call):
            return [self.tensor(dict(own).get((call, output.position), SIGNAL)) for output in OUTPUTS]

        def sample(call):
            pairs = zip(tensors(floats, call), tensors(quantized, call), strict=True)
            references = [Reference(float_value=f, quantized_value=q, rounding_sqnr_db=rounding_db) for f, q in pairs]
            return Sample(inputs=(), references=references)

        changes = changes or {}
        methods = [
            CompiledMethod(
                name=name,
                outputs=OUTPUTS,
                samples=[sample(number) for number, call in enumerate(script.calls) if call.method == name],
                **{"lowering": Lowering(partitions=1)} | changes.get(name, {}),
            )
            for name in ("prefill", "decode")
        ]
        compiled = self.compiled(script=script, methods=methods, outputs=(), samples=(), **changes.get("compiled", {}))
        outputs = [tensors(given, number) for number in range(len(script.calls))]
        executed = changes.get("executed") or self.executed(outputs=outputs, scores=changes.get("scores"))
        return judge("16a8w", "SM8650", Expectation.model_validate(expect), compiled, executed, self.read, "mine")


@pytest.fixture
def program():
    return Program()


def verdicts(judgement):
    return judgement.verdict, *(method.verdict for method in judgement.methods.values())


def test_healthy_methods_pass_under_one_verdict(program):
    judgement = program.judge()
    assert (verdicts(judgement), judgement.delegation.partitions, judgement.onset) == (("pass",) * 3, 2, None)
    assert [(each.calls, each.judged_calls) for each in judgement.methods.values()] == [(2, 2), (3, 3)]
    assert judgement.accuracy.task == {"top1_agreement": 1, "kl_divergence": 0}
    assert (judgement.accuracy.generation.program.tokens, judgement.accuracy.generation.departs_at) == ((15, 15), None)


def test_onset_is_the_first_wrong_call_and_its_earliest_wrong_output_and_not_the_worst(program):
    judgement = program.judge({(1, 0): at(20), (1, 2): at(30), (4, 1): at(5)})
    assert verdicts(judgement) == ("mismatch", "pass", "mismatch")
    onset = judgement.onset
    assert (onset.call, onset.sample, onset.output) == (1, 0, "keys[1]")
    assert judgement.summary.startswith("The error starts in call 1 (decode), between layers.0 and layers.1.")


def test_one_method_on_the_cpu_is_named(program):
    lowering = Lowering(partitions=1, cpu_nodes=(CpuNode(node="sort", op="aten.sort.default"),))
    judgement = program.judge(changes={"decode": {"lowering": lowering}})
    assert verdicts(judgement) == ("fallback", "pass", "fallback")
    assert judgement.summary.startswith("In decode: aten.sort.default is left on the CPU")


@pytest.mark.parametrize(
    ("rounding_db", "sqnr_db", "verdict"),
    [(None, 33, "mismatch"), (35, 33, "pass"), (35, 27, "mismatch"), (70, 43, "mismatch")],
)
def test_limit_falls_only_as_far_as_rounding_alone_explains(program, rounding_db, sqnr_db, verdict):
    assert program.judge({(1, 1): at(sqnr_db)}, rounding_db=rounding_db).verdict == verdict


@pytest.mark.parametrize(
    ("position", "is_backends", "expect", "verdict"),
    [
        pytest.param(1, False, {}, "pass", id="cache that is read"),
        pytest.param(2, False, {}, "mismatch", id="cache that nothing reads"),
        pytest.param(0, False, {}, "mismatch", id="logits"),
        pytest.param(1, False, {"min_sqnr_float_db": 8}, "mismatch", id="the case's own limit"),
        pytest.param(1, False, {"min_sqnr_float_db": 10}, "mismatch", id="the default as the case's own limit"),
        pytest.param(1, True, {}, "mismatch", id="the backend's loss"),
    ],
)
def test_quantizers_loss_in_a_cache_is_left_to_what_comes_of_it(program, position, is_backends, expect, verdict):
    writes = (Write(output=1, cache=0, at=0), Write(output=2, cache=1, at=0))
    calls = Call(method="prefill", inputs=(), writes=writes), Call(method="decode", inputs=(Cached(cache=0, length=1),))
    poor = {(0, position): at(7)}
    assert program.judge(poor, (), () if is_backends else poor, Script(calls=calls), **expect).verdict == verdict


def test_calls_after_a_near_tie_went_the_other_way_are_not_compared(program):
    reference = {(3, 0): near_tie(-1)}
    judgement = program.judge({(3, 0): near_tie(-2), (4, 0): -SIGNAL}, reference, reference)
    assert (judgement.verdict, judgement.methods["decode"].judged_calls) == ("pass", 2)
    generation = judgement.accuracy.generation
    assert (generation.float.tokens, generation.program.tokens, generation.departs_at) == ((15, 15), (15, 14), 1)


def test_program_is_still_held_to_the_quantized_graph_after_that_has_left_the_float_module(program):
    floats, quantized = {(3, 0): near_tie(-1), (4, 0): -SIGNAL}, {(3, 0): near_tie(-2)}
    assert program.judge(quantized, floats, quantized).verdict == "pass"
    assert program.judge(quantized | {(4, 0): -SIGNAL}, floats, quantized).onset.call == 4


def test_method_that_was_never_compared_is_no_pass(program):
    best = Best(call=0, output=0, row=-1, type=TOKEN)
    script = Script(calls=(Call(method="prefill", inputs=()), Call(method="decode", inputs=(best,))))
    reference = {(0, 0): near_tie(-1)}
    judgement = program.judge({(0, 0): near_tie(-2), (1, 0): -SIGNAL}, reference, reference, script)
    assert verdicts(judgement) == ("compiled", "pass", "compiled")
    assert "before the first call of decode" in judgement.summary


def test_language_figures_come_from_the_calls_before_the_prompt(program):
    even, leaning = np.zeros((1, 2), np.float32), np.log(np.float32([[0.25, 0.75]]))
    floats = {(0, 0): even, (1, 0): even}
    given = {(0, 0): leaning, (1, 0): even, (4, 0): SIGNAL * 3}
    judgement = program.judge(given, floats, given, metrics={"kl_divergence": {"max_drop": 0.05}})
    divergence = (0.5 * np.log(0.5 / 0.25) + 0.5 * np.log(0.5 / 0.75)) / 2
    assert judgement.accuracy.task == pytest.approx({"top1_agreement": 0.5, "kl_divergence": divergence}, abs=1e-6)
    assert (judgement.failed_checks, judgement.accuracy.metrics["kl_divergence"].float) == (("metric",), 0)


@pytest.mark.parametrize(("figure", "verdict"), [(8, "pass"), (10.4, "pass"), (11, "mismatch")])
def test_perplexity_of_a_script_that_decodes_is_better_when_lower(program, figure, verdict):
    scores = ReferenceScores(of_float=Scores(figures={"perplexity": 10}), labels_digest="0" * 64)
    changes = {"compiled": {"scores": scores}, "scores": Scores(figures={"perplexity": figure}, text=" a")}
    judgement = program.judge(changes=changes, metrics={"perplexity": {"max_drop": 0.5}})
    assert (judgement.verdict, judgement.accuracy.generation.program.text) == (verdict, " a")


@pytest.mark.parametrize(
    ("own", "distinct", "size", "is_shared"),
    [(50 * MB, 50 * MB, 52 * MB, True), (50 * MB, 50 * MB, 103 * MB, False), (9, 9, MB, None), (MB, 2 * MB, MB, None)],
)
def test_size_tells_whether_weights_are_shared_where_it_can(program, own, distinct, size, is_shared):
    blob = program.blob("a program").model_copy(update={"size": size})
    weights = {"weight_bytes": own}
    changes = {"prefill": weights, "decode": weights, "compiled": {"distinct_weight_bytes": distinct, "program": blob}}
    assert program.judge(changes=changes).shares_weights is is_shared


def test_shared_weights_on_the_emulator_are_no_fault_of_the_backend(program):
    log = (
        "[ERROR] [Qnn ExecuTorch]:  <E> Shared weights buffer isn't supported on this platform\n"
        "[ERROR] [Qnn ExecuTorch]:  <E> Fail to create context from binary with err 1000\n"
    )
    assert verdicts(program.judge(changes={"executed": program.failed("execute", log=log)})) == ("unsupported",) * 3


def test_fusion_that_could_never_be_seen_is_invalid(program):
    assert program.judge(fusions={"conv+relu": True}).verdict == "invalid"
