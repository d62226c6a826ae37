import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from hexrig.case import Expectation
from hexrig.graph import Quantization
from hexrig.judging.accuracy import Thresholds, blocks, measure_accuracy
from hexrig.judging.accuracy.integer_reference import quantized_add, quantized_mul
from hexrig.observation import Comparison, IntegerOp, Operand, Output, Reference, Sample, Selection
from tests.evidence import Evidence

STEP = 0.03
NAN, INF = float("nan"), float("inf")


def encoding(scale=STEP, zero_point=128):
    return Quantization(scale=scale, zero_point=zero_point, quant_min=0, quant_max=255)


def floats(*values):
    return np.array(values, dtype=np.float32)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


class Check(Evidence):
    def operand(self, values, quantization=None):
        return Operand(values=self.tensor(values), quantization=quantization)

    def __call__(self, expected, actual, precision="fp16", quantization=None, float_value=None, expect=None, **origins):
        reference = Reference(
            float_value=self.tensor(expected if float_value is None else float_value),
            quantized_value=None if precision == "fp16" else self.tensor(expected),
            **origins,
        )
        output = Output(name="output", op="op", position=0, quantization=quantization)
        thresholds = Thresholds.of(precision, Expectation.model_validate(expect or {}))
        samples = [Sample(inputs=(), references=(reference,))]
        return measure_accuracy([output], samples, [[self.tensor(actual)]], thresholds, self.read).outputs[0]


@pytest.fixture(params=[blocks.BLOCK_ELEMENTS, 1000], ids=["whole", "in blocks"])
def check(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", request.param)
    return Check()


@pytest.mark.parametrize("seed", range(40))
def test_figures_and_failures_do_not_depend_on_where_blocks_end(seed, monkeypatch):
    chance, check = np.random.default_rng(seed), Check()
    wanted = normal(3, 20, 7, seed=seed) * 10.0 ** chance.integers(-3, 3)
    actual = wanted * (1 + normal(3, 20, 7, seed=seed + 1) * 10.0 ** chance.uniform(-4, -1))
    actual[:, chance.integers(20)] *= chance.choice([1, 1.1, -1])
    for array in (wanted, actual):
        array.flat[chance.integers(array.size, size=2)] *= chance.choice([1, 1, 1, 0, NAN, INF])
    recipe = ("8a8w", encoding(1e-4), wanted * 1.01) if seed % 2 else ()
    whole = check(wanted, actual, *recipe).model_dump()
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", int(chance.integers(1, 200)))
    in_blocks = check(wanted, actual, *recipe).model_dump()
    assert in_blocks == whole | {"mean_abs_error": pytest.approx(whole["mean_abs_error"])}


def test_figures_are_right(check):
    expected = floats(3, 4, 0, 0).reshape(2, 2)
    output = check(expected, expected + floats(0, 0, 0.05, 0).reshape(2, 2), "8a8w", encoding(0.025))
    assert (output.sqnr_db, output.worst_index, output.max_error_steps, output.rms_error_steps) == (40, (1, 0), 2, 1)
    assert (output.max_abs_error, output.mean_abs_error) == pytest.approx((0.05, 0.0125))
    assert output.cosine == pytest.approx(5 / np.hypot(5, 0.05))
    assert (output.histogram.edges, output.histogram.counts) == ((0, 0.5, 1.5, 2.5), (3, 0, 0, 1))


@pytest.mark.parametrize(("precision", "threshold"), [("8a8w", 30), ("16a8w", 45), ("fp16", 35), ("fp16a8w", 35)])
def test_each_precision_has_its_threshold(check, precision, threshold):
    expected = normal(64)
    under, over = (
        check(expected, expected * (1 + 10 ** (-db / 20)), precision) for db in (threshold - 1, threshold + 1)
    )
    assert (under.failed_checks, over.failed_checks) == (("sqnr",), ())


def test_case_overrides_a_threshold_for_one_precision(check):
    expected, expect = normal(64), {"min_sqnr_db": {"FP16": 15}}
    assert check(expected, expected * 1.1, "fp16", expect=expect).failed_checks == ()
    assert check(expected, expected * 1.1, "8a8w", expect=expect).failed_checks == ("sqnr",)


def test_low_sqnr_within_one_step_is_healthy(check):
    expected = np.full(100, 5 * STEP, np.float32)
    assert check(expected, expected + np.float32(STEP), "8a8w", encoding()).failed_checks == ()
    assert check(expected, expected + np.float32(1.5 * STEP), "8a8w", encoding()).failed_checks == ("sqnr",)


def test_quantizers_loss_is_told_from_the_backends_error(check):
    clipped = normal(64).clip(-0.1, 0.1)
    output = check(clipped, clipped, "8a8w", encoding(), float_value=normal(64))
    assert (output.sqnr_db, output.failed_checks) == (200, ("sqnr_float",))
    assert "the quantizer alone" in output.explanation


@pytest.mark.parametrize(("precision", "quantization"), [("fp16", None), ("8a8w", encoding())])
def test_one_wrong_border_row_does_not_hide_in_a_good_sqnr(check, precision, quantization):
    expected = normal(8192, 32)
    actual = expected.copy()
    actual[-1] = 0
    output = check(expected, actual, precision, quantization)
    assert (output.sqnr_db > 35, output.failed_checks, output.worst_index[0]) == (True, ("elements",), 8191)


def test_row_that_is_only_a_tenth_off_is_found_too(check):
    expected = normal(512, 64)
    actual = expected.copy()
    actual[0] *= 0.9
    assert "dim 0, index 0" in check(expected, actual).explanation


def test_noise_at_the_threshold_raises_no_local_alarm(check):
    expected = normal(512, 512)
    assert check(expected, expected + normal(512, 512, seed=1) * np.float32(10 ** (-35.5 / 20))).failed_checks == ()


@pytest.mark.parametrize(
    ("expected", "actual", "failed"),
    [
        (floats(1, 2), floats(1, NAN), ("nonfinite",)),
        (floats(1, 2), floats(INF, 2), ("nonfinite",)),
        (floats(1, NAN, -INF), floats(1, NAN, -INF), ()),
        (floats(1, -INF), floats(1, -131008), ()),
        (floats(1, -INF), floats(1, 0), ("nonfinite",)),
        (floats(1, -INF), floats(1, INF), ("nonfinite",)),
        (floats(1, NAN), floats(1, 7), ()),
        (floats(NAN, NAN), floats(0, 0), ("nonfinite",)),
        (floats(1, INF), floats(1.1, INF), ("sqnr",)),
        (floats(0, 0), floats(0, -0.0), ()),
        (floats(0, 0), floats(0, 1e-6), ()),
        (floats(0, 0), floats(0, 0.01), ("zeros",)),
        (floats(3e38, 1e38), floats(3e38, -1e38), ("sqnr", "sqnr_float")),
        (np.float32(3), np.float32(3.001), ()),
        (np.float32(3), np.float32(0), ("sqnr", "sqnr_float")),
        (floats(), floats(), ()),
        (np.float32(3), floats(3), ("shape",)),
        (floats(1, 2), floats(1, 2).astype(np.float16), ("dtype",)),
        (np.array([1, 2]), np.array([1, 2]), ()),
        (np.arange(10_000), np.arange(10_000).clip(1), ("integers",)),
        (np.array([2**60]), np.array([2**60 + 1]), ("integers",)),
        (np.array([True, False]), np.array([True, True]), ("integers",)),
        (np.array([True]), np.array([255], np.uint8).view(bool), ()),
        (np.array([1 + 1j], np.complex64), np.array([1 - 1j], np.complex64), ("sqnr", "sqnr_float")),
    ],
)
def test_special_values(check, expected, actual, failed):
    assert check(expected, actual).failed_checks == failed


@pytest.mark.parametrize(
    ("actual", "wrong"), [([[2, 0]], 0), ([[0, 2]], 0), ([[2, 1]], 1), ([[2, 2]], 1), ([[2, 3]], 1), ([[-1, 2**40]], 2)]
)
def test_index_is_judged_by_the_value_that_it_selects(check, actual, wrong):
    selection = Selection(source=check.operand(floats(5, 1, 5.001)[None]), dim=1, shape=(1, 2), distinct=True)
    output = check(np.array([[2, 0]]), np.array(actual), selection=selection)
    assert (output.wrong_elements, output.failed_checks) == (wrong, ("indices",) if wrong else ())


def compared(check, left, right, actual, operator=np.greater):
    operands = {"left": check.operand(left, encoding()), "right": check.operand(right, encoding())}
    return check(operator(left, right), actual, "8a8w", comparisons=(Comparison(shape=left.shape, **operands),))


def test_comparison_is_excused_only_at_a_near_tie(check):
    left, right = floats(1, 1.03, 2), floats(2, 1, 1)
    assert compared(check, left, right, np.array([False, False, True])).excused_elements == 1
    assert compared(check, left, right, np.array([False, True, False])).failed_checks == ("integers",)


def test_wrong_operator_does_not_hide_behind_ties(check):
    left, right = (np.round(normal(4096, seed=seed) / STEP) * np.float32(STEP) for seed in (0, 1))
    assert compared(check, left, right, left >= right).failed_checks == ("integers",)
    assert compared(check, left, left, np.zeros(4096, bool), np.equal).failed_checks == ("integers",)


def test_comparison_of_integers_is_never_excused(check):
    tie = Comparison(left=check.operand(np.array([3])), right=check.operand(np.array(3)), shape=(1,))
    assert check(np.array([False]), np.array([True]), comparisons=(tie,)).failed_checks == ("integers",)


def test_integer_references_by_hand():
    left, right, out = encoding(0.5, 10), encoding(0.25, 100), encoding(1.0, 50)
    stored_left, stored_right = np.array([14, 255, 0]), np.array([88, 255, 255])
    assert quantized_mul(stored_left, stored_right, left, right, out).tolist() == [44, 255, 0]
    assert quantized_add(stored_left, stored_right, left, right, out).tolist() == [49, 211, 84]


def test_integer_reference_fails_what_sqnr_passes(check):
    left, right = floats(*range(1, 9)) * np.float32(STEP) * 15, np.full(8, STEP * 33, np.float32)
    op = IntegerOp(op="mul", left=check.operand(left, encoding()), right=check.operand(right, encoding()))
    options = {"integer_op": op, "expect": {"checks": ["integer_reference"]}}
    actual = left * right
    assert check(left * right, actual, "8a8w", encoding(), **options).failed_checks == ()
    actual[0] += 5 * STEP
    assert check(left * right, actual, "8a8w", encoding(), **options).failed_checks == ("integer_reference",)


def test_worst_output_and_sample_stand(check):
    good = normal(16)
    references = (Reference(float_value=check.tensor(good)),) * 2
    outputs = [Output(name=name, op="op", position=at) for at, name in enumerate("ab", start=1)]
    mutated_input = check.tensor(good * 0)
    results = [[mutated_input, check.tensor(good), check.tensor(good * gain)] for gain in (1, 1.1, 1.001)]
    samples = [Sample(inputs=(), references=references)] * 3
    accuracy = measure_accuracy(outputs, samples, results, Thresholds(35), check.read)
    assert (accuracy.sqnr_db, [output.failed_checks for output in accuracy.outputs]) == (20, [(), ("sqnr",)])
    assert (accuracy.outputs[1].worst_sample, "in sample 1" in accuracy.outputs[1].explanation) == (1, True)


@given(
    st.data(), arrays.array_shapes(min_dims=0, min_side=0, max_side=4), st.sampled_from(["float32", "float16", "int64"])
)
def test_any_tensors_give_finite_figures_and_equal_ones_pass(data, shape, dtype):
    expected, actual = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    assert Check()(expected, expected).failed_checks == ()
    figures = Check()(expected, actual, "8a8w", encoding()).model_dump()
    assert all(np.isfinite(value) for value in figures.values() if isinstance(value, float))
