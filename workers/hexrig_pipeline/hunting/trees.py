"""Builds, walks and runs an op case as a tree of calls. A value that several ops read is one object in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from hexrig_pipeline.case.op_cases import OpModule, Tensors, op_case
from hexrig_pipeline.messages.definitions import OpCase

Node = dict[str, Any]
"""A call, with the keys of `OpCall`; or a tensor, with those of `TensorSpec`."""


class Place(NamedTuple):
    """Where a value stands among a call's arguments."""

    call: Node
    holder: Any
    """The list or the dict that it is in."""
    key: int | str

    @property
    def value(self) -> Any:
        """Gives what stands there."""
        return self.holder[self.key]

    def put(self, value: Any) -> None:
        """Puts another value there."""
        self.holder[self.key] = value


def tensor(shape: Sequence[int], **fields: Any) -> Node:
    """Describes a tensor, which is a standard normal input unless the fields say otherwise."""
    unset = dict.fromkeys(("range", "step", "calibration_range", "values", "name"))
    return unset | {"shape": list(shape), "dtype": "float32", "constant": False} | fields


def call(op: str, *args: Any, **kwargs: Any) -> Node:
    """Describes a call of an ATen op, such as `mul.Tensor`."""
    return {"op": f"aten.{op}", "args": list(args), "kwargs": kwargs, "output": None, "name": None}


def arguments_of(node: Node) -> Iterator[Place]:
    """Yields the places of a call's own arguments. A list of tensors has one for each."""
    for holder in (node["args"], node["kwargs"]):
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            value = holder[key]
            if isinstance(value, list) and any(isinstance(item, dict) for item in value):
                yield from (Place(node, value, at) for at in range(len(value)))
            else:
                yield Place(node, holder, key)


def calls_of(root: Node) -> list[Node]:
    """Lists each call once, after those that it reads."""
    inner = (place.value for place in arguments_of(root) if isinstance(place.value, dict) and "op" in place.value)
    return [*{id(each): each for node in inner for each in calls_of(node)}.values(), root]


def tensors_of(root: Node) -> list[Place]:
    """Lists the places of all tensors that no op computes."""
    places = (place for node in calls_of(root) for place in arguments_of(node))
    return [place for place in places if isinstance(place.value, dict) and "op" not in place.value]


def tree_of(definition: OpCase) -> Node:
    """Gives a fresh tree for an op case."""
    named: dict[str, Any] = {}

    def copied(value: Any) -> Any:
        if isinstance(value, list):
            return [copied(item) for item in value]
        if not isinstance(value, dict):
            return value
        node = {key: copied(item) for key, item in value.items() if key != "kwargs"}
        if "op" in node:
            node["kwargs"] = {key: copied(item) for key, item in value["kwargs"].items()}
        return named.setdefault(node["name"], node) if node["name"] else node

    root: Node = copied(
        {key: value for key, value in definition.items() if key != "id"} | {"output": None, "name": None}
    )
    return root


def definition_of(root: Node, case_id: str = "drawn") -> OpCase:
    """Gives the op case for a tree, in which it names the values that are read more than once."""
    operands = [place.value for node in calls_of(root) for place in arguments_of(node) if isinstance(place.value, dict)]
    reads = Counter(map(id, operands))
    for operand in operands:
        operand["name"] = f"v{list(reads).index(id(operand))}" if reads[id(operand)] > 1 else None
    return {"id": case_id, "op": root["op"], "args": root["args"], "kwargs": root["kwargs"]}


def built(root: Node, kind: type[OpModule] = OpModule) -> tuple[OpModule, Tensors]:
    """Gives a tree's module and inputs, with the very values that a cell would draw."""
    torch.default_generator.manual_seed(0)
    return op_case(definition_of(root), kind)[:2]


def value_of(node: Node) -> Any:
    """Runs a part of a tree, and gives what it computes."""
    module, inputs = built(node if "op" in node else call("alias.default", node))
    result = module(*inputs)
    return result if node.get("output") is None else result[node["output"]]
