"""Notes which lines of the backend run, so that a patch can be matched with the cases that reach it."""

import sys
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torch

from hexrig_pipeline.qnn import backend

Reached = dict[str, dict[str, list[int]]]


def trace_backend() -> Callable[[], Reached]:
    """Traces this process and its children from now on. Gives a function that tells what has run, by file."""
    root = f"{backend.folder()}/"
    lines: defaultdict[CodeType, set[int]] = defaultdict(set)

    def on_line(frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            lines[frame.f_code].add(frame.f_lineno)
        return on_line

    def on_call(frame: FrameType, _event: str, _: object) -> Any:
        return on_line if frame.f_code.co_filename.startswith(root) else None

    def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            outer = sys.gettrace()
            sys.settrace(None)
            try:
                return function(*arguments, **keywords)
            finally:
                sys.settrace(outer)

        return call

    def reached() -> Reached:
        found: Reached = {}
        for code, numbers in list(lines.items()):
            # A lambda or an inner function counts as the function that holds it.
            name = code.co_qualname.partition(".<locals>")[0]
            functions = found.setdefault(code.co_filename.removeprefix(root), {})
            functions[name] = sorted(numbers.union(functions.get(name, ())))
        return {file: dict(sorted(functions.items())) for file, functions in sorted(found.items())}

    # Dynamo would compile the tracer. The other two are slow to trace, and call nothing of the backend's.
    for owner, name in (
        (torch.export, "export"),
        (torch.fx.GraphModule, "recompile"),
        (torch._subclasses.FakeTensorMode, "dispatch"),
    ):
        setattr(owner, name, untraced(getattr(owner, name)))
    sys.settrace(on_call)
    return reached
