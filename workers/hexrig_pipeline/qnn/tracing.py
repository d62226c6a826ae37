"""Notes which lines of the backend run, so that a patch can be matched with the cases that reach it."""

import linecache
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torch

from hexrig_pipeline.qnn import backend

Reached = dict[str, dict[str, dict[int, int]]]
"""By file and function, each line's number with the CRC-32 of its text, which finds it again in an edited file."""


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
            texts = {number: linecache.getline(code.co_filename, number).strip() for number in sorted(numbers)}
            functions.setdefault(name, {}).update({number: zlib.crc32(text.encode()) for number, text in texts.items()})
        return {file: dict(sorted(functions.items())) for file, functions in sorted(found.items())}

    # Dynamo would compile the tracer.
    torch.export.export = untraced(torch.export.export)
    sys.settrace(on_call)
    return reached
