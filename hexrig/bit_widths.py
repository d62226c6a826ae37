"""The bit widths that a cell's quantized graph really has. A width is a number of bits as text, or `float`."""

from hexrig.record import Record


class ModuleBits(Record):
    """The widths within one module. `MODULE/*` is only that module's own code, and `.` is the model itself."""

    module: str
    activations: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """Spells its widths, such as `activations 16, weights 8`."""
        kinds = {"activations": self.activations, "weights": self.weights}
        return ", ".join(f"{kind} {' and '.join(widths)}" for kind, widths in kinds.items() if widths)


class BitWidths(Record):
    """How many tensors have each width, the commonest first."""

    activations: dict[str, int] = {}
    """The results of ops, as the graph first stores them."""
    weights: dict[str, int] = {}
    """Of convolutions, linear layers and embeddings."""
    modules: tuple[ModuleBits, ...] = ()
    """The modules that have another width than the commonest."""

    @property
    def summary(self) -> str:
        """Spells the widths, such as `activations 8 (120) and 16 (31), weights 8`."""

        def spelled(counts: dict[str, int]) -> str:
            return " and ".join(f"{width} ({count})" if len(counts) > 1 else width for width, count in counts.items())

        kinds = {"activations": self.activations, "weights": self.weights}
        return ", ".join(f"{kind} {spelled(counts)}" for kind, counts in kinds.items() if counts)
