"""Reads samples from an uploaded .npz archive, and checks them against the tensors that a model takes or gives."""

import re
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from hexrig_pipeline.case.spool import Spool
from hexrig_pipeline.process.layouts import laid_out
from hexrig_pipeline.process.outbox import dtype_name

UNNAMED = re.compile(r"arr_\d+")


class ArraysError(Exception):
    """The arrays do not fit the model."""


@dataclass(frozen=True)
class Port:
    """A model's input or output. A dynamic dim has a range of sizes."""

    NO_LIMIT: ClassVar[int] = sys.maxsize

    name: str | None
    dtype: torch.dtype
    shape: tuple[int | range, ...]
    dim_order: list[int] | None = None


def read_samples(
    path: Path, ports: list[Port], field: str, note: Callable[[str], None]
) -> Spool[tuple[torch.Tensor, ...]]:
    """Reads an archive with an array for each port, which holds one sample, or several along an extra first dim.

    Each tensor gets its port's dtype and dim order. `field` names the archive, and `note` is told of each new dtype.
    """
    try:
        arrays = _mapped_arrays(path)
    except Exception as error:
        raise ArraysError(f"{field}: the archive can't be read: {error}") from error
    if len(arrays) != len(ports):
        raise ArraysError(f"{field}: the model has {len(ports)}, but the archive holds {len(arrays)}: {list(arrays)}")

    names = [port.name for port in ports]
    if None in names or all(UNNAMED.fullmatch(name) for name in arrays):
        names = list(arrays)
    elif set(names) != set(arrays):
        raise ArraysError(f"{field}: the arrays must be named {names}, or not at all; they are {list(arrays)}")
    columns = []
    for name, port in zip(names, ports, strict=True):
        array, dtype = arrays[str(name)], dtype_name(port.dtype)
        columns.append(_column(array, port, f"{field}: {name}"))
        if array.dtype.name != dtype:
            note(f"The array {name} of the {field} is {array.dtype.name}, so hexrig converted it to {dtype}.")
    if len(counts := {len(column) for column in columns}) > 1 or 0 in counts:
        raise ArraysError(f"{field}: the arrays must hold equally many samples, at least one, not {sorted(counts)}")
    places = [f"{field}: {name}" for name in names]
    return Spool(tuple(map(_tensor, row, ports, places)) for row in zip(*columns, strict=True))


def _mapped_arrays(path: Path) -> dict[str, np.ndarray]:
    """Unpacks an archive's arrays into files and maps those, so that a large one is never read whole."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        files = {name.removesuffix(".npy"): archive.extract(name, folder) for name in archive.namelist()}
        return {name: np.load(file, mmap_mode="r", allow_pickle=False) for name, file in files.items()}


def _tensor(array: np.ndarray, port: Port, place: str) -> torch.Tensor:
    given = torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))
    tensor = given.to(port.dtype)
    # NumPy's defaults are float64 and int64, so only a change of kind or of value is a mistake.
    if given.is_floating_point() != tensor.is_floating_point() or not (
        given.is_floating_point() or torch.equal(tensor.to(given.dtype), given)
    ):
        raise ArraysError(f"{place} is {array.dtype}, but the model's is {dtype_name(port.dtype)}")
    return laid_out(tensor, port.dim_order)


def _column(array: np.ndarray, port: Port, place: str) -> np.ndarray:
    """Gives an array with its samples along the first dim."""
    if array.dtype.kind not in "biuf":
        raise ArraysError(f"{place} holds {array.dtype}, not numbers")
    if _fits(array.shape, port):
        return array[None]
    if array.ndim and _fits(array.shape[1:], port):
        return array
    raise ArraysError(
        f"{place} has the shape {list(array.shape)}, but the model's is [{', '.join(map(_spelt, port.shape))}]; "
        "several samples go along an extra first dim"
    )


def _fits(shape: tuple[int, ...], port: Port) -> bool:
    return len(shape) == len(port.shape) and all(
        got in size if isinstance(size, range) else got == size for got, size in zip(shape, port.shape, strict=True)
    )


def _spelt(size: int | range) -> str:
    if isinstance(size, int):
        return str(size)
    return f"{size.start} or more" if size.stop == Port.NO_LIMIT else f"{size.start} to {size[-1]}"
