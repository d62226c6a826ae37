"""Runs as much of one of the backend's test files as some of its tests need.

The whole file imports packages that few tests use and a build may lack, and takes seconds to do so.
"""

import ast
import sys
import types
from collections.abc import Iterator
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

from hexrig_pipeline.qnn import backend

TESTS_FILE, HELPERS_FILE = "tests/test_qnn_delegate.py", "tests/utils.py"
# Each imports from those before it.
FILES = ("export_utils.py", HELPERS_FILE, TESTS_FILE)


def path_of(file: str) -> Path:
    """Gives the path of one of the backend's files."""
    return backend.folder() / file


@cache
def parsed(file: str) -> ast.Module:
    """Parses one of the backend's files."""
    return ast.parse(path_of(file).read_bytes(), str(path_of(file)))


def names_in(node: ast.AST) -> set[str]:
    """Gives every variable and attribute that some code names."""
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.walk(node)}


def _units(tree: ast.Module) -> Iterator[tuple[str, ast.AST]]:
    """Yields each name that the file defines, with the code that it takes to define it."""
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            yield node.name, _with_members(node, set())
            methods = (each for each in node.body if isinstance(each, ast.FunctionDef))
            yield from ((each.name, each) for each in methods if not each.name.startswith("test"))
        elif isinstance(node, ast.FunctionDef):
            yield node.name, node
        elif isinstance(node, ast.Assign):
            yield from ((name, node) for target in node.targets for name in names_in(target))


def _with_members(kind: ast.ClassDef, names: set[str]) -> ast.ClassDef:
    def is_kept(node: ast.stmt) -> bool:
        return not isinstance(node, ast.FunctionDef) or node.name in names or node.name in ("__init__", "forward")

    kept = copy(kind)
    kept.body = [*filter(is_kept, kind.body)] or [ast.copy_location(ast.Pass(), kind)]
    return kept


def _needed(trees: list[ast.Module], names: set[str], replaced: set[str]) -> set[str]:
    units = [unit for tree in trees for unit in _units(tree) if unit[0] not in replaced]
    while reached := [unit for unit in units if unit[0] in names]:
        units = [unit for unit in units if unit[0] not in names]
        names = names.union(*(names_in(node) for _, node in reached))
    return names - replaced


def _run(file: str, needed: set[str], given: dict[str, Any]) -> types.ModuleType:
    name = f"{backend.QUALCOMM}.{file.removesuffix('.py').replace('/', '.')}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path_of(file))
    for node in parsed(file).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node = copy(node)
            node.names = [each for each in node.names if (each.asname or each.name.split(".")[0]) in needed | {"*"}]
            is_wanted = bool(node.names)
        elif isinstance(node, ast.ClassDef):
            node, is_wanted = _with_members(node, needed), node.name in needed
        elif isinstance(node, ast.FunctionDef):
            is_wanted = node.name in needed
        else:
            is_wanted = isinstance(node, ast.Assign) and not needed.isdisjoint(
                set().union(*map(names_in, node.targets))
            )
        if is_wanted:
            exec(compile(ast.Module([node], []), module.__file__, "exec", dont_inherit=True), vars(module))
    vars(module).update(given)
    return module


def load_test(kind: str, test: ast.FunctionDef, replaced: dict[str, Any]) -> tuple[Any, Any, types.ModuleType]:
    """Gives a test's class, the test as a plain function without its decorators, and the module of the helpers.

    The functions and methods that `replaced` names are not loaded, and the files get those values instead.
    """
    bare = copy(test)
    bare.decorator_list = []
    files = [file for file in FILES if path_of(file).is_file()]
    needed = _needed([*map(parsed, files)], {kind, *names_in(bare)}, set(replaced))
    modules = {file: _run(file, needed, replaced) for file in files}
    helpers, tests = modules[HELPERS_FILE], modules[TESTS_FILE]
    exec(compile(ast.Module([bare], []), str(tests.__file__), "exec", dont_inherit=True), vars(tests))
    return getattr(tests, kind), getattr(tests, test.name), helpers
