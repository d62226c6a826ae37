"""Changes one thing in a case: a size, a rank, an argument, a dtype, or what a tensor holds.

Nothing here knows which arguments an op takes. A change may well make the case invalid, or raise, and is then dropped.
"""

from collections.abc import Callable, Mapping
from random import Random
from typing import Any

import torch

from hexrig_pipeline.case.op_cases import find_op
from hexrig_pipeline.hunting.trees import Node, Place, arguments_of, calls_of, tensor, tensors_of

# The HTP works in tiles of 8 × 8 × 32.
SIZES = (1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 31, 32, 33, 40, 65)
INTEGERS = (-3, -2, -1, 0, 0, 1, 1, 2, 3, 4, 5)
FLOATS = (-2.0, -0.5, 0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 3.0, 6.0)
RANGES = (None, [-1, 1], [0.5, 2], [-3, -1], [0, 8], [-30, 30], [20, 60], [-0.1, 0.1])
MODES = (
    ("constant", "reflect", "replicate", "circular"),
    ("floor", "trunc"),
    ("none", "tanh"),
    ("same", "valid"),
    ("sum", "prod", "mean", "amax", "amin"),
)
DTYPES = ("int32", "int64", "bool", "float32")
SHAPE_PARAMETERS = {"size", "shape", "sizes", "normalized_shape", "groups"}


def parameters_of(node: Node) -> list[Any]:
    """Gives the parameters in the schema of a call's op."""
    return list(find_op(node["op"])._schema.arguments)


def resize(root: Node, sizes: Mapping[int, int]) -> None:
    """Replaces sizes in every tensor's shape, and in every argument that is a shape."""
    for spec in {id(place.value): place.value for place in tensors_of(root)}.values():
        if not sizes.keys().isdisjoint(shape_of(spec)):
            _reshape(spec, [sizes.get(size, size) for size in shape_of(spec)])
    for node in calls_of(root):
        for at, (parameter, value) in enumerate(zip(parameters_of(node), node["args"], strict=False)):
            if parameter.name in SHAPE_PARAMETERS and isinstance(value, int | list):
                node["args"][at] = (
                    [sizes.get(each, each) for each in value] if isinstance(value, list) else sizes.get(value, value)
                )


def shape_of(spec: Node) -> list[int]:
    """Gives a tensor's shape, also where only its values are given."""
    return list(torch.tensor(spec["values"]).shape if spec["shape"] is None else spec["shape"])


def _reshape(spec: Node, shape: list[int]) -> None:
    if spec["values"] is not None:
        low, high = (end.item() for end in torch.tensor(spec["values"]).double().aminmax())
        spec |= {
            "values": None,
            "range": None if spec["dtype"] == "bool" else [low, high + (low == high and "float" in spec["dtype"])],
        }
    spec["shape"] = shape


def _any_tensor(root: Node, random: Random) -> Node:
    spec: Node = random.choice(tensors_of(root)).value
    return spec


def _other_size(root: Node, random: Random) -> None:
    resize(root, {random.choice(shape_of(_any_tensor(root, random))): random.choice(SIZES)})


def _other_dim(root: Node, random: Random) -> None:
    shape = shape_of(spec := _any_tensor(root, random))
    shape[random.randrange(len(shape))] = random.choice((1, random.choice(SIZES)))
    _reshape(spec, shape)


def _other_rank(root: Node, random: Random) -> None:
    """Adds or drops a dim, of one tensor or of all that have its shape."""
    old = shape_of(spec := _any_tensor(root, random))
    at = random.choice((0, random.randint(0, len(old))))
    new = random.choice(([*old[:at], random.choice((1, 2, 3)), *old[at:]], old[:at] + old[at + 1 :], old[-1:], []))
    alike = [place.value for place in tensors_of(root) if shape_of(place.value) == old]
    for each in random.choice(([spec], alike)):
        _reshape(each, list(new))


def _other_values(root: Node, random: Random) -> None:
    _reshape(spec := _any_tensor(root, random), shape_of(spec))
    if "float" in spec["dtype"]:
        spec |= {"range": random.choice(RANGES), "step": None}
    elif spec["range"]:
        spec["range"] = random.choice(([-spec["range"][1] - 1, spec["range"][1]], [0, 1], [1, 300]))


def _other_dtype(root: Node, random: Random) -> None:
    floats = [place.value for place in tensors_of(root) if "float" in place.value["dtype"]]
    dtype = random.choice(DTYPES)
    for spec in random.choice(([_any_tensor(root, random)], floats)):
        _reshape(spec, shape_of(spec))
        bounds = spec["range"] if "int" in spec["dtype"] else random.choice(([-20, 20], [1, 9]))
        spec |= {"dtype": dtype, "step": None, "range": None if dtype == "bool" else bounds}


def _weight_or_input(root: Node, random: Random) -> None:
    spec = _any_tensor(root, random)
    spec["constant"] = not spec["constant"]


def _other_argument(root: Node, random: Random) -> None:
    places = [place for node in calls_of(root) for place in arguments_of(node) if not isinstance(place.value, dict)]
    place = random.choice(places)
    place.put(_varied(place.value, random))


def _varied(value: Any, random: Random) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return random.choice((value + 1, value - 1, random.choice(INTEGERS)))
    if isinstance(value, float):
        return random.choice((*FLOATS, -value, 1.3 * value))
    if isinstance(value, str):
        return random.choice(next(each for each in (*MODES, DTYPES) if value in each))
    at = random.randrange(len(value))
    one_changed = [*value[:at], _varied(value[at], random), *value[at + 1 :]]
    return random.choice((one_changed, one_changed, random.sample(value, len(value)), value[:-1], [*value, value[at]]))


def _optional_argument(root: Node, random: Random) -> None:
    """Gives a value to a parameter that has a default, or goes back to the default."""
    node = random.choice(calls_of(root))
    at, parameter = random.choice([(at, each) for at, each in enumerate(parameters_of(node)) if _may_be_left(each)])
    if at >= len(node["args"]):
        is_given = parameter.name in node["kwargs"]
        node["kwargs"][parameter.name] = parameter.default_value if is_given else _of_type(parameter, node, random)
    elif parameter.has_default_value() and random.random() < 1 / 2:
        del node["args"][at:]
    else:
        node["args"][at] = _of_type(parameter, node, random) if node["args"][at] is None else parameter.default_value


def _may_be_left(parameter: Any) -> bool:
    kind = str(parameter.real_type)
    is_plain = not any(word in kind for word in ("Device", "Layout", "MemoryFormat", "Generator"))
    return is_plain and parameter.name != "pin_memory" and (parameter.has_default_value() or "Optional" in kind)


def _of_type(parameter: Any, node: Node, random: Random) -> Any:
    kind = str(parameter.real_type)
    if "ScalarType" in kind:
        return random.choice(DTYPES) if parameter.name == "dtype" and parameter.kwarg_only else None
    if "Tensor" in kind:
        return tensor([random.choice(shape_of(_any_tensor(node, random)))], constant=True, range=[0.5, 2])
    if "List" in kind:
        choices: tuple[float, ...] = FLOATS if "float" in kind else INTEGERS
        return [random.choice(choices) for _ in range(parameter.N or random.randint(1, 2))]
    if "bool" in kind:
        return not parameter.default_value
    if "str" in kind:
        return random.choice(random.choice(MODES))
    return random.choice(INTEGERS if "int" in kind.lower() else FLOATS)


def _number_for_tensor(root: Node, random: Random) -> None:
    places: list[Place] = [place for place in tensors_of(root) if place.key != 0 and place.holder is place.call["args"]]
    random.choice(places).put(random.choice((*FLOATS, 2, 3, -1)))


MUTATIONS: dict[Callable[[Node, Random], None], int] = {
    _other_size: 4,
    _other_dim: 2,
    _other_rank: 3,
    _other_values: 2,
    _other_dtype: 2,
    _weight_or_input: 2,
    _other_argument: 6,
    _optional_argument: 4,
    _number_for_tensor: 1,
}
"""Each change, with how often it is picked."""


def mutate(root: Node, random: Random) -> None:
    """Changes one thing in a tree."""
    random.choices(list(MUTATIONS), list(MUTATIONS.values()))[0](root, random)
