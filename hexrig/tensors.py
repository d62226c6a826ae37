"""Artifacts, and the tensors that are stored in them."""

from math import prod
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from hexrig.errors import LabError
from hexrig.record import OPEN, Digest, Record

MAX_READ_BYTES = 2**30

ITEM_BYTES = {
    "bool": 1,
    "uint8": 1,
    "int8": 1,
    "uint16": 2,
    "int16": 2,
    "uint32": 4,
    "int32": 4,
    "int64": 8,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}


class Blob(Record):
    """Names an artifact by its SHA-256 and its size."""

    digest: Digest
    size: NonNegativeInt

    def check_readable(self) -> "Blob":
        """Refuses an artifact that is too large to read whole, since a case chooses its size."""
        if self.size > MAX_READ_BYTES:
            raise LabError(f"an artifact has {self.size:,} bytes, and at most {MAX_READ_BYTES:,} are read at once")
        return self


class TensorType(Record):
    """A tensor's dtype, shape and layout."""

    dtype: Annotated[str, Field(pattern=f"^({'|'.join(ITEM_BYTES)})$"), OPEN]
    shape: tuple[NonNegativeInt, ...]
    dim_order: tuple[NonNegativeInt, ...] | None = None
    """Its dims as they lie in memory, outermost first, such as (0, 2, 3, 1) for channels-last. None is row-major."""

    @model_validator(mode="after")
    def _orders_each_dim_once(self) -> Self:
        if self.dim_order is not None and sorted(self.dim_order) != list(range(len(self.shape))):
            raise ValueError(f"{list(self.dim_order)} is no order of {len(self.shape)} dims")
        return self

    @property
    def nbytes(self) -> int:
        """Gives the size of its elements together."""
        return ITEM_BYTES[self.dtype] * prod(self.shape)


class Tensor(TensorType):
    """A tensor whose elements are in an artifact: raw, little-endian, and in its dim order."""

    data: Blob
