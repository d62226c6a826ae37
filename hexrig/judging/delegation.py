"""Works out which ops stayed on the CPU, and why."""

from collections.abc import Sequence

from hexrig.graph import op_matches
from hexrig.judging.diagnosis import diagnose
from hexrig.observation import CpuNode, Lowering, Refusal
from hexrig.result import CpuOp, Delegation

# These only convert at a partition's edge, or mark the edge between two shards.
EDGE_OP_PREFIXES = (
    "quantized_decomposed.quantize_",
    "quantized_decomposed.dequantize_",
    "torchao.quantize_",
    "torchao.dequantize_",
    "llama.fallback.",
)
ASKED = "the recipe's cpu_ops keeps it there"


def delegation_of(lowering: Lowering, allowed_ops: Sequence[str]) -> Delegation:
    """Lists the nodes that stayed on the CPU, each with its reason and whether the case or the recipe allows it.

    A recipe can't make a cell pass that has nothing left on the HTP.
    """
    refusals = {refusal.node: refusal for refusal in lowering.refusals}
    asked = {refusal.node for refusal in lowering.refusals if refusal.is_asked and lowering.partitions}

    def is_allowed(node: CpuNode) -> bool:
        return node.node in asked or any(_allows(name, node.op) for name in allowed_ops)

    cpu_nodes = tuple(
        _explained(node, refusals.get(node.node), is_allowed(node), "refusals" in lowering.lost)
        for node in lowering.cpu_nodes
        if not node.op.startswith(EDGE_OP_PREFIXES)
    )
    return Delegation(partitions=lowering.partitions, cpu_ops=tuple(n.op for n in cpu_nodes), cpu_nodes=cpu_nodes)


def _allows(name: str, op: str) -> bool:
    # The edge dialect spells `view` as `view_copy`, which the author of a case need not know.
    return op_matches(name, op) or op_matches(name, op.replace("_copy.", "."))


def _explained(node: CpuNode, refusal: Refusal | None, allowed: bool, is_unknown: bool) -> CpuOp:
    # A ready program has no graph, so its nodes have no names.
    cause, reason = _cause(refusal) if node.node else ("partitioner", "the uploaded program was compiled so")
    if is_unknown:
        cause, reason = "partitioner", "the partitioner left it out, and hexrig can't see why in this build"
    return CpuOp.model_validate(dict(node) | {"cause": cause, "reason": reason, "allowed": allowed})


def _cause(refusal: Refusal | None) -> tuple[str, str]:
    if refusal is None:
        return "partitioner", "it was accepted, but its partition was dropped, as one without an input is"
    if refusal.is_asked:
        return "partitioner", ASKED
    if not refusal.has_builder:
        return "no_builder", "ExecuTorch's QNN backend has no builder for it"
    rejection = next((found for found in diagnose(refusal.log) if found.code is not None), None)
    if rejection:
        return "validator", f"QNN's validator rejected it: {rejection.message}"
    words = _builders_words(refusal.log)
    return "builder", f"ExecuTorch's builder refused it{f': {words}' if words else ', giving no reason'}"


def _builders_words(log: str) -> str | None:
    for line in log.splitlines():
        for marker in ("Warning: ", " | Skipped"):
            if marker in line:
                words = line.partition(marker)[2].removeprefix("[QNN Delegate Op Builder]").strip(" ,:")
                if words:
                    return words
    return None
