"""Follows the exported graph's nodes through quantizing and lowering, by a tag in their metadata."""

from collections.abc import Container

from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from hexrig_pipeline.case.graphs import arguments, quantization_of
from hexrig_pipeline.messages.tensors import Quantization
from hexrig_pipeline.reference.output_origins import CASTS, REQUANTIZES, short_name
from hexrig_pipeline.reference.references import reference_graph
from hexrig_pipeline.reference.widening import widened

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


def batch_norm_after(node: Node, kept: Container[str | None]) -> Node | None:
    """Finds the value of a batch norm that was folded into this node, given the tags that a later graph has kept."""
    if "conv" not in short_name(node) and short_name(node) != "linear":
        return None
    waiting = list(node.users)
    while waiting:
        if (user := waiting.pop()).name in kept:
            continue
        if "batch_norm" in short_name(user):
            return next((item for item in user.users if short_name(item) == "getitem" and item.args[1] == 0), user)
        if short_name(user) in CASTS | {"dropout"}:
            waiting += user.users
    return None


class Counterparts:
    """Pairs each node of the exported graph with the node that computes its value in the graph that is lowered."""

    def __init__(self, exported: ExportedProgram) -> None:
        for node in exported.graph.nodes:
            if node.op == "call_function":
                _set_tag(node, node.name)
        self.original: GraphModule = exported.module()
        self.floats = widened(self.original)
        """The original, in float32."""
        self.reference = self.floats
        """The graph whose answers in PyTorch the HTP is held to. It has the names and tags of the lowered one."""
        self.by_name: dict[str, Node] = {}
        """For a node of the original, the one that computes its value."""
        self.hosts: dict[str, str] = {}
        """For a node that quantizing or lowering folded away, the earlier node that now computes its value."""
        self.misfolded: dict[str, str] = {}
        """For a node that has other readers too, the batch norm that the quantizer folded into it all the same."""

    def follow(self, graph: GraphModule, precision: str) -> None:
        """Finds the counterparts in the graph that will be lowered, and leaves only them tagged."""
        originals = {node.name: node for node in self.original.graph.nodes}
        for node in graph.graph.nodes:
            original = originals.get(node.name if node.op == "placeholder" else tag_of(node) or "")
            if original and short_name(node) not in REQUANTIZES and _shape(node) == _shape(original):
                self.by_name[original.name] = node
        kept = set(map(tag_of, graph.graph.nodes))
        for name in list(self.by_name):
            if norm := batch_norm_after(originals[name], kept):
                self._follow_fold(originals[name], norm)
        readers = [(originals[name], node) for name, node in self.by_name.items()]
        for original, node in (*readers, (self.original.graph.output_node(), graph.graph.output_node())):
            self._infer_from_reader(original, node)
        names = {node: name for name, node in self.by_name.items()}
        for node in graph.graph.nodes:
            _set_tag(node, names.get(node))
        self.reference = reference_graph(graph, precision)

    def _follow_fold(self, host: Node, norm: Node) -> None:
        if sum(bool(user.users) or user.op == "output" for user in host.users) > 1:
            self.misfolded[host.name] = norm.name
        else:
            self.by_name[norm.name] = self.by_name.pop(host.name)
            self.note_fold(norm.name, into=host.name)

    def note_fold(self, name: str, into: str) -> None:
        """Records that a node was folded into an earlier one, which may itself be folded."""
        self.hosts[name] = self.hosts.get(into, into)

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
