"""What quantizing one part of a model costs its outputs, and the rules of a recipe that give such parts more bits.

A *unit* is the ops that are measured together, named by a recipe's selector: `MODULE/OP`, or `MODULES/*`.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

Tensors = Literal["activations", "weights", "constants"]


class Loss(TypedDict):
    """The noise in the outputs, as a share of their power, if only one unit's tensors of one kind are quantized."""

    unit: str
    tensors: Tensors
    """`constants` are what an op holds other than the weight of a convolution, a linear layer or an embedding."""
    noise: float
    readers: list[str]
    """The units that read these tensors, and would narrow them again."""
    ops: int


def as_db(noise: float) -> float:
    """Gives the SQNR that a share of noise makes, from -200 to 200."""
    return round(-10 * math.log10(min(max(noise, 1e-20), 1e20)), 2)


def noisiest(losses: Iterable[Loss], goal_db: float) -> list[Loss]:
    """Picks the fewest losses without which the others together stay above the goal."""
    kept = sorted(losses, key=lambda loss: loss["noise"])
    picked = []
    while kept and as_db(sum(loss["noise"] for loss in kept)) < goal_db:
        picked.append(kept.pop())
    return picked


def joined(precisions: Mapping[str, str], units: Iterable[str]) -> dict[str, str]:
    """Gives the units' precisions in the fewest selectors: a module stands for its units where they all agree."""
    modules = {unit: unit.partition("/")[0] for unit in (*units, *precisions)}
    rules = {}
    for unit, precision in precisions.items():
        names = [] if modules[unit] == "." else modules[unit].split(".")
        outers = (".".join(names[:count]) for count in range(1, len(names) + 1))
        groups = {
            **{outer: [u for u, module in modules.items() if f"{module}.".startswith(f"{outer}.")] for outer in outers},
            f"{modules[unit]}/*": [u for u, module in modules.items() if module == modules[unit]],
        }
        agreeing = (name for name, within in groups.items() if all(precisions.get(u) == precision for u in within))
        rules[next(agreeing, unit)] = precision
    return rules
