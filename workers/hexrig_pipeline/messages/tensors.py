"""Artifacts, and the tensors that are stored in them."""

from typing import TypedDict


class Blob(TypedDict):
    """A file in the exchange folder, named by its SHA-256."""

    digest: str
    size: int


class TensorType(TypedDict):
    """A tensor's dtype, such as `float32`, and its shape."""

    dtype: str
    shape: list[int]


class Tensor(TensorType):
    """A tensor whose elements are in a blob: raw, little-endian and in row-major order."""

    data: Blob


class Quantization(TypedDict):
    """A per-tensor encoding: real = scale × (stored − zero_point)."""

    scale: float
    zero_point: int
    quant_min: int
    quant_max: int
