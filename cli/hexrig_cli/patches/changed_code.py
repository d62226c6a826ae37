"""Finds the statements that a patch changes in a Python file, whatever it does to comments and layout."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from importlib.util import decode_source
from itertools import groupby

from hexrig.errors import InputError
from hexrig.reach import line_key

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
BODIES = ("body", "orelse", "finalbody", "handlers", "cases")
OP = re.compile(r"\b(?:aten|quantized_decomposed|dim_order_ops|torchao|qnn_custom)\.\w+(?:\.\w+)?")


@dataclass(frozen=True)
class Statement:
    """One statement, without those inside it."""

    scope: str
    """The outermost function or method around it, else its class, else nothing."""
    meaning: str
    lines: range
    keys: frozenset[int]
    runs_in_function: bool
    ops: frozenset[str]
    ops_of_class: frozenset[str]


@dataclass
class Edit:
    """What a patch does to one function, or to the statements of a class or a file that are in no function."""

    file: str
    scope: str
    removed: list[Statement] = field(default_factory=list)
    added: list[Statement] = field(default_factory=list)
    beside: list[Statement] = field(default_factory=list)
    """The old statements between which new ones are put."""

    def __str__(self) -> str:
        return f"{self.scope} in {self.file}" if self.scope else self.file

    @property
    def ops(self) -> frozenset[str]:
        """Gives the ops that it begins or ceases to name."""
        before, after = (frozenset().union(*(each.ops for each in side)) for side in (self.removed, self.added))
        return before ^ after

    @property
    def ops_of_class(self) -> frozenset[str]:
        """Gives the ops that its class names, as a builder and an annotator do."""
        return frozenset().union(*(each.ops_of_class for each in (*self.removed, *self.added)))


def edits_of(file: str, before: bytes | None, after: bytes | None) -> list[Edit]:
    """Compares two versions of a file, of which one may not exist."""
    old, new = (_by_scope(file, source or b"") for source in (before, after))
    edits = []
    for scope in old | new:
        was, now, edit = old.get(scope, []), new.get(scope, []), Edit(file, scope)
        matcher = SequenceMatcher(None, [each.meaning for each in was], [each.meaning for each in now], autojunk=False)
        for kind, start, end, new_start, new_end in matcher.get_opcodes():
            if kind != "equal":
                edit.removed += was[start:end]
                edit.added += now[new_start:new_end]
                edit.beside += was[max(start - 1, 0) : start + 1] if kind == "insert" else []
        if edit.removed or edit.added:
            edits.append(edit)
    return edits


def _by_scope(file: str, source: bytes) -> dict[str, list[Statement]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, file)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python: {error}", "--patched") from error
    found = _statements(tree, decode_source(source).split("\n"), "", False, frozenset(), "")
    return {scope: list(its) for scope, its in groupby(sorted(found, key=lambda s: s.scope), lambda s: s.scope)}


def _statements(
    parent: ast.AST, text: list[str], scope: str, is_in_function: bool, ops_of_class: frozenset[str], place: str
) -> Iterator[Statement]:
    for part in BODIES:
        for node in getattr(parent, part, ()):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            is_named = isinstance(node, (*FUNCTIONS, ast.ClassDef)) and not is_in_function
            own_scope = f"{scope}.{node.name}".lstrip(".") if is_named else scope
            own_ops = _ops_that_define(node) if isinstance(node, ast.ClassDef) else ops_of_class
            head = _head_of(node)
            numbers = [n for each in head for inner in ast.walk(each) if (n := getattr(inner, "end_lineno", None))]
            first = getattr(node, "lineno", None) or min(numbers)
            lines = range(first, max([first, *numbers]) + 1)
            code = " ".join(map(ast.unparse, head))
            yield Statement(
                own_scope,
                f"{place}/{part} {type(node).__name__} {code}",
                lines,
                frozenset(line_key(text[number - 1]) for number in lines),
                is_in_function and not _runs_nothing(node),
                frozenset(OP.findall(code)),
                own_ops,
            )
            is_inner = is_in_function or isinstance(node, FUNCTIONS)
            if _is_compound(node):
                yield from _statements(node, text, own_scope, is_inner, own_ops, f"{place}/{part}")


def _is_compound(node: ast.AST) -> bool:
    return any(hasattr(node, part) for part in BODIES)


def _head_of(node: ast.AST) -> list[ast.AST]:
    """Gives a simple statement itself, and of a compound one the expressions before its colon."""
    if not _is_compound(node):
        return [node]
    values = (value for name, value in ast.iter_fields(node) if name not in BODIES)
    return [
        each
        for value in values
        for each in (value if isinstance(value, list) else [value])
        if isinstance(each, ast.AST)
    ]


def _runs_nothing(node: ast.AST) -> bool:
    return isinstance(node, ast.Global | ast.Nonlocal) or (isinstance(node, ast.AnnAssign) and node.value is None)


def _ops_that_define(kind: ast.ClassDef) -> frozenset[str]:
    outside_methods = (*kind.decorator_list, *(node for node in kind.body if isinstance(node, ast.Assign)))
    return frozenset(op for node in outside_methods for op in OP.findall(ast.unparse(node)))
