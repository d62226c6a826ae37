"""The table of fusion patterns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hexrig.graph import Node
from hexrig.judging.fusion import constraints as must
from hexrig.judging.fusion.constraints import Constraint


@dataclass(frozen=True)
class Op:
    """One side of a pattern: an op, with the names that it has in the exported and the lowered graph."""

    name: str
    exported: frozenset[str]
    lowered: frozenset[str]
    args: Mapping[str, float] = field(default_factory=dict)
    """Arguments that a node must have, of those that its spelling takes."""

    def matches(self, node: Node) -> bool:
        """Tells whether a node of the exported graph is this op."""
        return node.op in self.exported and all(node.args.get(k, v) == v for k, v in self.args.items())


@dataclass(frozen=True)
class Pattern:
    """Two ops that the compiler may fuse, where the first feeds the second."""

    producer: Op
    consumer: Op
    constraints: tuple[Constraint, ...]
    """The fusion is expected where all of them hold."""

    @property
    def name(self) -> str:
        """Gives the name by which results and cases know it, such as `conv+relu`."""
        return f"{self.producer.name}+{self.consumer.name}"


def _aten(names: str) -> frozenset[str]:
    return frozenset(f"aten.{name}" if "." in name else f"aten.{name}.default" for name in names.split())


CONV = Op(
    "conv",
    _aten(
        "conv1d conv1d.padding conv2d conv2d.padding conv3d conv3d.padding convolution "
        "conv_transpose1d conv_transpose2d.input conv_transpose3d.input"
    ),
    _aten("convolution"),
)
LINEAR = Op("linear", _aten("linear"), _aten("linear convolution"))  # A recipe can turn it into one.
ADD = Op("add", _aten("add.Tensor add_.Tensor"), _aten("add.Tensor"))

BATCH_NORM = Op(
    "batch_norm",
    _aten("batch_norm _native_batch_norm_legit_no_training"),
    _aten("_native_batch_norm_legit_no_training _native_batch_norm_legit.no_stats"),
    {"training": False},
)
RELU = Op("relu", _aten("relu relu_"), _aten("relu"))
CLAMP = Op("clamp", _aten("hardtanh hardtanh_ clamp clamp_"), _aten("hardtanh clamp"))
RELU6 = Op(
    "relu6",
    _aten("relu6 relu6_") | CLAMP.exported,
    CLAMP.lowered,
    {"min_val": 0, "max_val": 6, "min": 0, "max": 6},
)
LEAKY_RELU = Op("leaky_relu", _aten("leaky_relu leaky_relu_"), _aten("prelu"))
PRELU = Op("prelu", _aten("prelu"), _aten("prelu"))
HARDSWISH = Op("hardswish", _aten("hardswish hardswish_"), _aten("hardswish"))

_LAYER = (must.be_on_one_partition, must.have_no_other_user, must.have_constant_weight)
_CONV = (
    must.not_be_transposed,
    must.be_2d,
    must.have_small_kernel,
    must.be_adjacent,
    must.have_plain_geometry_at_fp16,
)
_LINEAR = (must.be_adjacent_but_for_views, must.have_few_rows_at_fp16)
_LINEAR_2D = (must.be_adjacent, must.have_few_rows_at_fp16)
_CLAMPING = (must.be_one_of("fp16", "8a8w", "8a4w", "16a16w", "16a8w", "16a4w"), must.have_fp16_arch)
_SLOPED = (
    must.have_prelu_arch,
    must.have_slope_by_channel,
    must.be_one_of("fp16", "8a8w", "8a4w", "16a8w", "16a4w"),
)

PATTERNS = (
    Pattern(CONV, BATCH_NORM, (*_LAYER, must.not_be_transposed, must.have_affine_norm_at_fp16)),
    Pattern(CONV, RELU, _LAYER + _CLAMPING + _CONV),
    Pattern(CONV, RELU6, _LAYER + _CLAMPING + _CONV),
    Pattern(CONV, CLAMP, _LAYER + _CLAMPING + _CONV),
    Pattern(CONV, LEAKY_RELU, _LAYER + _SLOPED + _CONV),
    Pattern(CONV, PRELU, _LAYER + _SLOPED + _CONV),
    Pattern(CONV, HARDSWISH, (must.have_a_rule,)),
    Pattern(LINEAR, RELU, _LAYER + _CLAMPING + _LINEAR),
    Pattern(LINEAR, RELU6, _LAYER + _CLAMPING + _LINEAR_2D),
    Pattern(LINEAR, CLAMP, _LAYER + _CLAMPING + _LINEAR_2D),
    Pattern(LINEAR, LEAKY_RELU, _LAYER + _SLOPED + _LINEAR),
    Pattern(LINEAR, PRELU, _LAYER + _SLOPED + _LINEAR),
    Pattern(LINEAR, HARDSWISH, (must.have_a_rule,)),
    Pattern(ADD, RELU, (must.have_a_rule,)),
)
"""A pair of nodes takes the first pattern that matches it."""

PROFILE_PAIRS = tuple(dict.fromkeys((p.producer.lowered, p.consumer.lowered) for p in PATTERNS))
"""A lowered graph needs a profiled compile only where such a producer feeds such a consumer."""

PASS_THROUGH_OPS = frozenset({"getitem"}) | _aten(
    "view_copy squeeze_copy.dim squeeze_copy.dims unsqueeze_copy permute_copy"
)
"""What the backend's passes put between a producer and its consumer."""
