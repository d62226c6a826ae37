"""What the HTP compiler made of two adjacent nodes."""

import re
from typing import NamedTuple

from hexrig.fusion.schematic import HtpNode, Schematic

# Ops that hold, move or convert data. The compiler gives them the id of any node nearby.
_PLUMBING = re.compile(
    r"^\$|_vtcm|Slice|ForceFormat|Padzap|Concat|Transpose[.\W]|Reshape|Cast|Controls$|uantize", re.IGNORECASE
)
_LAYER = re.compile(r"Conv|MatMul|FullyConnected")


class Fate(NamedTuple):
    fused: bool | None
    evidence: str


def fate(schematic: Schematic, producer: str, consumer: str) -> Fate:
    """The nodes go by ExecuTorch's names."""
    first, second = _kernels(schematic, producer), _kernels(schematic, consumer)
    if separate := [node for node in second if not _LAYER.search(node.op)]:
        return Fate(False, f"separate {separate[0].op}")
    if second and not first:
        return Fate(True, f"inside {second[0].op}")
    return Fate(None, "the optimized graph does not show what became of it")


def _kernels(schematic: Schematic, name: str) -> list[HtpNode]:
    nodes = (node for origin in schematic.ids_by_name[name] for node in schematic.descendants.get(origin, ()))
    return [node for node in nodes if not _PLUMBING.search(node.op)]
