"""Works out `repro.json`, the settings with which a repro's script reproduces one result.

`standalone/repro.py` declares the same fields, since neither may import the other; a test compares the two.
"""

from collections.abc import Container, Iterable, Iterator
from math import prod
from typing import Literal

from hexrig.case import ExportedCase, MetricLimits, ProgramCase
from hexrig.files import Manifest
from hexrig.judging.accuracy.metrics import amplitude
from hexrig.judging.accuracy.own_metrics import allowed_range
from hexrig.observation import Cause, CompileObservation, Failure, TensorType
from hexrig.recipe import Recipe
from hexrig.record import Record
from hexrig.result import Result, RunOn, Verdict
from hexrig.values.figures import FLOAT32_ERROR
from hexrig_service.triage.origin import Origin

CHECKS_ON_THE_GRAPH = {"graph", "matching_scales"}
# The script lacks these checks, so it holds such an output to less than its recorded error.
FINER_CHECKS = {"elements", "integer_reference"}
SHARE_OF_RECORDED_ERROR = 0.9
NO_BOUND = 1e30
NEAR_TIES_SHARE = 0.01
# QNN rounds a block's scale, and the script's reference does not.
MAX_BLOCKWISE_SQNR_DB = 25.0
NO_SCRIPTS = (
    "This script compiles only a case of one method, and follows no script of calls. A triage cuts the fault out as"
    " such a case, which is then in reduced/."
)
_KINDS: dict[type, Literal["pt2", "pte"]] = {ProgramCase: "pte", ExportedCase: "pt2"}


class Limits(Record):
    """How far any output may be from PyTorch's."""

    min_sqnr_db: float
    min_sqnr_float_db: float
    max_rms_steps: float
    element_share: float
    """The part of its own size by which an element may be off."""


class OutputLimits(Record):
    """One output's quantization step, how many near-ties may go the other way, and an error that is too large."""

    step: float
    ties: int
    too_large: float


class ReproSettings(Record):
    """The content of `repro.json`."""

    kind: Literal["source", "pt2", "pte", "script"]
    """An op case is written out as a case file, so its kind is `source`."""
    method: str
    modules: dict[str, str]
    """For each of the case's own top-level modules, the folder under `files/` that it is imported from."""
    soc: str
    recipe: Recipe
    adjustments: list[str]
    """Where the script, like the cell, departs from plain ExecuTorch."""
    kept: list[str]
    """The traits that the cell was tested with. A result of release 0.1.0 has none, and is reproduced without them."""
    timeout_s: float | None
    """Only where the fault is a hang."""
    tolerated_ops: list[str]
    cpu_ops: list[str]
    """The ops on the CPU that are the fault, for a ready program, which the script does not look into."""
    separate_op: str | None
    """The HTP's op that should have been fused away."""
    runs: bool
    sample_count: int
    input_types: list[TensorType]
    output_types: list[TensorType]
    """Of the files in `expected/`."""
    program_outputs: list[TensorType]
    limits: Limits
    outputs: list[OutputLimits]
    metrics: dict[str, list[float]]
    """The least and the most that each of the case's own metrics may be."""
    blind_spot: str | None
    """Why the script can't see this fault."""
    failed_on_phone: bool


def repro_settings(
    origin: Origin, compiled: CompileObservation, failure: Failure | None, files: Manifest
) -> ReproSettings:
    """Gives the settings for a result, from its last compile step and its failure."""
    result, recipe, limits, case = origin.result, origin.recipe, origin.thresholds, origin.case
    is_blockwise, first = recipe.precision == "16a4w_block", compiled.samples[:1]
    # Half precision alone may cost an output too much for the usual limit.
    lowered = (each.min_sqnr_db for each in (result.accuracy.outputs if result.accuracy else ()))
    min_sqnr_db = min((each for each in lowered if each is not None), default=limits.min_sqnr_db)
    cpu_nodes = result.delegation.cpu_nodes if result.delegation else ()
    separate_op = _separate_op(result)
    is_loss_judged_by_metrics = limits.metrics_judge_quantizer and "sqnr_float" not in result.failed_checks
    bounds = _metric_bounds(result, compiled)
    return ReproSettings(
        kind="script" if compiled.methods else _KINDS.get(type(case), "source"),
        method=compiled.method,
        modules=files.modules(),
        soc=result.soc,
        recipe=recipe,
        adjustments=list(compiled.adjustments or ()),
        kept=list(compiled.kept),
        timeout_s=origin.plan.limits.timeout_s if failure and failure.cause is Cause.TIMEOUT else None,
        # Ops on the CPU are the fault only where that is the verdict.
        tolerated_ops=sorted({n.op for n in cpu_nodes if n.allowed or result.verdict is not Verdict.FALLBACK}),
        cpu_ops=sorted({n.op for n in cpu_nodes if not n.allowed and result.verdict is Verdict.FALLBACK}),
        separate_op=separate_op,
        runs=result.run_on is not RunOn.NONE,
        sample_count=len(compiled.samples),
        input_types=_types(each for sample in first for each in sample.inputs),
        output_types=_types(each.float_value for sample in first for each in sample.references),
        program_outputs=list(compiled.program_outputs),
        limits=Limits(
            min_sqnr_db=min(min_sqnr_db, MAX_BLOCKWISE_SQNR_DB) if is_blockwise else min_sqnr_db,
            min_sqnr_float_db=-NO_BOUND if is_loss_judged_by_metrics else limits.min_sqnr_float_db,
            max_rms_steps=limits.max_rms_steps,
            element_share=round(amplitude(limits.min_element_db), 3),
        ),
        outputs=list(_output_limits(result, compiled, is_blockwise)),
        metrics=bounds,
        blind_spot=NO_SCRIPTS if compiled.methods else _blind_spot(result, failure, separate_op, bounds),
        failed_on_phone=bool(result.serial) and result.verdict.is_failure,
    )


def _types(tensors: Iterable[TensorType]) -> list[TensorType]:
    return [TensorType(dtype=each.dtype, shape=each.shape, dim_order=each.dim_order) for each in tensors]


def _output_limits(result: Result, compiled: CompileObservation, is_blockwise: bool) -> Iterator[OutputLimits]:
    for at, output in enumerate(compiled.outputs if compiled.samples else ()):
        reference = compiled.samples[0].references[at]
        measured = result.accuracy.outputs[at] if result.accuracy else None
        ties, bound = 0, NO_BOUND
        if reference.selection or reference.comparisons:
            ties = int(NEAR_TIES_SHARE * prod(reference.float_value.shape))
        if measured and (reference.selection or reference.comparisons):
            ties = max(ties, measured.excused_elements)
            ties = min(ties, measured.excused_elements // len(compiled.samples)) if measured.failed_checks else ties
        if measured and measured.max_abs_error and measured.failed_checks:
            is_finer = is_blockwise or not FINER_CHECKS.isdisjoint(measured.failed_checks)
            bound = float(f"{SHARE_OF_RECORDED_ERROR * measured.max_abs_error:.4g}") if is_finer else NO_BOUND
        step = float(f"{output.quantization.scale:.6g}") if output.quantization else 0
        yield OutputLimits(step=step, ties=ties, too_large=bound)


def _metric_bounds(result: Result, compiled: CompileObservation) -> dict[str, list[float]]:
    if not (result.accuracy and compiled.scores):
        return {}
    bounds = {}
    for name, of_float in compiled.scores.of_float.figures.items():
        least, most = allowed_range(result.accuracy.metric_limits.get(name, MetricLimits()), of_float, result.precision)
        bounds[name] = [
            max(least - abs(least) * FLOAT32_ERROR, -NO_BOUND),
            min(most + abs(most) * FLOAT32_ERROR, NO_BOUND),
        ]
    return bounds


def _separate_op(result: Result) -> str | None:
    """Names the op that was not fused, if there is one partition: the compiler's file holds only the last."""
    if result.verdict is not Verdict.UNFUSED or not result.delegation or result.delegation.partitions != 1:
        return None
    evidence = [each.evidence or "" for each in result.fusions if each.expected and each.fused is False]
    return next((text.removeprefix("separate ") for text in evidence if text.startswith("separate ")), None)


def _blind_spot(
    result: Result, failure: Failure | None, separate_op: str | None, metrics: Container[str]
) -> str | None:
    if result.accuracy and any(name not in metrics for name in result.accuracy.failed_metrics):
        return "The fault is in a figure of the case's task, which this script does not work out."
    if result.failed_checks and CHECKS_ON_THE_GRAPH.issuperset(result.failed_checks):
        return "The fault is in the lowered graph, which this script does not look into."
    if result.verdict is Verdict.UNFUSED and separate_op is None:
        return "This script can't see whether these ops are fused."
    if failure and failure.cause is Cause.MEMORY:
        return "The fault is the use of memory, which this script does not limit."
    return None
