"""Finds the nodes that a compile error or a run error points to. It marks no more than the error tells."""

import re

from hexrig.graph import Graph, Node
from hexrig.result import Result, Verdict
from hexrig_web.drawing.torch_boxes import VALUES, Mark, short_op

ERRORS = (Verdict.COMPILE_ERROR, Verdict.RUN_ERROR)
_NO_WORK = (*VALUES, "getitem")
# Lowering renames an op: a view becomes a copy, and every kind of convolution becomes one op.
_RENAMINGS = ((re.compile(r"^_+|_copy$|_$"), ""), (re.compile(r"^conv(_transpose)?\dd$"), "convolution"))


def error_marks(result: Result, graph: Graph | None) -> dict[str, Mark]:
    """Marks the node that the root cause names, or else the nodes of its op, or else the graph's only op.

    Where several nodes have that op, each is only a suspect.
    """
    if result.verdict not in ERRORS or graph is None:
        return {}
    root = result.diagnostics[0] if result.diagnostics else None
    ops = [node for node in graph.nodes if node.op not in _NO_WORK and not node.op.startswith("quantized_decomposed.")]
    named = [node for node in ops if root and node.name == root.node]
    found = named or [node for node in ops if root and root.op and _bare(node.op) == _bare(root.op)] or _only(ops)
    badge = result.verdict.replace("_", " ") if len(found) == 1 else "suspect"
    return {node.name: Mark("bad", badge, root.message if root else result.summary) for node in found}


def _bare(op: str) -> str:
    name = short_op(op)
    for pattern, replacement in _RENAMINGS:
        name = pattern.sub(replacement, name)
    return name


def _only(ops: list[Node]) -> list[Node]:
    return ops if len(ops) == 1 else []
