"""Hashes all that the backend's builders put into QNN's wrappers, so that two builds' calls can be compared."""

import enum
import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from hexrig_pipeline.qnn import backend

WRAPPERS = ("TensorWrapper", "PyQnnOpWrapper", "Qnn_ScaleOffset_t")
BINDING_METHOD = "instancemethod"


class WrapperDigest:
    """A running hash of calls. It is void once it has met a value whose content it can't know."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        # Holding each wrapper keeps its id from being used again.
        self._made: dict[int, tuple[int, object]] = {}
        self._is_void = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Adds each call of a wrapper's method in the block."""
        with ExitStack() as stack:
            for kind in filter(None, (backend.find(f"native.{name}") for name in WRAPPERS)):
                for name in [name for name, value in vars(kind).items() if type(value).__name__ == BINDING_METHOD]:
                    stack.enter_context(patch.object(kind, name, self._watched(name, getattr(kind, name))))
            yield

    def _watched(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(wrapper: Any, *arguments: Any, **keywords: Any) -> Any:
            answer = method(wrapper, *arguments, **keywords)
            if (made := wrapper if name == "__init__" else answer) is not None:
                self._made.setdefault(id(made), (len(self._made), made))
            self.add((type(wrapper).__name__, name, wrapper, arguments, keywords))
            return answer

        return call

    def add(self, value: Any) -> None:
        """Adds plain data, arrays and the wrappers that it has seen being made."""
        kind = type(value)
        if id(value) in self._made:
            if hasattr(value, "scale"):
                # These two can be set after it is made.
                self.add((value.scale, value.offset))
            self._put("wrapper", b"%d" % self._made[id(value)][0])
        elif value is None or kind in (bool, int, float, str, bytes, torch.dtype) or _is_enum(value):
            self._put(kind.__name__, repr(value).encode())
        elif isinstance(value, list | tuple | dict):
            self._put("sequence", b"%d" % len(value))
            for each in value.items() if isinstance(value, dict) else value:
                self.add(each)
        elif isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            self._put(f"{value.dtype} {value.shape} {value.strides}", value.tobytes())
        elif kind in (torch.Tensor, torch.nn.Parameter) and value.dtype != torch.bfloat16:
            self.add(value.numpy(force=True))
        else:
            self._is_void = True

    def _put(self, kind: str, data: bytes) -> None:
        self._hash.update(f"{kind} {len(data)}:".encode())
        self._hash.update(data)

    def with_(self, *values: Any) -> str | None:
        """Gives the digest of the calls so far and of these values, or None if it is void."""
        before = self._hash.copy()
        self.add(values)
        digest, self._hash = self._hash.hexdigest(), before
        return None if self._is_void else digest


def _is_enum(value: object) -> bool:
    return isinstance(value, enum.Enum) or hasattr(type(value), "__members__")
