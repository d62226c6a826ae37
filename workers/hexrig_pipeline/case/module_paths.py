"""Tells which of the user's modules a node belongs to, and which nodes a recipe's selector of modules means.

A selector is `MODULES`, which takes all that lies within those modules, or `MODULES/OP`, which takes only the op that
their own code calls. `.` is the model itself, `*` stands for any part of one name, and `**` for any names.
"""

import re
from functools import cache

from torch.fx import Node

from hexrig_pipeline.case.graphs import op_name

MODEL = "."
WRAPPERS = "hexrig_pipeline."


def module_path(node: Node) -> str:
    """Gives the path of the innermost module that made a node, without hexrig's wrappers. The model's own is `.`."""
    # A node that a pass of the backend put in may have no stack, and then serves its reader.
    while not (stack := node.meta.get("nn_module_stack")) and node.users:
        node = next(iter(node.users))
    entries = list((stack or {}).values())
    names = entries[-1][0].split(".") if entries else []
    for _, kind in entries:
        if str(kind).startswith(WRAPPERS) and names[:1] == ["inner"]:
            names.pop(0)
    return ".".join(names) or MODEL


def enclosing(path: str) -> list[str]:
    """Lists the modules that hold this one, from the model inwards, and then the module itself."""
    names = [] if path == MODEL else path.split(".")
    return [MODEL, *(".".join(names[:count]) for count in range(1, len(names) + 1))]


def closeness(selector: str, node: Node) -> tuple[int, ...] | None:
    """Gives None if a selector does not mean a node, and otherwise a rank that is higher for a more specific one."""
    modules, _, op = selector.partition("/")
    paths = list(enumerate(enclosing(module_path(node))))
    if op and op != "*" and not f"{op_name(node)}.".startswith(f"{op}."):
        return None
    depths = [depth for depth, path in (paths[-1:] if op else paths) if _pattern(modules).fullmatch(path)]
    return (min(depths), len(op), len(modules.replace("*", ""))) if depths else None


@cache
def _pattern(modules: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\*+|\.", lambda found: {".": r"\.", "*": "[^.]*"}.get(found[0], ".*"), modules))
