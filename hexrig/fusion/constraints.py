"""When a fusion can be expected. A constraint returns how it is violated, or None."""

from collections.abc import Callable
from typing import NamedTuple

from hexrig.fusion.site import Site

# Qualcomm's rule for PReLU, from pytorch/executorch#19014.
PRELU_ARCH_ABOVE = 73
KERNEL_UNDER = 8


class Target(NamedTuple):
    htp_arch: int
    precision: str


Constraint = Callable[[Site, Target], str | None]


def on_one_partition(site: Site, _: Target) -> str | None:
    if site.lowered is None:
        return None
    nodes = [site.lowered.producer, *site.lowered.between, *filter(None, [site.lowered.consumer])]
    if on_cpu := [node.name for node in nodes if node.partition is None]:
        return f"the nodes must be on the HTP, but the CPU has {', '.join(on_cpu)}"
    if len(partitions := sorted({node.partition or 0 for node in nodes})) > 1:
        return f"the nodes must share a partition, but are in {' and '.join(map(str, partitions))}"
    return None


def sole_user(site: Site, _: Target) -> str | None:
    if site.other_users:
        return f"{site.consumer.name} must be its input's only user, but so is {', '.join(site.other_users)}"
    return None


def adjacent(site: Site, _: Target) -> str | None:
    if site.lowered and site.lowered.between:
        return f"the nodes must be adjacent once lowered, but {site.lowered.between[0].op} is between them"
    return None


def arch_has_prelu(_: Site, target: Target) -> str | None:
    if target.htp_arch <= PRELU_ARCH_ABOVE:
        return f"the HTP arch must be above v{PRELU_ARCH_ABOVE}, but is v{target.htp_arch}"
    return None


def small_kernel(site: Site, _: Target) -> str | None:
    kernel = site.weight.shape[2:] if site.weight and site.weight.shape else ()
    if any(size >= KERNEL_UNDER for size in kernel):
        return f"the kernel's height and width must be under {KERNEL_UNDER}, but are {_times(kernel)}"
    return None


def not_transposed(site: Site, _: Target) -> str | None:
    if "transpose" in site.producer.op or site.producer.args.get("transposed"):
        return "the convolution must not be transposed"
    return None


def native_precision(_: Site, target: Target) -> str | None:
    if target.precision == "fp16" and target.htp_arch < 69:
        return f"fp16 needs HTP v69 or later, but this is v{target.htp_arch}"
    return None


def _times(sizes: tuple[int, ...]) -> str:
    return "×".join(map(str, sizes))
