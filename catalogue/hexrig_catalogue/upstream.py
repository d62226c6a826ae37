"""Makes cases of the op tests that the installed ExecuTorch ships. They are listed from its files, never copied.

A test tries one or more modules. Each module becomes a case, whose file runs the test to get hold of it.
"""

import ast
import hashlib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from hexrig.case import LeftOut, SourceCase
from hexrig.errors import InputError

PREFIX = "upstream/"
TESTS_FOLDER = "executorch/backends/test/suite/operators"
TRYING_CALLS = ("_test_op", "lower_and_run_model")
TEMPLATE = Path(__file__).with_name("templates") / "upstream_test.py"
# ExecuTorch's own runner skips a test that raises in PyTorch, so nobody has mended these.
BROKEN_IN_PYTORCH = {
    "PyTorch refuses it, since it feeds 64 features to a layer of 67": [
        "linear/dtype",
        "linear/no-bias-dtype",
        "linear/no-bias-1",
        "linear/leading-batch-1",
        "linear/leading-batch-2",
        "linear/batch-sizes-1",
        "linear/batch-sizes-2",
        "linear/batch-sizes-3",
    ],
    "PyTorch refuses it, since it pads by more than half the kernel": [
        "avgpool1d/padding-2",
        "avgpool2d/padding-2",
        "maxpool1d/padding-2",
        "maxpool2d/padding-2",
    ],
}


def installed_tests_folder() -> Path:
    """Finds the op tests of the ExecuTorch that is installed beside the service, without importing it."""
    try:
        folder = Path(str(metadata.distribution("executorch").locate_file(TESTS_FOLDER)))
    except metadata.PackageNotFoundError:
        folder = None
    if folder is None or not folder.is_dir():
        raise InputError("the upstream cases need an ExecuTorch wheel that ships its tests beside the service")
    return folder


def upstream_cases(folder: Path) -> Iterator[SourceCase]:
    """Yields a case for each module that an enabled test in the folder tries."""
    template = TEMPLATE.read_text(encoding="utf-8")
    for path in sorted(folder.glob("test_*.py")):
        text = path.read_bytes()
        group = path.stem.removeprefix("test_")
        functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
        tests = {function.name: function for function in functions if _is_enabled_test(function)}
        for name, test in tests.items():
            variant = name.removeprefix("test_").removeprefix(f"{group}_").replace("_", "-")
            for trial in range(count := _trials(test)):
                # With the digest in it, a test that changed is another case.
                chosen = (path.stem, name, trial, hashlib.sha256(text).hexdigest()[:16])
                source = template.replace('("", "", 0, "")', repr(chosen))
                yield SourceCase(
                    id=f"{PREFIX}{group}/{variant}" + (f"-{trial + 1}" if count > 1 else ""), source=source
                )


def left_out() -> list[LeftOut]:
    """Lists the cases that no glob and no suite names, since PyTorch itself can't run them."""
    return [LeftOut(id=PREFIX + name, reason=why) for why, names in BROKEN_IN_PYTORCH.items() for name in names]


def _is_enabled_test(function: ast.FunctionDef) -> bool:
    decorators = [ast.unparse(decorator).partition("(")[0] for decorator in function.decorator_list]
    return function.name.startswith("test") and not any(name.endswith(".skip") for name in decorators)


def _trials(node: ast.AST) -> int:
    """Counts the modules that a test tries, with each round of a loop over a literal."""
    if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in TRYING_CALLS:
        return 1
    rounds = len(node.iter.elts) if isinstance(node, ast.For) and isinstance(node.iter, ast.List | ast.Tuple) else 1
    return rounds * sum(map(_trials, ast.iter_child_nodes(node)))
