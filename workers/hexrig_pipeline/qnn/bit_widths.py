"""Reads from a quantized graph how many bits its activations and weights really have."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import torch
from torch.fx import GraphModule, Node

from hexrig_pipeline.case.graphs import arguments, op_name
from hexrig_pipeline.case.module_paths import enclosing, module_path
from hexrig_pipeline.messages.observations import BitWidths, ModuleBits
from hexrig_pipeline.qnn.quantized_models import is_quantizing

FLOAT = "float"
MAX_MODULES = 200
# The place of the weight among each op's arguments.
WEIGHTED_OPS = {"aten.conv": 1, "aten.linear.": 1, "aten.embedding.": 0}

_Width = tuple[str, str]
"""`activations` or `weights`, with a number of bits or `float`."""


def bit_widths(graph: GraphModule) -> BitWidths:
    """Counts the tensors of each width, and names the modules that have another width than the commonest."""
    counts: dict[str, Counter[str]] = {"activations": Counter(), "weights": Counter()}
    own: dict[str, set[_Width]] = defaultdict(set)
    for node in graph.graph.nodes:
        for kind, width in _widths(node) if node.op == "call_function" and not is_quantizing(node) else ():
            counts[kind][width] += 1
            own[module_path(node)].add((kind, width))
    usual = {(kind, count.most_common(1)[0][0]) for kind, count in counts.items() if count}
    return {
        "activations": dict(counts["activations"].most_common()),
        "weights": dict(counts["weights"].most_common()),
        "modules": [_entry(name, widths) for name, widths in _by_module(own).items() if widths - usual][:MAX_MODULES],
    }


def weight_of(node: Node) -> Node | None:
    """Gives the weight that a convolution, a linear layer or an embedding reads, and None for any other node."""
    weights = (node.args[place] for prefix, place in WEIGHTED_OPS.items() if op_name(node).startswith(prefix))
    return next((weight for weight in weights if isinstance(weight, Node)), None)


def _widths(node: Node) -> Iterator[_Width]:
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor) and value.is_floating_point() and node.users:
        yield "activations", width_of(next(filter(is_quantizing, node.users), None))
    if weight := weight_of(node):
        yield "weights", width_of(weight if is_quantizing(weight) else None)


def width_of(quantizing: Node | None) -> str:
    """Gives the number of bits of a quantize or dequantize op, or `float` for none."""
    if quantizing is None:
        return FLOAT
    named = arguments(quantizing)
    low, high = named.get("quant_min"), named.get("quant_max")
    if not (isinstance(low, int) and isinstance(high, int)):
        return str(8 * (named.get("dtype") or named.get("input_dtype") or torch.int8).itemsize)
    return str((high - low).bit_length())


def _by_module(own: dict[str, set[_Width]]) -> dict[str, set[_Width]]:
    """Joins modules into the outermost one that has one width of each kind. `MODULE/*` is the rest's own code."""
    within: dict[str, set[_Width]] = defaultdict(set)
    for path, widths in own.items():
        for outer in enclosing(path):
            within[outer] |= widths
    joined = {}
    for path, widths in own.items():
        even = next((each for each in enclosing(path) if len(dict(within[each])) == len(within[each])), None)
        joined[even or f"{path}/*"] = within[even] if even else widths
    return joined


def _entry(module: str, widths: set[_Width]) -> ModuleBits:
    def of(wanted: str) -> list[str]:
        return sorted((width for kind, width in widths if kind == wanted), key=lambda width: (len(width), width))

    return {"module": module, "activations": of("activations"), "weights": of("weights")}
