"""Pairs each cell of a comparison's candidate with its cell in the base."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Protocol

from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.errors import InputError

# The fields of a result that each kind of selector term stands for.
DIMENSIONS = {"soc": ("soc",), "build": ("build",), "sdk": ("sdk", "runtime_sdk"), "executor": ("run_on",)}


class Tooled(Protocol):
    """Anything that names a toolchain."""

    @property
    def sdk(self) -> str:
        """The QNN SDK's version."""

    @property
    def build(self) -> str:
        """The ExecuTorch build's name."""


def key_fields(base: Selector, bases: Sequence[Tooled], candidate: Selector, candidates: Sequence[Tooled]) -> list[str]:
    """Lists the fields in which a pair's cells must agree: all but those that the selectors vary."""
    varied = {kind for kind in DIMENSIONS if base.terms.get(kind) != candidate.terms.get(kind)}
    # Two jobs or labels vary the toolchain without naming it, when they have none in common.
    if (base.terms.get("job"), base.labels) != (candidate.terms.get("job"), candidate.labels):
        for kind in ("sdk", "build"):
            if set(map(attrgetter(kind), bases)).isdisjoint(map(attrgetter(kind), candidates)):
                varied.add(kind)
    return ["case", "recipe", *(name for kind in DIMENSIONS if kind not in varied for name in DIMENSIONS[kind])]


def pair_up(
    base: Selector,
    bases: Sequence[Standing],
    candidate: Selector,
    candidates: Sequence[Standing],
    for_gate: bool,
    fields: Sequence[str] = (),
) -> list[tuple[Standing | None, Standing | None]]:
    """Pairs the cells of two selectors, and refuses a selector that picks a cell twice.

    For a gate, each candidate is set against its one base, and a base that the job did not run is left out. Where these
    are only some of the selectors' cells, `fields` are the key fields of all.
    """
    key_of = attrgetter(*fields or key_fields(base, bases, candidate, candidates))
    base_keys, candidate_keys = list(map(key_of, bases)), list(map(key_of, candidates))
    before = dict(zip(base_keys, bases, strict=True))
    after = dict(zip(candidate_keys, candidates, strict=True))
    if len(before) < len(bases):
        for key, cell in zip(base_keys, bases, strict=True):
            if before[key] is not cell and (key in after or not for_gate):
                _refuse_ambiguity("base", base, [each for each in bases if key_of(each) == key])
    if for_gate:
        return [(before.get(key_of(cell)), cell) for cell in sorted(candidates, key=lambda c: (key_of(c), c.id))]
    if len(after) < len(candidates):
        key = next(key for key, cell in zip(candidate_keys, candidates, strict=True) if after[key] is not cell)
        _refuse_ambiguity("candidate", candidate, [each for each in candidates if key_of(each) == key])
    return [(before.get(key), after.get(key)) for key in sorted(before | after)]


def _refuse_ambiguity(side: str, selector: Selector, cells: list[Standing]) -> None:
    for kind, (name, *_) in DIMENSIONS.items():
        if len(values := sorted({getattr(cell, name) for cell in cells})) > 1:
            choices = " or ".join(f"{kind}:{value}" for value in values)
            raise InputError(f"{selector} has {cells[0].case} more than once; add {choices} to it", side)
