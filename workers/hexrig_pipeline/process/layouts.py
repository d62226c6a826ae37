"""Converts between a tensor's strides and its dim order: its dims as they lie in memory, outermost first."""

from collections.abc import Sequence

import torch


def dim_order_of(tensor: torch.Tensor) -> list[int] | None:
    """Gives a tensor's dim order, or None if its elements are in row-major order."""
    if tensor.is_contiguous():
        return None
    return sorted(range(tensor.dim()), key=lambda dim: -tensor.stride()[dim])


def laid_out(tensor: torch.Tensor, dim_order: Sequence[int] | None) -> torch.Tensor:
    """Copies a tensor into dense memory in this dim order. None is row-major."""
    return torch.empty_permuted(tensor.shape, [*(dim_order or range(tensor.dim()))], dtype=tensor.dtype).copy_(tensor)


def is_dense(tensor: torch.Tensor) -> bool:
    """Tells whether a tensor's elements fill their memory with no gap or overlap, as a slice's may not."""
    order = dim_order_of(tensor)
    return order is None or tensor.permute(order).is_contiguous()


def has_row_major_strides(tensor: torch.Tensor) -> bool:
    """Tells whether a tensor has just the strides of a new one.

    That is stricter than `is_contiguous`: a channels-last image of one channel still makes a convolution's output so.
    """
    return tensor.stride() == torch.empty(tensor.shape, device="meta").stride()
