import numpy as np
import pytest

from hexrig.compare.latency_shifts import Timings, latency_shift, rank_test
from hexrig.judging.etdump import op_cycles
from hexrig.judging.timed_runs import latency_in
from hexrig.latency import Latency, LatencyRequest

ON_STDERR = "I 00:00:{} executorch:qnn_executor_runner.cpp:215] {}\n"
IN_LOGCAT = "12-25 14:03:{}  4242  4242 I ExecuTorch: {}\n"


def log_of(times_ms, form=ON_STDERR):
    lines = [("01.250", "Model file program.pte is loaded."), ("01.375", "Method loaded.")]
    lines += [("02.000", f"1 inference took {ms:f} ms, avg {ms:f} ms") for ms in times_ms]
    lines += [("03.000", f"Total {len(times_ms)} inference took {sum(times_ms):f} ms, avg 1.000000 ms")]
    return "".join(form.format(*line) for line in lines)


@pytest.mark.parametrize("form", [ON_STDERR, IN_LOGCAT])
def test_figures_leave_out_the_warm_up(form):
    samples = (7, 1, 10, 3, 4, 5, 6, 2, 8, 9)
    assert latency_in(
        log_of([500, 80, *samples], form), LatencyRequest(warm_up=2, samples=10), (30.0, 31.5)
    ) == Latency(
        samples_ms=samples,
        median_ms=5.5,
        p90_ms=9,
        load_ms=125,
        warm_up=2,
        performance_mode="burst",
        temperature_before_c=30.0,
        temperature_after_c=31.5,
    )


@pytest.mark.parametrize("runs", [1, 11])
def test_closing_total_is_no_sample(runs):
    latency = latency_in(log_of([4] * runs), LatencyRequest(warm_up=0, samples=runs), (None, None))
    assert (latency.samples_ms, latency.p90_ms) == ((4,) * runs, 4)


def test_log_that_lacks_a_run_gives_no_figures():
    assert latency_in(log_of([500, 1, 1]), LatencyRequest(warm_up=1, samples=3), (None, None)) is None


@pytest.mark.parametrize("data", [b"", b"not an ETDump at all", b"\x10\0\0\0\xff\xff\0\0ED00\0\0\0\0"])
def test_damaged_etdump_has_no_ops(data):
    assert op_cycles(data) == []


def noisy_run(draw, ms):
    """Thirty samples with a long right tail and stalls, from a run that is 1% off as a whole."""
    samples = ms * draw.lognormal(0, 0.01) * (1 + 0.04 * draw.lognormal(0, 0.8, 30))
    samples *= np.where(draw.random(30) < 0.05, draw.uniform(1.5, 5, 30), 1)
    return Timings(phone_model="a phone", mode="burst", samples_ms=samples.round(3).tolist())


def share_of_alarms(slowdown):
    draw, cells = np.random.default_rng(0), 2000
    return sum(bool(latency_shift(noisy_run(draw, 2), noisy_run(draw, 2 * slowdown))) for _ in range(cells)) / cells


def test_under_one_percent_of_unchanged_cells_raise_an_alarm():
    assert share_of_alarms(1) < 0.01


def test_slowdown_of_ten_percent_is_found():
    assert share_of_alarms(1.1) > 0.97


def test_large_shift_in_too_few_samples_is_no_alarm():
    before, after = (Timings(phone_model="a phone", mode="burst", samples_ms=ms) for ms in ([1, 2, 3], [4, 5, 6]))
    assert latency_shift(before, after) is None


def test_rank_test_agrees_with_scipy():
    from scipy.stats import mannwhitneyu

    draw = np.random.default_rng(0)
    for _ in range(50):
        one, other = (draw.lognormal(shift, 0.3, draw.integers(1, 40)).round(1).tolist() for shift in (0, 0.2))
        assert rank_test(one, other) == pytest.approx(mannwhitneyu(one, other, method="asymptotic").pvalue)
    assert rank_test([1, 1], [1, 1]) == 1
