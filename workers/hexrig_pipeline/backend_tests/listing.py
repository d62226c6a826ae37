"""Runs each of the backend's op and model tests without lowering anything, to list its trials or why it has none."""

import ast
import json
import re
import sys
import unittest
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hexrig_pipeline.backend_tests.trials import Unfit, tests_by_class, trials_of
from hexrig_pipeline.fast.shortcuts import import_executorch_quickly, lowering_shortcuts
from hexrig_pipeline.process.state import message_of
from hexrig_pipeline.qnn import backend

OP_AND_MODEL_TESTS = re.compile(r"TestQNN\w+(Operator|Model)")
MAX_REASON_CHARS = 200


def write_listing(file: str, sdk: str, *only: str) -> None:
    """Writes each test with its trials' precisions, as for this SDK. `only` may name tests, as `CLASS.TEST`."""
    sys.addaudithook(_refuse_network)
    import_executorch_quickly()
    with patch.object(backend.sdk_versions, "get_sdk_build_id", lambda: f"v{sdk}"), lowering_shortcuts():
        listing = [
            {"kind": kind, "name": name, **_outcome(kind, test)}
            for kind, tests in tests_by_class().items()
            for name, test in tests.items()
            if not only or f"{kind}.{name}" in only
        ]
    Path(file).write_text(json.dumps(listing), encoding="utf-8")


def _refuse_network(event: str, _: object) -> None:
    if event in ("socket.getaddrinfo", "socket.connect"):
        raise Unfit("it downloads its weights")


def _outcome(kind: str, test: ast.FunctionDef) -> dict[str, Any]:
    if not OP_AND_MODEL_TESTS.fullmatch(kind):
        what = "runs an example's script" if "Script" in kind else "tests a tool or an option of the compiler"
        return {"why_not": f"it {what}, and is no op or model test"}
    try:
        _check_decorators(test)
        trials = trials_of(kind, test)
    except unittest.SkipTest as skip:
        return {"why_not": f"ExecuTorch skips it: {skip}"}
    except Unfit as unfit:
        return {"why_not": str(unfit)}
    except ModuleNotFoundError as error:
        return {"why_not": f"it needs the package {error.name}, which the build lacks"}
    except Exception as error:  # noqa: BLE001 - a broken test is only left out
        return {"why_not": f"it fails before it lowers anything: {message_of(error)[:MAX_REASON_CHARS]}"}
    compared = {at: each.precision for at, each in enumerate(trials) if each.arguments.get("assert_output_equal", True)}
    if not compared:
        return {"why_not": "it compares no outputs" if trials else "it lowers nothing"}
    return {"count": len(trials), "precisions": compared}


def _check_decorators(test: ast.FunctionDef) -> None:
    names = {"unittest": unittest, **vars(backend.sdk_versions)}
    for decorator in test.decorator_list:
        if ast.unparse(decorator).startswith("unittest."):
            marked = eval(compile(ast.Expression(decorator), "<decorator>", "eval"), names)(lambda: None)
            if getattr(marked, "__unittest_skip__", False):
                raise unittest.SkipTest(marked.__unittest_skip_why__)
            if getattr(marked, "__unittest_expecting_failure__", False):
                raise Unfit("ExecuTorch expects it to fail")
