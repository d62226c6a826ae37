"""Checks on the lowered graph, for faults that the emulator's numbers do not show."""

from collections.abc import Sequence

from hexrig.case import GraphRule
from hexrig.graph import Graph, Node, op_matches
from hexrig.result import SCALE_MISMATCH, Blame, Diagnostic

DATA_MOVEMENT_OPS = {
    f"aten.{name}"
    for name in (
        *("expand_copy", "permute_copy", "select_copy", "slice_copy", "squeeze_copy", "unsqueeze_copy"),
        *("split_with_sizes", "split_with_sizes_copy", "transpose_copy", "unbind", "view_copy", "flip"),
        *("gather", "index", "index_select", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "repeat"),
    )
}
# Scales pass through float32 on their way to QNN.
SCALE_TOLERANCE = 1e-6


def scale_mismatches(graph: Graph) -> list[Diagnostic]:
    """Warns of each op that only moves data, yet is given another encoding than its input's."""
    found = []
    for node in graph.nodes:
        given, taken = node.quantization, node.input_quantization
        if not (given and taken and node.op.rpartition(".")[0] in DATA_MOVEMENT_OPS):
            continue
        if given.zero_point == taken.zero_point and abs(given.scale / taken.scale - 1) <= SCALE_TOLERANCE:
            continue
        values = {
            "input_scale": f"{taken.scale:.7g}",
            "output_scale": f"{given.scale:.7g}",
            "input_zero_point": str(taken.zero_point),
            "output_zero_point": str(given.zero_point),
        }
        change = "scale {input_scale} → {output_scale}, zero point {input_zero_point} → {output_zero_point}"
        found.append(
            Diagnostic(
                kind=SCALE_MISMATCH,
                blame=Blame.PROGRAM,
                severity="warning",
                op=node.op,
                node=node.name,
                message=f"{node.name} only moves data, but changes the encoding: {change.format(**values)}",
                constraint="an op that only moves data keeps its input's scale and offset",
                values=values,
                advice="Annotate it with a SharedQuantizationSpec; some SDKs from 2.35 on reject the graph.",
                signature=f"{SCALE_MISMATCH}:{node.op}",
            )
        )
    return found


def broken_rules(graph: Graph, rules: Sequence[GraphRule]) -> list[tuple[str, str]]:
    """Gives the op and the reason for each of a case's graph rules that the graph breaks."""
    return [(rule.op, reason) for rule in rules if (reason := _breach(graph, rule))]


def _breach(graph: Graph, rule: GraphRule) -> str | None:
    nodes = [node for node in graph.nodes if op_matches(rule.op, node.op)]
    if len(nodes) != rule.count and (rule.count is not None or not nodes):
        wanted = "one or more" if rule.count is None else rule.count
        return f"the lowered graph has {len(nodes)} of {rule.op}, not {wanted}"
    return next(filter(None, (_node_breach(graph, node, rule) for node in nodes)), None)


def _node_breach(graph: Graph, node: Node, rule: GraphRule) -> str | None:
    for name, wanted in rule.args.items():
        if name not in node.args:
            return f"{node.name} has no argument {name}; it has {', '.join(node.args) or 'none'}"
        if node.args[name] != wanted:
            return f"{node.name} is lowered with {name}={node.args[name]}, not {wanted}"
    sources = [graph.by_name[name].op for name in node.inputs]
    if rule.after and not any(op_matches(rule.after, op) for op in sources):
        return f"{node.name} is fed by {', '.join(sources) or 'nothing'}, not by {rule.after}"
    return None
