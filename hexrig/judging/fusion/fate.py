"""Works out what the HTP compiler made of a layer and the op after it.

Each optimized node carries the id of a node that it replaced. A fused layer usually takes its
activation's id, and at times keeps its own, so neither an id nor an op's name decides alone.
"""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from hexrig.judging.fusion.schematic import HtpNode, Schematic


class Fate(NamedTuple):
    """Whether two ops were fused, or None if that cannot be told, and the evidence in words."""

    fused: bool | None
    evidence: str


class _Role(Enum):
    PLUMBING = auto()
    """Holds, moves or converts data. The compiler gives it the id of any node nearby."""
    LAYER = auto()
    ACTIVATION = auto()
    UNKNOWN = auto()


# The first that matches an op's name: `Add.fp16.relu` is a layer with its activation inside.
_ROLES = (
    (
        _Role.PLUMBING,
        re.compile(
            r"^[$*@]|^genHMX|_vtcm|^ConvLayer\.opt\.|Slice|ForceFormat|Pad[zZ]ap|Concat|Reshape|Cast|uantize"
            r"|Transpose(?!Conv)|SpaceToDepth|Decimate|Flatten"
            r"|SpaceToBatch|BatchToSpace|FrameToDepth|DepthToFrame|space_rearrange|^(?:s2d|d2s|x2s)"
        ),
    ),
    (_Role.LAYER, re.compile(r"Conv(?!ert)|MatMul|FullyConnected|^Add|^addsub")),
    (_Role.ACTIVATION, re.compile(r"relu|TableLookup|hard_?swish", re.IGNORECASE)),
)


def fate(schematic: Schematic, producer: str, consumer: str) -> Fate:
    """Tells whether the compiler fused two nodes. They go by ExecuTorch's names, and both must be in the schematic."""
    layers = _with_role(schematic.became(schematic.ids_by_name[producer]), _Role.LAYER)
    own = _kernels(schematic, schematic.ids_by_name[consumer])
    if not own and not layers:
        # Both can melt into a slice or a reshape that follows, and take its id.
        own = _kernels(schematic, _plumbing_after(schematic, schematic.ids_by_name[consumer]))
    if not own:
        return _fate_of_vanished(schematic, layers)
    if activations := _with_role(own, _Role.ACTIVATION):
        return Fate(False, f"separate {activations[0].op}")
    # At fp16 an elementwise op can itself run as a convolution, so what counts is who feeds whom.
    own_ids = {node.id for node in own}
    if fed := next((node for node in _next_kernels(schematic, layers) if node.id in own_ids), None):
        return Fate(False, f"separate {fed.op}")
    if unknown := _with_role(own, _Role.UNKNOWN):
        return Fate(None, f"became {unknown[0].op}, an unknown op")
    return Fate(True, f"inside {'a second copy of ' if layers else ''}{own[0].op}")


def _fate_of_vanished(schematic: Schematic, layers: list[HtpNode]) -> Fate:
    """Nothing runs under the consumer's id: the layer took it in, or it runs under another's id."""
    if not layers:
        return Fate(None, "neither node is left in the optimized graph")
    for node in _next_kernels(schematic, layers):
        source = schematic.before.get(node.origin)
        has_borrowed_id = source is None or _role(source.op) in (_Role.PLUMBING, _Role.LAYER)
        if has_borrowed_id and _role(node.op) is _Role.ACTIVATION:
            return Fate(False, f"separate {node.op}")
        if has_borrowed_id and _role(node.op) is _Role.UNKNOWN:
            return Fate(None, f"may have become {node.op}, an unknown op")
    return Fate(True, f"inside {layers[0].op}")


def _kernels(schematic: Schematic, origins: Iterable[int]) -> list[HtpNode]:
    return [node for node in schematic.became(origins) if _role(node.op) is not _Role.PLUMBING]


def _plumbing_after(schematic: Schematic, origins: list[int]) -> list[int]:
    return [
        node.id
        for node in schematic.before.values()
        if node.inputs and node.inputs[0] in origins and _role(node.op) is _Role.PLUMBING
    ]


def _next_kernels(schematic: Schematic, nodes: list[HtpNode]) -> Iterator[HtpNode]:
    """The ops that compute on these nodes' outputs."""
    pending = list(nodes)
    seen: set[int] = set()
    while pending:
        for user in schematic.users.get(pending.pop().id, ()):
            if user.id not in seen:
                seen.add(user.id)
                if _role(user.op) is _Role.PLUMBING:
                    pending.append(user)
                else:
                    yield user


def _with_role(nodes: Iterable[HtpNode], role: _Role) -> list[HtpNode]:
    return [node for node in nodes if _role(node.op) is role]


@lru_cache(maxsize=1024)
def _role(op: str) -> _Role:
    return next((role for role, names in _ROLES if names.search(op)), _Role.UNKNOWN)
