"""Lists the ways to take a fault of the backend out of a recipe's path: an op on the CPU, or in float."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from hexrig.findings import Location, Place
from hexrig.recipe import FLOAT, Recipe
from hexrig.result import Judgement
from hexrig.study import Study

# What lowering makes of the ops that it renames.
LOWERED_OPS = {
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d"), "convolution"),
    **dict.fromkeys(("view", "reshape", "flatten"), "view_copy"),
    **dict.fromkeys(("permute", "transpose", "t"), "permute_copy"),
    **{name: f"{name}_copy" for name in ("slice", "select", "expand", "squeeze", "unsqueeze")},
    **{name: f"native_{name}" for name in ("layer_norm", "group_norm")},
    **{name: f"_{name}" for name in ("softmax", "log_softmax")},
    "batch_norm": "_native_batch_norm_legit_no_training",
    "max_pool2d": "max_pool2d_with_indices",
    "silu": "sigmoid",
}
CASTS = ("to", "type_as", "_to_copy")
LOWERED_CAST = "dim_order_ops._to_dim_order_copy"
# The HTP approximates these. It may fuse those of the first group into the layer before, which no dump can show.
APPROXIMATED_OPS = (
    ("gelu", "silu", "sigmoid", "tanh", "hardswish", "hardsigmoid", "elu"),
    ("softmax", "log_softmax", "layer_norm", "group_norm", "rms_norm", "exp", "rsqrt"),
)
MAX_APPROXIMATED = 3
# Beyond this many modules, a rule for the op alone is easier to read.
MAX_PLACES_OF_AN_OP = 4


@dataclass(frozen=True)
class Patch:
    """Ops to keep on the CPU, and selectors of those to leave in float."""

    cpu_ops: tuple[str, ...] = ()
    floats: tuple[str, ...] = ()

    def on(self, recipe: Recipe) -> Recipe | None:
        """Gives the recipe with this patch, or None if a recipe can't hold it, as it can't some names of modules."""
        # A rule for one op would win over that for all of its module's code.
        overruled = tuple(selector.removesuffix("*") for selector in self.floats)
        kept = [rule for rule in recipe.module_precisions if not rule.startswith(overruled)]
        rules = [*kept, *(f"{selector}:{FLOAT}" for selector in self.floats)]
        with suppress(ValidationError):
            return recipe.changed(cpu_ops=[*recipe.cpu_ops, *self.cpu_ops], module_precisions=rules)
        return None


def for_refused(judgement: Judgement) -> Patch:
    """Gives the patch that allows the ops which a result left on the CPU."""
    nodes = judgement.delegation.cpu_nodes if judgement.delegation else ()
    return Patch(_cpu_rules((node.module, node.op) for node in nodes if not node.allowed))


def for_breakage(failed: Judgement, study: Study) -> list[Patch]:
    """Lists the patches for the op that an error names, for its smallest case, or for the nodes that are broken."""
    if failed.stage:
        named = [each.op for each in failed.diagnostics if each.op and "." in each.op and each.severity == "error"]
        smallest = study.reduced.nodes if study.reduced and study.reduced.is_minimal else ()
        found = [Patch(_cpu_rules((None, op) for op in named[:1])), _on_cpu(smallest[-1:]), _on_cpu(smallest)]
    else:
        faults, nodes = (study.location.faults, study.location.nodes) if study.location else ((), ())
        names = {fault.node for fault in faults if fault.kind in ("own", "overflow")}
        suspects = {name for fault in faults if fault.is_breakage for name in fault.suspects}
        broken = [node for node in nodes if node.name in names and "." in node.op]
        floats = tuple(sorted({f"{place.module or '.'}/*" for place in broken}))
        found = [_on_cpu(broken), Patch(floats=floats), _on_cpu(node for node in nodes if node.name in suspects)]
    return [patch for patch in dict.fromkeys(found) if patch != Patch()]


def for_drift(location: Location | None) -> list[Patch]:
    """Lists the patches for errors that add up: each keeps one kind of op that the HTP approximates on the CPU."""
    return [Patch((f"aten.{op}",)) for op in dict.fromkeys(_approximated(location))][:MAX_APPROXIMATED]


def _approximated(location: Location | None) -> Iterator[str]:
    """Yields those ops by their group, and within it by the error that they add themselves."""
    noise: dict[str, float] = {}
    for node in location.nodes if location else ():
        own = 0 if node.own_sqnr_db is None else 10 ** (-node.own_sqnr_db / 10)
        noise[_short(node.op)] = noise.get(_short(node.op), 0) + own
    for group in APPROXIMATED_OPS:
        yield from (LOWERED_OPS.get(op, op) for op in sorted(noise.keys() & group, key=lambda op: (-noise[op], op)))


def _short(op: str) -> str:
    return op.partition(".")[2].partition(".")[0].removesuffix("_")


def _on_cpu(places: Iterable[Place]) -> Patch:
    return Patch(_cpu_rules((place.module or ".", _lowered(place.op)) for place in places if "." in place.op))


def _lowered(op: str) -> str:
    if _short(op) in CASTS:
        return LOWERED_CAST
    return f"{op.partition('.')[0]}.{LOWERED_OPS.get(_short(op), _short(op))}"


def _cpu_rules(places: Iterable[tuple[str | None, str]]) -> tuple[str, ...]:
    """Spells entries of `cpu_ops`. Where an op has many places, those in like modules of all layers become one."""
    by_op: dict[str, set[str | None]] = {}
    for module, op in places:
        by_op.setdefault(".".join(op.split(".")[:2]), set()).add(module)
    rules = []
    for op, modules in by_op.items():
        if len(modules) > MAX_PLACES_OF_AN_OP:
            modules = {each and ".".join("*" if n.isdigit() else n for n in each.split(".")) for each in modules}
        is_everywhere = None in modules or len(modules) > MAX_PLACES_OF_AN_OP
        rules += [op] if is_everywhere else [f"{module}/{op}" for module in modules]
    return tuple(sorted(rules))
