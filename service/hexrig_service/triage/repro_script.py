"""What the repro script is told of a result, so that it holds only the lines that this one needs."""

import ast
from collections.abc import Iterable
from math import prod
from typing import Any

from hexrig.case import OpCase, SourceCase, case_kind
from hexrig.cell import RunOn
from hexrig.graph import Graph
from hexrig.judging.accuracy.metrics import amplitude
from hexrig.observation import Cause, CompileObservation, Failure, TensorType
from hexrig.recipe import Recipe
from hexrig.result import Result, Verdict
from hexrig_service.triage.origin import Origin

OBSERVERS = {
    "minmax": "MinMaxObserver",
    "moving_average": "MovingAverageMinMaxObserver",
    "histogram": "HistogramObserver",
}
QUANTIZER_KEYWORDS = {
    "per_channel_conv": "is_conv_per_channel",
    "per_channel_linear": "is_linear_per_channel",
    "per_channel_embedding": "is_embedding_per_channel",
    "symmetric_activations": "act_symmetric",
}
CHECKS_ON_THE_GRAPH = {"graph", "matching_scales"}
# The script lacks these checks, so it holds such an output to less than its recorded error.
FINER_CHECKS = {"elements", "integer_reference"}
SHARE_OF_RECORDED_ERROR = 0.9
NO_BOUND = 1e30
NEAR_TIES_SHARE = 0.01
# QNN rounds a block's scale, and the script's reference does not.
MAX_BLOCKWISE_SQNR_DB = 25.0


def script_facts(
    origin: Origin, compiled: CompileObservation, failure: Failure | None, exported: Graph | None
) -> dict[str, Any]:
    result, recipe, limits, case = origin.result, origin.recipe, origin.thresholds, origin.case
    is_blockwise, first = recipe.precision == "16a4w_block", compiled.samples[:1]
    cpu_nodes = result.delegation.cpu_nodes if result.delegation else ()
    kind = "source" if isinstance(case, OpCase) else case_kind(case).strip("<>")
    separate_op, outputs = _separate_op(result), _output_limits(result, compiled, is_blockwise)
    are_floats = {"float" in each.float_value.dtype for sample in first for each in sample.references} or {True, False}
    return {
        "kind": kind,
        "takes_more_than_tensors": kind == "pt2" or (isinstance(case, SourceCase) and _may_be_wrapped(exported)),
        "hooks": _defined_in(case.source) if isinstance(case, SourceCase) else set(),
        "is_quantized": recipe.precision != "fp16",
        "is_blockwise": is_blockwise,
        "is_stateful": exported is not None and _changes_a_constant(exported),
        "observer": OBSERVERS.get(recipe.observer),
        "quantizer_config": _quantizer_config(recipe),
        "float_prefixes": tuple(f"{name}." for name in recipe.float_ops),
        "compiler_options": [f"{name}=True" for name in ("online_prepare", "shared_buffer") if getattr(recipe, name)],
        # Ops on the CPU are the fault only where that is the verdict.
        "tolerated_ops": sorted({n.op for n in cpu_nodes if n.allowed or result.verdict is not Verdict.FALLBACK}),
        "cpu_ops": sorted({n.op for n in cpu_nodes if not n.allowed and result.verdict is Verdict.FALLBACK}),
        "separate_op": separate_op,
        "runs": result.run_on is not RunOn.NONE,
        "timeout_s": origin.plan.limits.timeout_s if failure and failure.cause is Cause.TIMEOUT else None,
        "limits": limits,
        "min_sqnr_db": min(limits.min_sqnr_db, MAX_BLOCKWISE_SQNR_DB) if is_blockwise else limits.min_sqnr_db,
        "element_share": round(amplitude(limits.min_element_db), 3),
        "outputs": outputs,
        "has_ties": any(ties for _, ties, _ in outputs.values()),
        "has_floats": True in are_floats,
        "has_integers": False in are_floats,
        "samples": compiled.samples,
        "input_types": _types(each for sample in first for each in sample.inputs),
        "output_types": _types(each.float_value for sample in first for each in sample.references),
        "blind_spot": _blind_spot(result, failure, separate_op),
    }


def _defined_in(source: str) -> set[str]:
    """The names that a case file binds at its top level."""
    body = ast.parse(source).body
    functions = {node.name for node in body if isinstance(node, ast.FunctionDef)}
    targets = [target for node in body if isinstance(node, ast.Assign) for target in node.targets]
    imported = {alias.asname or alias.name for node in body if isinstance(node, ast.ImportFrom) for alias in node.names}
    return functions | imported | {target.id for target in targets if isinstance(target, ast.Name)}


def _may_be_wrapped(graph: Graph | None) -> bool:
    """The pipeline wraps a module that takes or gives more than tensors, and export then numbers the inputs."""
    return graph is None or any(node.name in ("tensors_0", "inputs_0") for node in graph.nodes)


def _changes_a_constant(graph: Graph) -> bool:
    for node in graph.nodes:
        if node.op.rpartition(".")[0].endswith("_"):
            while node.inputs and any(word in node.op for word in ("_.", "slice", "select", "view", "narrow")):
                node = graph.by_name[node.inputs[0]]
            if node.op == "constant":
                return True
    return False


def _quantizer_config(recipe: Recipe) -> list[str]:
    config = [f"quant_dtype=QuantDtype.use_{recipe.precision}"]
    config += [f"{keyword}=True" for option, keyword in QUANTIZER_KEYWORDS.items() if getattr(recipe, option)]
    return config + ([f"act_observer={OBSERVERS[recipe.observer]}"] if recipe.observer in OBSERVERS else [])


def _types(tensors: Iterable[TensorType]) -> str:
    return f"[{', '.join(f'(torch.{each.dtype}, {list(each.shape)})' for each in tensors)}]"


def _output_limits(result: Result, compiled: CompileObservation, is_blockwise: bool) -> dict[int, tuple[float, ...]]:
    limits: dict[int, tuple[float, ...]] = {}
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
        limits[at] = (float(f"{output.quantization.scale:.6g}") if output.quantization else 0, ties, bound)
    return limits


def _separate_op(result: Result) -> str | None:
    """The compiler's file of graphs holds only the last partition."""
    if result.verdict is not Verdict.UNFUSED or not result.delegation or result.delegation.partitions != 1:
        return None
    evidence = [each.evidence or "" for each in result.fusions if each.expected and each.fused is False]
    return next((text.removeprefix("separate ") for text in evidence if text.startswith("separate ")), None)


def _blind_spot(result: Result, failure: Failure | None, separate_op: str | None) -> str | None:
    if result.failed_checks and CHECKS_ON_THE_GRAPH.issuperset(result.failed_checks):
        return "The fault is in the lowered graph, which this script does not look into."
    if result.verdict is Verdict.UNFUSED and separate_op is None:
        return "This script can't see whether these ops are fused."
    if failure and failure.cause is Cause.MEMORY:
        return "The fault is the use of memory, which this script does not limit."
    return None
