"""Artifacts, and the tensors that are stored in them."""

from typing import NotRequired, TypedDict


class Blob(TypedDict):
    """A file in the exchange folder, named by its SHA-256."""

    digest: str
    size: int


class TensorType(TypedDict):
    """A tensor's dtype, such as `float32`, its shape, and the order of its dims in memory unless it is row-major."""

    dtype: str
    shape: list[int]
    dim_order: NotRequired[list[int]]


class Tensor(TensorType):
    """A tensor whose elements are in a blob: raw, little-endian and in its dim order."""

    data: Blob


class Quantization(TypedDict):
    """A per-tensor encoding: real = scale × (stored − zero_point)."""

    scale: float
    zero_point: int
    quant_min: int
    quant_max: int
