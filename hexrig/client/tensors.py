"""A result's tensors as NumPy arrays."""

from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

KINDS = ("inputs", "float", "quantized", "program")


@dataclass(frozen=True)
class Tensors:
    """A result's tensors. Each field has a tuple for each sample, with an array for each input or output."""

    inputs: "list[tuple[NDArray[Any], ...]]"
    float: "list[tuple[NDArray[Any], ...]]"
    """The outputs of the float module."""
    quantized: "list[tuple[NDArray[Any], ...]]"
    """The outputs of the quantized graph. It is empty at fp16."""
    program: "list[tuple[NDArray[Any], ...]]"
    """The outputs of the program, in the same order. It is empty if the program did not run to its end."""

    @classmethod
    def load(cls, file: IO[bytes]) -> "Tensors":
        """Reads the archive that `GET /results/{id}/tensors.npz` gives."""
        # Most commands need no NumPy, which is slow to import.
        import numpy as np

        found: dict[str, dict[str, list[NDArray[Any]]]] = {kind: {} for kind in KINDS}
        with np.load(file) as archive:
            for name in archive.files:
                kind, _, place = name.partition("/")
                if kind in found:
                    found[kind].setdefault(place.partition("/")[0], []).append(archive[name])
        # A call of a script may have no input that is given.
        found["inputs"] = {sample: found["inputs"].get(sample, []) for sample in found["float"]}
        return cls(**{kind: [*map(tuple, samples.values())] for kind, samples in found.items()})
