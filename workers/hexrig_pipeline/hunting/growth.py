"""Gives a case's ops neighbours: another case's op, a change of layout, a cast, or a second reader of one value.

Each function gives the grown tree. It may well be invalid, or raise, and is then dropped.
"""

from collections.abc import Callable
from random import Random

import torch

from hexrig_pipeline.hunting.mutations import resize, shape_of
from hexrig_pipeline.hunting.trees import Node, Place, call, calls_of, tensor, tensors_of, value_of
from hexrig_pipeline.process.outbox import dtype_name

JOINS = ("add.Tensor", "mul.Tensor", "sub.Tensor", "maximum.default")
ACTIVATIONS = ("relu", "hardtanh", "leaky_relu", "gelu", "hardswish", "sigmoid", "tanh", "elu")


def _as_operand(root: Node, random: Random) -> tuple[Node, torch.Tensor]:
    """Gives a tree as another op's argument, with its value. Of several results it takes one."""
    value = value_of(root)
    if isinstance(value, torch.Tensor):
        return root, value
    root["output"] = random.randrange(len(value))
    return root, value[root["output"]]


def _an_input(root: Node, random: Random) -> Place:
    inputs = [place for place in tensors_of(root) if not place.value["constant"]]
    return random.choice((inputs[0], random.choice(inputs)))


def _feed(place: Place, reader: Node, source: Node, value: torch.Tensor) -> None:
    """Puts a tree in the place of another's input, and resizes that one's other tensors to fit."""
    old, new = shape_of(place.value), list(value.shape)
    alike = [each.value for each in tensors_of(reader) if shape_of(each.value) == old]
    resize(reader, {was: size for was, size in zip(reversed(old), reversed(new), strict=False) if was not in (1, size)})
    for spec in alike:
        spec |= {"shape": new, "values": None} if spec["values"] is None or len(old) != len(new) else {}
    place.put(source)


def _then_another_op(root: Node, other: Node, random: Random) -> Node:
    source, value = _as_operand(root, random)
    place = _an_input(other, random)
    if value.dtype == torch.bool and place.value["dtype"] != "bool":
        source = call("to.dtype", source, dtype=place.value["dtype"])
    _feed(place, other, source, value)
    return other


def _after_another_op(root: Node, other: Node, random: Random) -> Node:
    place = _an_input(root, random)
    own = _an_input(other, random)
    _feed(own, other, own.value, value_of(place.value))
    place.put(_as_operand(other, random)[0])
    return root


def _after_a_layer(root: Node, _: Node, random: Random) -> Node:
    """After a convolution or a pool, the backend holds the channels last. A layer may also fuse with its reader."""
    place = _an_input(root, random)
    spec, shape = place.value, shape_of(place.value)
    rank, channels = len(shape) - 2, shape[1]

    def weight(*size: int) -> Node:
        return tensor(size, constant=True, range=[-0.5, 0.5])

    layers = [call("linear.default", spec, weight(shape[-1], shape[-1]), weight(shape[-1]))]
    if rank > 0:
        layers += [call(f"conv{rank}d.default", spec, weight(channels, channels, *[1] * rank), weight(channels))] * 4
        layers.append(call(f"max_pool{rank}d.default", spec, [3] * rank, [1] * rank, [1] * rank))
    place.put(random.choice(layers))
    return root


def _then_a_layer(root: Node, _: Node, random: Random) -> Node:
    source, value = _as_operand(root, random)
    rank = value.dim() - 2
    weight = tensor([random.choice((2, 8)), value.shape[1], *[1] * rank], constant=True, range=[-0.5, 0.5])
    layer = call(f"conv{rank}d.default" if rank else "linear.default", source, weight)
    return random.choice((layer, call(f"{random.choice(ACTIVATIONS)}.default", layer)))


def _after_a_transpose(root: Node, _: Node, random: Random) -> Node:
    place = _an_input(root, random)
    shape = shape_of(place.value)
    order = random.sample(range(len(shape)), len(shape))
    stored = place.value | {"shape": [shape[order.index(dim)] for dim in range(len(shape))]}
    place.put(call("permute.default", stored, order))
    return root


def _after_a_cast(root: Node, _: Node, random: Random) -> Node:
    place = _an_input(root, random)
    dtype = random.choice(("int32", "int64", "bool"))
    source = tensor(shape_of(place.value), dtype=dtype, range=None if dtype == "bool" else [0, 5])
    place.put(call(random.choice(("to.dtype", "_to_copy.default")), source, dtype=place.value["dtype"]))
    return root


def _earlier_value(root: Node, like: torch.Tensor, random: Random) -> Node:
    nodes = [*(place.value for place in tensors_of(root) if not place.value["constant"]), *calls_of(root)[:-1]]
    return random.choice(
        [node for node in nodes if (value_of(node).shape, value_of(node).dtype) == (like.shape, like.dtype)]
    )


def _joined_with_own_value(root: Node, _: Node, random: Random) -> Node:
    """Reads one value twice, as a residual connection does."""
    source, value = _as_operand(root, random)
    pair = [source, random.choice((source, *[_earlier_value(root, value, random)] * 3))]
    random.shuffle(pair)
    if value.dim() and random.random() < 1 / 4:
        return call("cat.default", pair, random.randrange(-value.dim(), value.dim()))
    return call(random.choice(JOINS), *pair)


def _one_input_twice(root: Node, _: Node, random: Random) -> Node:
    first, second = random.sample([place for place in tensors_of(root) if not place.value["constant"]], 2)
    if first.value["dtype"] != dtype_name(value_of(second.value).dtype):
        raise TypeError(first.value["dtype"])
    second.put(first.value)
    return root


GROWTHS: dict[Callable[[Node, Node, Random], Node], int] = {
    _then_another_op: 8,
    _after_another_op: 4,
    _after_a_layer: 4,
    _then_a_layer: 2,
    _after_a_transpose: 1,
    _after_a_cast: 1,
    _joined_with_own_value: 2,
    _one_input_twice: 1,
}
"""Each way to grow, with how often it is picked."""


def grown(root: Node, other: Node, random: Random) -> Node:
    """Gives a tree with a neighbour more, which may be the other tree. It uses up both."""
    return random.choices(list(GROWTHS), list(GROWTHS.values()))[0](root, other, random)
