"""Tells which of the user's modules a node belongs to, and which nodes a recipe's selector of modules means.

A selector is `MODULES`, which takes all that lies within those modules, or `MODULES/OP`, which takes only the op that
their own code calls. `.` is the model itself, `*` stands for any part of one name, and `**` for any names.
"""

import difflib
import re
from functools import cache

from torch.fx import Graph, Node

from hexrig_pipeline.case.case_file import CaseError
from hexrig_pipeline.case.graphs import op_name

MODEL = "."
WRAPPERS = "hexrig_pipeline."
MAX_NEAREST = 4


class RuleError(CaseError):
    """A rule of the recipe does not fit the case."""


def calls_of(graph: Graph) -> list[Node]:
    """Lists the nodes that call an op."""
    return [node for node in graph.nodes if node.op == "call_function"]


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


def no_match(selector: str, calls: list[Node]) -> str:
    """Says why a selector means none of these nodes, and what is near."""
    modules, _, op = selector.partition("/")
    if op and (ops := sorted({op_name(node) for node in calls if closeness(f"{modules}/*", node)})):
        return f"{selector} matches no op; the code of {modules} calls {', '.join(ops)}"
    if op and any(closeness(modules, node) for node in calls):
        return f"{selector} matches no op; only the submodules of {modules} call any"
    paths = list(dict.fromkeys(path for node in calls for path in enclosing(module_path(node))))
    # The usual slip is to leave out the attribute that holds the model.
    inner = [path for path in paths if path.endswith(f".{modules}")]
    nearest = dict.fromkeys([*inner, *difflib.get_close_matches(modules, paths, MAX_NEAREST, cutoff=0)])
    return f"{modules} matches no module that runs; nearest: {', '.join(list(nearest)[:MAX_NEAREST])}"


@cache
def _pattern(modules: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\*+|\.", lambda found: {".": r"\.", "*": "[^.]*"}.get(found[0], ".*"), modules))
