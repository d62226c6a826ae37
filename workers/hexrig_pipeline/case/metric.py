"""Finds a case's `metric()` and `labels()`, and checks what they give."""

import ast
import copy
import hashlib
import inspect
import math
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.case_file import CaseError, function_of, seeded
from hexrig_pipeline.case.spool import Spool
from hexrig_pipeline.process.outbox import raw

MAX_METRICS, MAX_NAME_CHARS = 32, 64
NO_LABELS_DIGEST = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Metric:
    """A case's own measure of its outputs, with the labels that it is given. They are None if the case has none."""

    function: Callable[[Sequence[Any], Any], Any]
    labels: Any

    def figures(self, outputs: Sequence[Any]) -> dict[str, float | None]:
        """Calls the metric on each sample's output. A figure that is not finite becomes None."""
        # It is called several times, and may change its labels.
        labels = self.labels if isinstance(self.labels, Spool) else copy.deepcopy(self.labels)
        with torch.no_grad():
            given = seeded(lambda: self.function(outputs, labels))
        named = given if isinstance(given, Mapping) else {"metric": given}
        if not 0 < len(named) <= MAX_METRICS:
            raise CaseError(f"metric() must give 1 to {MAX_METRICS} figures, not {len(named):,}")
        return {_checked_name(name): _figure(name, value) for name, value in named.items()}

    def labels_digest(self) -> str:
        """Digests the numbers and the text in the labels."""
        digest = hashlib.sha256()
        for label in () if self.labels is None else self.labels:
            for part in _parts(label):
                digest.update(part)
        return digest.hexdigest()


def metric_of(file: types.ModuleType, source: str, samples: int) -> Metric | None:
    """Gives the metric that a case file defines, if any, with a label for each of so many samples."""
    function = getattr(file, "metric", None)
    if not callable(function) or _is_files_own_helper(function, source):
        return None
    if not hasattr(file, "labels"):
        return Metric(function, None)
    labels = seeded(lambda: _collected(function_of(file, "labels")()))
    if len(labels) != samples:
        raise CaseError(f"labels() must give one label for each sample, but gives {len(labels):,} for {samples:,}")
    return Metric(function, labels)


def _is_files_own_helper(function: Callable[..., Any], source: str) -> bool:
    """Tells whether the file merely uses something that it calls `metric`, as a case file of release 0.1.0 may."""
    nodes = ast.walk(ast.parse(source))
    is_used = any(isinstance(n, ast.Name) and n.id == "metric" and isinstance(n.ctx, ast.Load) for n in nodes)
    return is_used and not (inspect.isfunction(function) and function.__code__.co_varnames[:1] == ("outputs",))


def _collected(given: Any) -> Any:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable) or getattr(given, "ndim", None) == 0:
        raise CaseError(f"labels() must give a list or a tensor with one label for each sample, not {_kind(given)}")
    if isinstance(given, Sized):
        return given
    spool = Spool(given)
    return list(spool) if spool.is_in_memory else spool


def _checked_name(name: Any) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME_CHARS):
        raise CaseError(f"metric() must name each figure with a line of 1 to {MAX_NAME_CHARS} characters, not {name!r}")
    return name


def _figure(name: str, value: Any) -> float | None:
    try:
        figure = float(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise CaseError(f"metric() must give one number for {name}, not {_kind(value)}") from error
    return figure if math.isfinite(figure) else None


def _kind(value: Any) -> str:
    return f"{type(value).__name__}{list(value.shape) if hasattr(value, 'shape') else ''}"


def _parts(label: Any) -> Iterator[bytes]:
    for leaf in pytree.tree_leaves(label):
        if isinstance(leaf, torch.Tensor):
            yield raw(leaf)
        elif isinstance(leaf, np.ndarray | np.generic) and not leaf.dtype.hasobject:
            yield leaf.tobytes()
        elif isinstance(leaf, str | bytes | int | float):
            yield repr(leaf).encode()
