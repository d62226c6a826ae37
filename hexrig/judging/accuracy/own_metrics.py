"""Holds a case's own metrics, and its task's figures, to the limits that the case sets for them."""

import math
from functools import partial

from hexrig.case import Expectation, MetricLimits
from hexrig.errors import unknown_value
from hexrig.judging.accuracy.metrics import Read, load
from hexrig.judging.accuracy.task import FIGURES_OF_TASK, LOWER_IS_BETTER, task_figures
from hexrig.judging.accuracy.thresholds import at_precision
from hexrig.observation import CompileObservation, Scores
from hexrig.result import Accuracy, Metric
from hexrig.values.figures import exceeds, spell_figure


def unmeasured_limit(expect: Expectation, compiled: CompileObservation) -> str | None:
    """Says which metric the case has limits for and does not measure, if any. Such limits could never fail."""
    measured = [*(compiled.scores.of_float.figures if compiled.scores else ()), *_task_names(expect)]
    for name in expect.metrics:
        if not measured:
            return f"The case has limits for the metric {name!r}, but defines no metric(outputs, labels)"
        if name not in measured:
            return f"expect.metrics: {unknown_value('metric', name, measured)}"
    return None


def with_metrics(
    accuracy: Accuracy,
    precision: str,
    expect: Expectation,
    compiled: CompileObservation,
    run: Scores | None,
    read: Read,
) -> Accuracy:
    """Adds the metrics' figures, and the reasons of those that fail. `run` is None until the run has been scored."""
    found: dict[str, Metric] = {}
    failures: dict[str, str] = {}
    lower = LOWER_IS_BETTER.get(expect.task or "", ())
    turned = {
        name: expect.metrics.get(name, MetricLimits()).model_copy(update={"lower_is_better": True}) for name in lower
    }
    all_limits = expect.metrics | turned
    if scores := compiled.scores:
        quantized = scores.of_quantized.figures if scores.of_quantized else {}
        for name, figure in scores.of_float.figures.items():
            found[name] = Metric(float=figure, quantized=quantized.get(name), program=run and run.figures.get(name))
            if run and found[name].program is None:
                failures[name] = f"metric() gives no {name} for the program's outputs: {run.error or 'it is no number'}"
    if limited := [name for name in _task_names(expect) if name in expect.metrics and name not in found]:
        quantized = _task_of_quantized(expect, compiled, read)
        for name in limited:
            found[name] = Metric(
                float=float(name not in lower), quantized=quantized.get(name), program=accuracy.task.get(name)
            )
            if name not in accuracy.task:
                failures[name] = f"{name} can't be measured, since the first output has no rows of the right shape"
    for name, limits in all_limits.items():
        if name in found and (reason := _failure(name, found[name], limits, precision)):
            failures[name] = reason
    faults = {name: _first_to_fail(found[name], all_limits.get(name), precision) for name in failures}
    changes = {"metrics": found, "metric_limits": all_limits, "failed_metrics": failures, "metric_faults": faults}
    return accuracy.model_copy(update=changes)


def _first_to_fail(metric: Metric, limits: MetricLimits | None, precision: str) -> str:
    for stage, figure in (("float", metric.float), ("quantized", metric.quantized)):
        if limits and not meets_limits(figure, metric.float, limits, precision):
            return stage
    return "program"


def meets_limits(figure: float | None, of_float: float | None, limits: MetricLimits, precision: str) -> bool:
    """Tells whether a figure breaks none of a metric's limits, given the float module's."""
    return _breach(figure, of_float, limits, precision) is None


def _task_names(expect: Expectation) -> tuple[str, ...]:
    return FIGURES_OF_TASK[expect.task] if expect.task else ()


def _task_of_quantized(expect: Expectation, compiled: CompileObservation, read: Read) -> dict[str, float | None]:
    firsts = [sample.references[0] for sample in compiled.samples]
    quantized = [first.quantized_value for first in firsts if first.quantized_value]
    if not (expect.task and quantized):
        return {}
    floats = (load(first.float_value, read) for first in firsts)
    return {**task_figures(expect.task, floats, (load(tensor, read) for tensor in quantized))}


def _failure(name: str, metric: Metric, limits: MetricLimits, precision: str) -> str | None:
    """Words a figure that breaks its limits, with the earliest of the three stages at which it does."""
    breach = partial(_breach, of_float=metric.float, limits=limits, precision=precision)
    if metric.program is None or not (broken := breach(metric.program)):
        return None
    reason = f"{name} is {spell_figure(metric.program)}, {broken}"
    if breach(metric.float):
        return f"{reason}; the float module itself gives {spell_figure(metric.float)}"
    if breach(metric.quantized):
        return f"{reason}; the quantizer alone gives {spell_figure(metric.quantized)} in PyTorch"
    if metric.quantized is None:
        return f"{reason}; PyTorch gives {spell_figure(metric.float)}"
    return f"{reason}; the quantized graph gives {spell_figure(metric.quantized)} in PyTorch, which is within the limit"


def allowed_range(limits: MetricLimits, of_float: float | None, precision: str) -> tuple[float, float]:
    """Gives the least and the most that a metric's figure may be, given the float module's."""
    least, most, max_drop = map(partial(at_precision, precision), (limits.min, limits.max, limits.max_drop))
    least, most = -math.inf if least is None else least, math.inf if most is None else most
    if max_drop is None or of_float is None:
        return least, most
    return (
        (least, min(most, of_float + max_drop)) if limits.lower_is_better else (max(least, of_float - max_drop), most)
    )


def _breach(figure: float | None, of_float: float | None, limits: MetricLimits, precision: str) -> str | None:
    """Names the limit that a figure breaks, if it breaks any."""
    if figure is None:
        return None
    least, most = allowed_range(limits, None, precision)
    if exceeds(least, figure) or exceeds(figure, most):
        return f"under {least:g}" if figure < least else f"over {most:g}"
    least, most = allowed_range(limits, of_float, precision)
    if exceeds(least, figure) or exceeds(figure, most):
        max_drop = at_precision(precision, limits.max_drop)
        return f"more than {max_drop:g} worse than the float module's {spell_figure(of_float)}"
    return None
