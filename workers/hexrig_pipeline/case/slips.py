"""Finds names in a case file that look like a misspelt hook, which would otherwise be passed over in silence."""

import ast
import difflib
from collections.abc import Iterator

HOOKS = (
    "Model",
    "inputs",
    "calibration",
    "expect",
    "quantizer",
    "lowering_options",
    "dynamic_shapes",
    "labels",
    "metric",
    "script",
)
MIN_LIKENESS = 0.75


def misspelt_hooks(source: str) -> Iterator[str]:
    """Yields a sentence for each top-level name that nothing uses, and that is nearly a hook which the file lacks."""
    tree = ast.parse(source)
    defined = dict.fromkeys(name for statement in tree.body for name in _names_defined_by(statement))
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    lacking = {hook.lower(): hook for hook in HOOKS if hook not in defined}
    for name in defined:
        if name not in used and name not in HOOKS and not name.startswith("_"):
            for near in difflib.get_close_matches(name.lower(), lacking, n=1, cutoff=MIN_LIKENESS):
                yield f"The case file defines {name}, which nothing uses. Did you mean {lacking[near]}?"


def _names_defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [name for alias in statement.names if (name := alias.asname or alias.name) in HOOKS]
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    return [target.id for target in targets if isinstance(target, ast.Name)]
