"""Converts between an op's names: `aten.add.Tensor`, its node `aten_add_tensor_3`, its kernel `aten::add.out`."""

import re

# A node's name is its op's in lower case, so the overload's spelling has to be known.
_OVERLOADS = (
    *("Tensor_Tensor", "Tensor_Scalar", "Tensor_mode", "Scalar_mode", "dim_IntList", "start_step"),
    *("default", "Tensor", "Scalar", "correction", "dims", "dim", "int", "self", "vec", "src", "value"),
)
_BY_NODE_SPELLING = {name.lower(): name for name in _OVERLOADS} | {"dim_int_list": "dim_IntList"}
_NODE = re.compile(rf"(aten|quantized_decomposed|dim_order_ops)_(\w+?)_({'|'.join(_BY_NODE_SPELLING)})(?:_\d+)*")


def op_of_node(node: str) -> str | None:
    """Gives the op that a node is named after, or None if its name does not tell."""
    match = _NODE.fullmatch(node)
    if match is None:
        return None
    namespace, name, overload = match.groups()
    if namespace == "aten":
        return f"aten.{name}.{_BY_NODE_SPELLING[overload]}"
    name, _, overload = f"{name}_{overload}".rpartition("_")
    return f"{namespace}.{name}.{overload}"


def dotted(op: str) -> str:
    """Spells a kernel's name as an op's: `aten.add.out` for `aten::add.out`."""
    return op.replace("::", ".")


def without_overload(op: str) -> str:
    """Drops an op's overload: `aten.add` for `aten.add.Tensor`."""
    return ".".join(op.split(".")[:2])
