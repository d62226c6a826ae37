"""Remembers the kernels that torch registers for a thousand composite ops around each decomposition."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch._C import DispatchKey
from torch._subclasses import fake_impls
from torch.export.exported_program import _override_composite_implicit_decomp as override_in_torch

Kernel = Callable[..., Any]


@dataclass(frozen=True)
class _Override:
    kernels_before: dict[DispatchKey, Kernel]
    kernels: dict[DispatchKey, Kernel]
    fake_rule: Kernel


_remembered: dict[Any, _Override] = {}


@contextmanager
def override_composite_ops(decompositions: dict[Any, Kernel]) -> Iterator[None]:
    """Overrides the kernels of composite ops for the block, as torch does, but from what it did last time.

    torch itself does each op the first time, and whenever the op is not as it was then.
    """
    before = {op: op.py_kernels.copy() for op in decompositions if op not in fake_impls.op_implementations_dict}
    known = {
        op: seen for op, kernels in before.items() if (seen := _remembered.get(op)) and seen.kernels_before == kernels
    }
    with override_in_torch({op: kernel for op, kernel in decompositions.items() if op not in known}):
        for op in before.keys() - _remembered.keys():
            _remembered[op] = _Override(before[op], op.py_kernels.copy(), fake_impls.op_implementations_dict[op])
        for op, seen in known.items():
            _set_kernels(op, seen.kernels | {DispatchKey.CompositeImplicitAutograd: decompositions[op]})
            fake_impls.register_op_impl(op)(seen.fake_rule)
        try:
            yield
        finally:
            for op, seen in known.items():
                _set_kernels(op, seen.kernels_before)
                fake_impls._deregister_op_impl(op)


def _set_kernels(op: Any, kernels: dict[DispatchKey, Kernel]) -> None:
    op.py_kernels.clear()
    op.py_kernels.update(kernels)
    op._dispatch_cache.clear()
