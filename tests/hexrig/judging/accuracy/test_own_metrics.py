import numpy as np
import pytest

from hexrig.observation import Reference, ReferenceScores, Sample, Scores
from tests.evidence import SIGNAL
from tests.hexrig.judging.test_judge import Cell

# A quantizer that loses this much fails the usual limit against float.
LOSSY = SIGNAL * 0.5


def scores(figure):
    return Scores(figures={"top1": figure})


def judged(of_float=0.9, of_quantized=0.9, run=scores(0.9), quantized=SIGNAL, output=None, **expect):  # noqa: B008
    cell = Cell()
    reference = Reference(float_value=cell.tensor(SIGNAL), quantized_value=cell.tensor(quantized))
    compiled = cell.compiled(
        samples=(Sample(inputs=(), references=(reference,)),),
        scores=ReferenceScores(of_float=scores(of_float), of_quantized=scores(of_quantized), labels_digest="0" * 64),
    )
    executed = cell.executed(quantized if output is None else output, scores=run)
    return cell.judge(compiled, executed, precision="8a8w", **expect)


@pytest.mark.parametrize(
    ("limits", "quantized", "program", "reason"),
    [
        ({"min": 0.9}, 0.9, float(np.float32(0.9)), None),
        ({"max_drop": 0.02}, 0.9, 0.88, None),
        ({"min": {"fp16": 0.99}}, 0.9, 0.5, None),
        ({"max_drop": 0.02}, 0.5, 0.99, None),
        ({"min": 0.95}, 0.9, 0.9, "under 0.95; the float module itself gives 0.9"),
        ({"min": 0.85}, 0.8, 0.81, "top1 is 0.81, under 0.85; the quantizer alone gives 0.8"),
        ({"max_drop": 0.02}, 0.9, 0.87, "0.02 worse than the float module's 0.9; the quantized graph gives 0.9"),
        ({"max_drop": 0.02, "lower_is_better": True}, 0.9, 0.5, None),
        ({"max_drop": 0.02, "lower_is_better": True}, 0.9, 0.93, "more than 0.02 worse"),
        ({"max": 1}, 0.9, 1.1, "over 1"),
    ],
)
def test_limits_hold_the_programs_figure_and_name_the_stage_that_lost_it(limits, quantized, program, reason):
    found = judged(of_quantized=quantized, run=scores(program), metrics={"top1": limits})

    assert (found.verdict, found.failed_checks) == (("mismatch", ("metric",)) if reason else ("pass", ()))
    assert (reason or "") in found.summary


def test_limits_on_metrics_judge_the_quantizer_in_the_place_of_sqnr():
    limits = {"top1": {"max_drop": 0.02}}

    assert judged(quantized=LOSSY).failed_checks == ("sqnr_float",)
    assert judged(quantized=LOSSY, metrics={"top1": {"tolerance": 0.1}}).failed_checks == ("sqnr_float",)
    assert judged(quantized=LOSSY, metrics=limits).verdict == "pass"
    assert judged(quantized=LOSSY, metrics=limits, min_sqnr_float_db=20).failed_checks == ("sqnr_float",)


def test_backend_is_still_held_to_the_quantized_graph():
    assert judged(output=LOSSY, metrics={"top1": {"max_drop": 0.02}}).failed_checks == ("sqnr",)


@pytest.mark.parametrize("run", [scores(None), Scores(error="IndexError: out of range"), Scores(figures={"other": 1})])
def test_program_that_gets_no_figure_fails_without_any_limit(run):
    found = judged(run=run)

    assert (found.verdict, found.failed_checks, found.accuracy.awaits_score) == ("mismatch", ("metric",), False)


def test_run_that_was_never_scored_does_not_pass():
    found = judged(run=None)

    assert (found.verdict, found.accuracy.awaits_score) == ("infra_error", True)


def test_figure_of_the_task_can_have_limits():
    swapped = SIGNAL.copy()
    swapped[0, -2:] = SIGNAL[0, :-3:-1]
    found = judged(quantized=swapped, task="classification", metrics={"top1_agreement": {"min": 0.9}})

    assert found.accuracy.metrics["top1_agreement"].model_dump() == {"float": 1, "quantized": 0.75, "program": 0.75}
    assert found.failed_checks == ("metric",)


def test_limit_on_a_figure_that_nothing_measures_is_invalid():
    found = judged(metrics={"top1_agreement": {"min": 0.9}})

    assert (found.verdict, "top1_agreement" in found.summary) == ("invalid", True)


@pytest.mark.parametrize(("least", "first"), [(0.95, "float"), (0.85, "quantized"), (0.75, "program")])
def test_failed_metric_names_the_first_figure_that_breaks_its_limit(least, first):
    accuracy = judged(0.9, 0.8, scores(0.7), metrics={"top1": {"min": least}}).accuracy
    assert accuracy.metric_faults == {"top1": first}
