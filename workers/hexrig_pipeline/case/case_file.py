"""Runs the text of a case file as a module, and finds its functions."""

import linecache
import random
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from hexrig_pipeline.case.own_modules import make_importable, place_of

CASE_MODULE = "hexrig_case"


class CaseError(Exception):
    """The case breaks the form of a case file."""


def seeded(function: Callable[[], Any]) -> Any:
    """Calls a function with the random generators seeded, so that it comes out the same each time."""
    torch.manual_seed(0)
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    return function()


def import_source(source: str, file_name: str) -> types.ModuleType:
    """Runs a case file's text, and gives it as a module."""
    # Tracebacks and torch.export both look the source up by its file's name.
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    file = sys.modules[CASE_MODULE] = types.ModuleType(CASE_MODULE)
    file.__file__ = place_of(file_name)
    make_importable()
    seeded(lambda: exec(compile(source, file_name, "exec", dont_inherit=True), vars(file)))
    return file


def function_of(file: types.ModuleType, name: str) -> Callable[[], Any]:
    """Gives a function that the file must define."""
    function: Callable[[], Any] | None = getattr(file, name, None)
    if not callable(function):
        raise CaseError(f"a case file must define {name}, which is called without arguments")
    return function


def optional_function_of(file: types.ModuleType, name: str) -> Any:
    """Gives a function that the file may define, or None."""
    function = getattr(file, name, None)
    if function is not None and not callable(function):
        raise CaseError(f"{name} must be a function")
    return function
