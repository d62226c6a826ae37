"""Sums up accuracy over all outputs and samples, always by the worst."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from hexrig.judging.accuracy import metrics
from hexrig.judging.accuracy.metrics import Read
from hexrig.judging.accuracy.sample import Measured, measure_sample
from hexrig.judging.accuracy.task import task_figures
from hexrig.judging.accuracy.thresholds import Thresholds
from hexrig.observation import Output, Sample, Tensor
from hexrig.result import Accuracy, OutputAccuracy

MAX_WRONG_OUTPUTS = 4


def measure_accuracy(
    outputs: Sequence[Output],
    samples: Sequence[Sample],
    results: Sequence[Sequence[Tensor]],
    thresholds: Thresholds,
    read: Read,
    names: Sequence[str] = (),
    own_thresholds: Mapping[int, Thresholds] | None = None,
) -> Accuracy:
    """Checks every output of every sample against PyTorch's, and gives the worst figures.

    `results` holds all of the program's outputs for each sample. `names` are the samples' in a reason, if not numbers.
    `own_thresholds` are for the outputs at those positions.
    """
    limits = [(own_thresholds or {}).get(output.position, thresholds) for output in outputs]
    measured = [
        [
            measure_sample(output, sample.references[index], result[output.position], limits[index], read)
            for sample, result in zip(samples, results, strict=True)
        ]
        for index, output in enumerate(outputs)
    ]
    names = names or [f"sample {number}" if len(samples) > 1 else "" for number in range(len(samples))]
    summaries = tuple(_summary(output, each, names) for output, each in zip(outputs, measured, strict=True))
    task = {}
    if thresholds.task:
        floats = (metrics.load(sample.references[0].float_value, read) for sample in samples)
        given = (metrics.load_output(outputs[0], result[outputs[0].position], read) for result in results)
        task = task_figures(thresholds.task, floats, given)
    return Accuracy(
        sqnr_db=_least(summary.sqnr_db for summary in summaries),
        sqnr_float_db=_least(summary.sqnr_float_db for summary in summaries),
        max_abs_error=max((s.max_abs_error for s in summaries if s.max_abs_error is not None), default=None),
        quantizer_sqnr_db=_least(sample.quantizer_sqnr_db for each in measured for sample in each),
        half_sqnr_db=_least(summary.half_sqnr_db for summary in summaries),
        rounding_sqnr_db=_least(summary.rounding_sqnr_db for summary in summaries),
        outputs=summaries,
        task=task,
    )


def worst_of(methods: dict[str, Accuracy]) -> Accuracy:
    """Sums up several methods. Of each it keeps the first output, the worst, and the first few that are wrong."""
    outputs = []
    for name, accuracy in methods.items():
        worst = min(accuracy.outputs, key=lambda each: np.inf if each.sqnr_db is None else each.sqnr_db)
        wrong = [each for each in accuracy.outputs if each.failed_checks]
        wrong.sort(key=lambda each: each.main_check == "sqnr_float")
        kept = {each.name for each in (accuracy.outputs[0], worst, *wrong[:MAX_WRONG_OUTPUTS])}
        outputs += [o.model_copy(update={"name": f"{o.name} of {name}"}) for o in accuracy.outputs if o.name in kept]
    each = methods.values()
    return Accuracy(
        sqnr_db=_least(own.sqnr_db for own in each),
        sqnr_float_db=_least(own.sqnr_float_db for own in each),
        max_abs_error=max((own.max_abs_error for own in each if own.max_abs_error is not None), default=None),
        quantizer_sqnr_db=_least(own.quantizer_sqnr_db for own in each),
        half_sqnr_db=_least(own.half_sqnr_db for own in each),
        rounding_sqnr_db=_least(own.rounding_sqnr_db for own in each),
        outputs=tuple(outputs),
    )


def _least(values: Iterable[float | None], digits: int = 2) -> float | None:
    return min((round(value, digits) for value in values if value is not None), default=None)


def _summary(output: Output, samples: list[Measured], names: Sequence[str]) -> OutputAccuracy:
    checks = tuple(dict.fromkeys(check for sample in samples for check in sample.failures))
    worst = {check: _worst_at(check, samples) for check in sorted(checks, key=lambda check: check == "sqnr_float")}
    main = next(iter(worst), None)
    reasons = [
        (f"in {names[number]}, " if names[number] else "") + reason
        for check, number in worst.items()
        if (reason := samples[number].failures[check])
    ]
    return OutputAccuracy.model_validate(
        {
            "name": output.name,
            "op": output.op,
            "failed_checks": checks,
            "failed_sample": next(iter(worst.values()), None),
            "first_failed_sample": min((at for at, each in enumerate(samples) if main in each.failures), default=None),
            "failed_samples": sum(bool(sample.failures) for sample in samples),
            "explanation": "; ".join(reasons) or None,
            "sqnr_db": _least(sample.sqnr_db for sample in samples),
            "sqnr_float_db": _least(sample.sqnr_float_db for sample in samples),
            "half_sqnr_db": _least(sample.half_sqnr_db for sample in samples),
            "rounding_sqnr_db": _least(sample.rounding_sqnr_db for sample in samples),
            "min_sqnr_db": _least(sample.lowered_limit_db for sample in samples),
            "cosine": _least((sample.cosine for sample in samples), digits=8),
            "wrong_elements": sum(sample.wrong_elements for sample in samples),
            "excused_elements": sum(sample.excused for sample in samples),
        }
        | _error_figures(samples, output.quantization.scale if output.quantization else None)
    )


def _worst_at(check: str, samples: list[Measured]) -> int:
    """Gives the number of the sample that fails a check by the most."""

    def merit(number: int) -> tuple[float, int]:
        sample = samples[number]
        sqnr_db = sample.sqnr_float_db if check == "sqnr_float" else sample.sqnr_db
        return np.inf if sqnr_db is None else sqnr_db, -sample.wrong_elements

    return min((number for number, sample in enumerate(samples) if check in sample.failures), key=merit)


def _error_figures(samples: list[Measured], step: float | None) -> dict[str, object]:
    errors = {at: sample.errors for at, sample in enumerate(samples) if sample.errors}
    if not errors:
        return {}
    worst_sample = max(errors, key=lambda number: errors[number].largest)
    largest, counts = errors[worst_sample].largest, np.sum([each.bin_counts for each in errors.values()], axis=0)
    return {
        "max_abs_error": largest,
        "mean_abs_error": max(each.mean for each in errors.values()),
        "max_error_steps": step and round(largest / step, 2),
        "rms_error_steps": step and round(max(each.rms for each in errors.values()) / step, 3),
        "worst_sample": worst_sample,
        "worst_index": errors[worst_sample].largest_at,
        "histogram": metrics.histogram(counts, largest, step),
    }
