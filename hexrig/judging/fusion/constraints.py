"""The conditions under which a fusion is expected. Each gives how a site violates it, or None."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from hexrig.graph import Node
from hexrig.judging.fusion.site import Site

# Qualcomm's rule for PReLU and LeakyReLU, from pytorch/executorch#19014.
PRELU_ARCH_ABOVE = 73
KERNEL_UNDER = 8

# Measured: see docs/fusion.md.
FP16_ARCH_FROM = 73
FP16_MAX_ROWS = 31


class Target(NamedTuple):
    """The HTP architecture and the precision that a graph was compiled for."""

    htp_arch: int
    precision: str


Constraint = Callable[[Site, Target], str | None]


def have_a_rule(_site: Site, _target: Target) -> str:
    """Never holds, so that a pattern is reported and not expected."""
    return "no rule says when this pattern fuses"


def be_on_one_partition(site: Site, _: Target) -> str | None:
    """Requires all of the nodes to be in one HTP partition."""
    nodes = site.lowered.nodes if site.lowered else ()
    if on_cpu := [node.name for node in nodes if node.partition is None]:
        return f"the nodes must be on the HTP, but the CPU has {', '.join(on_cpu)}"
    if len(partitions := dict.fromkeys(str(node.partition) for node in nodes)) > 1:
        return f"the nodes must share a partition, but are in {' and '.join(partitions)}"
    return None


def have_no_other_user(site: Site, _: Target) -> str | None:
    """Requires that nothing outside the site reads the layer's output."""
    if site.other_users:
        return f"the layer's output must have one user, but also goes to {', '.join(site.other_users)}"
    return None


def have_constant_weight(site: Site, _: Target) -> str | None:
    """Requires the layer's weight to be a constant."""
    if site.weight and site.weight.op != "constant":
        return f"the weight must be a constant, but is {site.weight.op}"
    return None


def be_adjacent(site: Site, _: Target) -> str | None:
    """Requires that lowering put nothing between the two nodes."""
    if site.lowered and site.lowered.between:
        return f"the lowered nodes must be adjacent, but {site.lowered.between[0].op} is between them"
    return None


def be_adjacent_but_for_views(site: Site, target: Target) -> str | None:
    """Requires the nodes to be adjacent, but allows views between quantized ones.

    ExecuTorch reshapes around a Linear that is not 2-d, and a quantized ReLU or PReLU fuses across that.
    """
    between = site.lowered.between if site.lowered else ()
    only_views = all(node.op == "aten.view_copy.default" for node in between)
    return None if only_views and target.precision != "fp16" else be_adjacent(site, target)


def be_one_of(*precisions: str) -> Constraint:
    """Makes a constraint that requires one of these precisions."""

    def constraint(_: Site, target: Target) -> str | None:
        if target.precision not in precisions:
            return f"the precision must be one of {', '.join(precisions)}, but is {target.precision}"
        return None

    return constraint


def not_be_transposed(site: Site, _: Target) -> str | None:
    """Requires a convolution that is not transposed."""
    if "transpose" in site.producer.op or site.producer.args.get("transposed"):
        return f"the convolution must not be transposed, but is {site.producer.op}"
    return None


def be_2d(site: Site, _: Target) -> str | None:
    """Requires a convolution to be 2-d."""
    if site.kernel and len(site.kernel) != 2:
        return f"the convolution must be 2-d, but is {len(site.kernel)}-d"
    return None


def have_small_kernel(site: Site, _: Target) -> str | None:
    """Requires a kernel whose sides are under `KERNEL_UNDER`."""
    if any(size >= KERNEL_UNDER for size in site.kernel):
        return f"the kernel's height and width must be under {KERNEL_UNDER}, but are {_times(site.kernel)}"
    return None


def have_prelu_arch(_: Site, target: Target) -> str | None:
    """Requires an HTP that is new enough to fuse PReLU and LeakyReLU."""
    if target.htp_arch <= PRELU_ARCH_ABOVE:
        return f"the HTP arch must be above v{PRELU_ARCH_ABOVE}, but is v{target.htp_arch}"
    return None


def have_slope_by_channel(site: Site, _: Target) -> str | None:
    """Requires one slope, or one for each channel.

    It judges the model's own slope, since one that lowering has spread out is the very fault to catch.
    """
    slopes, shape = _size(site.slope), site.consumer.shape or ()
    if slopes > 1 and len(shape) > 2 and not site.kernel:
        return (
            f"the slope must be a scalar or one a channel (1×1×1×d), "
            f"but has {slopes} values along dimension 1 of {_times(shape)}"
        )
    return None


def have_fp16_arch(_: Site, target: Target) -> str | None:
    """Requires an HTP that is new enough to fuse at fp16, if that is the precision."""
    if target.precision == "fp16" and target.htp_arch < FP16_ARCH_FROM:
        return f"at fp16 the HTP arch must be v{FP16_ARCH_FROM} or later, but is v{target.htp_arch}"
    return None


def have_few_rows_at_fp16(site: Site, target: Target) -> str | None:
    """Requires a Linear at fp16 to have at most `FP16_MAX_ROWS` rows."""
    rows = prod((site.producer.shape or ())[:-1])
    if target.precision == "fp16" and rows > FP16_MAX_ROWS:
        return f"at fp16 the input must have at most {FP16_MAX_ROWS} rows, but has {rows}"
    return None


def have_plain_geometry_at_fp16(site: Site, target: Target) -> str | None:
    """Requires a convolution at fp16 to have a plain kernel, stride, dilation and grouping.

    Otherwise the compiler often wraps it in reshapes, which fp16 does not fuse across.
    """
    if target.precision != "fp16":
        return None
    stride, dilation = _sizes(site.producer, "stride"), _sizes(site.producer, "dilation")
    groups = site.producer.args.get("groups", 1)
    channels, *image = (site.producer.shape or (1, 1, 1))[-3:]
    if len(set(site.kernel)) > 1:
        return f"at fp16 the kernel must be square, but is {_times(site.kernel)}"
    if set(stride) not in ({1}, {2}):
        return f"at fp16 the stride must be 1×1 or 2×2, but is {_times(stride)}"
    if set(dilation) != {1}:
        return f"at fp16 the dilation must be 1×1, but is {_times(dilation)}"
    if groups != 1 and (groups != channels or site.kernel == (1, 1)):
        return (
            "at fp16 a grouped convolution must be depthwise with a kernel over 1×1, "
            f"but has {groups} groups for {channels} channels and a {_times(site.kernel)} kernel"
        )
    if min(image) == 1 and max(image) > FP16_MAX_ROWS:
        return f"at fp16 a one-line output must be at most {FP16_MAX_ROWS} long, but is {_times(tuple(image))}"
    return None


def have_affine_norm_at_fp16(site: Site, target: Target) -> str | None:
    """Requires a batch norm at fp16 to have a weight.

    The quantizer folds any batch norm, but the edge pass folds only such a one.
    """
    if target.precision == "fp16" and "weight" in site.consumer.args:
        return "at fp16 the batch norm must be affine, but has no weight"
    return None


def _sizes(node: Node, name: str) -> tuple[int, ...]:
    value = node.args.get(name)
    return tuple(size for size in value if isinstance(size, int)) if isinstance(value, list) else (1,)


def _size(node: Node | None) -> int:
    return prod(node.shape or ()) if node else 1


def _times(sizes: tuple[int, ...]) -> str:
    return "×".join(map(str, sizes))
