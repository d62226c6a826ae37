"""Follows the exported graph's nodes through quantizing and lowering, by a tag in their metadata."""

from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from hexrig_pipeline.case.graphs import arguments, quantization_of
from hexrig_pipeline.messages.tensors import Quantization
from hexrig_pipeline.reference.output_origins import REQUANTIZES, short_name

TAG = "exported_as"


def tag_of(node: Node) -> str | None:
    """Gives the name of the exported graph's node that this one stands for, if it is tagged."""
    tag: str | None = node.meta.get("custom", {}).get(TAG)
    return tag


def _set_tag(node: Node, tag: str | None) -> None:
    # Passes copy the metadata shallowly, so the dict may be shared.
    node.meta["custom"] = node.meta.get("custom", {}) | {TAG: tag}


def _shape(node: Node) -> object:
    return getattr(node.meta.get("val"), "shape", None)


class Counterparts:
    """Pairs each node of the exported graph with the node of the reference graph that computes its value."""

    def __init__(self, exported: ExportedProgram) -> None:
        for node in exported.graph.nodes:
            if node.op == "call_function":
                _set_tag(node, node.name)
        self.original: GraphModule = exported.module()
        self.reference = self.original
        self.by_name: dict[str, Node] = {}
        """For a node of the original, the one of the reference that computes its value."""

    def follow(self, reference: GraphModule) -> GraphModule:
        """Finds the counterparts in the graph that will be lowered, and leaves only them tagged."""
        self.reference = reference
        originals = {node.name: node for node in self.original.graph.nodes}
        for node in reference.graph.nodes:
            original = originals.get(node.name if node.op == "placeholder" else tag_of(node) or "")
            if original and short_name(node) not in REQUANTIZES and _shape(node) == _shape(original):
                self.by_name[original.name] = node
        readers = [(originals[name], node) for name, node in self.by_name.items()]
        for original, node in (*readers, (self.original.graph.output_node(), reference.graph.output_node())):
            self._infer_from_reader(original, node)
        names = {node: name for name, node in self.by_name.items()}
        for node in reference.graph.nodes:
            _set_tag(node, names.get(node))
        return reference

    def _infer_from_reader(self, original: Node, node: Node) -> None:
        """Pairs the operands of two paired nodes: a decomposed op has lost its tag, but is read in the same place."""
        if original.target != node.target:
            return
        for source, counterpart in zip(_operands(original), _operands(node), strict=False):
            while isinstance(counterpart, Node) and short_name(counterpart) in REQUANTIZES:
                counterpart = counterpart.args[0]
            if not (isinstance(source, Node) and isinstance(counterpart, Node)) or source.name in self.by_name:
                continue
            is_free = counterpart.op == source.op == "call_function" and counterpart not in self.by_name.values()
            if is_free and _shape(counterpart) == _shape(source):
                self.by_name[source.name] = counterpart

    def encoding(self, name: str) -> Quantization | None:
        """Gives the quantization that the reference applies to a node's value, if any."""
        node = self.by_name.get(name)
        for user in node.users if node else ():
            if short_name(user) == "quantize_per_tensor":
                named = arguments(user)
                if isinstance(named["scale"], float) and 0 < named["scale"] < float("inf"):
                    return quantization_of(named)
        return None


def _operands(node: Node) -> list[object]:
    return [item for each in node.args for item in (each if isinstance(each, list | tuple) else [each])]
