"""Searches for changes to a recipe that bring its quantized graph nearer to float. It runs no model itself.

It goes in three steps, each of which leaves rungs of a ladder:

1. The options that cost no bits: observers, and scales by channel.
2. A higher precision throughout. A part that still loses much there is mended by a rule of its own.
3. The recipe's own precision, with the higher one only for the modules that lose most.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Protocol

from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.messages.rankings import Ranking, Rung
from hexrig_pipeline.ranking.losses import Loss, as_db, joined, noisiest

Changes = dict[str, Any]

FREE_OPTIONS: tuple[tuple[str, object], ...] = (
    ("observer", "minmax"),
    ("per_channel_conv", True),
    ("per_channel_linear", True),
    ("per_channel_embedding", True),
)
# Less than this is chance, since any change moves every rounding after it.
MIN_GAIN_DB = 1.0
# A dearer rule must beat a cheaper one by this much.
WORTH_MORE_DB = 3.0
# The HTP rounds in other places than PyTorch, and so ends about as far from the quantized graph as that graph's
# activations are from float. A pass needs 30 dB of that.
HTP_GOAL_DB = 36.0
MARGIN_DB = 3.0
MAX_MENDS = 3
# With more of its ops raised than this, a recipe is the higher precision in all but name, and must meet its limits.
MAX_RAISED_SHARE = 0.9
MAX_SENSITIVITIES = 10
NARROWEST = "8a8w"
FLOAT = "float"


class OutOfTimeError(Exception):
    """The search has used up its time. What it has found is kept."""


class Model(Protocol):
    """The failing case, which can be quantized with changes to its recipe. Each call may raise OutOfTimeError."""

    def rung(self, changes: Changes) -> Rung | None:
        """Measures the quantized graph, or gives None if quantizing fails."""

    def losses(self, changes: Changes, within: str | None = None) -> list[Loss]:
        """Measures each unit's loss, or those of each op within one unit."""

    def mask_ops(self) -> list[str]:
        """Gives a selector for each op that puts in a huge constant."""

    def can_use(self, option: str, value: object) -> bool:
        """Tells whether an option can matter to this model, and can be tried in the time there is."""


class Search:
    """One search. It hands its ranking to `keep` after each step, so that a later crash loses nothing."""

    def __init__(self, model: Model, recipe: Recipe, goal_db: float, keep: Callable[[Ranking], None]) -> None:
        self._model = model
        self._recipe = recipe
        self._goal_db = goal_db
        self._keep = keep
        self._tried: dict[str, Rung | None] = {}
        self._free: list[Rung] = []
        self._mixed: list[Rung] = []
        self._whole: list[Rung] = []
        self._losses: list[Loss] = []

    def run(self) -> None:
        """Searches until there is nothing more to try, or no more time."""
        with suppress(OutOfTimeError):
            self._climb()
            self._note(is_complete=True)
            return
        self._note()

    def _climb(self) -> None:
        if (start := self._rung({})) is None:
            return
        best = start
        for best in self._with_free_options(start, (*FREE_OPTIONS, ("observer", "histogram"))):
            self._free.append(best)
        self._losses = self._model.losses(best["changes"])
        self._note()
        higher = _higher(self._recipe["precision"])
        if higher is None or (whole := self._rung(best["changes"] | {"precision": higher})) is None:
            return
        self._whole = [whole]
        for whole in self._mended(whole):  # noqa: B020 - each step starts from the last
            self._whole = [whole]
            self._note()
        self._mix(best, whole, higher)

    def _rung(self, changes: Changes) -> Rung | None:
        if (key := repr(sorted(changes.items()))) not in self._tried:
            self._tried[key] = self._model.rung(changes)
        return self._tried[key]

    def _with_free_options(self, best: Rung, options: tuple[tuple[str, object], ...]) -> Iterator[Rung]:
        """Yields the recipe after each option that helps it."""
        for name, value in options:
            if (dict(self._recipe) | best["changes"])[name] != value and self._model.can_use(name, value):
                other = self._rung(best["changes"] | {name: value})
                if other and other["sqnr_db"] >= best["sqnr_db"] + MIN_GAIN_DB:
                    yield (best := other)

    def _mended(self, best: Rung) -> Iterator[Rung]:
        """Yields a recipe of a higher precision after each change that helps it.

        An option that was lost in the noise of few bits may help now, or once a rule has removed a larger loss.
        """
        for _ in range(MAX_MENDS):
            for best in self._with_free_options(best, FREE_OPTIONS):  # noqa: B020
                yield best
            if best["sqnr_db"] >= self._goal_db + MARGIN_DB or (better := self._with_a_rule(best)) is None:
                return
            yield (best := better)

    def _with_a_rule(self, best: Rung) -> Rung | None:
        chosen = None
        for rules in self._rules_for(best):
            other = self._rung(self._with_rules(best["changes"], rules))
            if other and other["sqnr_db"] >= (chosen or best)["sqnr_db"] + WORTH_MORE_DB:
                chosen = other
                if chosen["sqnr_db"] >= self._goal_db + MARGIN_DB:
                    break
        return chosen

    def _rules_for(self, best: Rung) -> Iterator[dict[str, str]]:
        """Yields rules that may remove the largest loss, the cheapest first."""
        # ExecuTorch puts minus the count of steps in a mask's place, so its step is 1 however many bits it has. With
        # 8 bits the mask is -255, and the wider tensors that it is added to get fine steps.
        if masks := self._model.mask_ops():
            yield dict.fromkeys(masks, NARROWEST)
        if not (losses := self._model.losses(best["changes"])):
            return
        worst = max(losses, key=lambda loss: loss["noise"])
        within = [each for each in self._model.losses(best["changes"], worst["unit"]) if _same(each, worst)]
        few = noisiest(within, as_db(worst["noise"]) + 20)
        units = [each["unit"] for each in few] if 0 < len(few) <= len(within) / 2 else [worst["unit"]]
        # Fewer bits can help too: with 16, the int32 of a layer norm's bias can overflow.
        for precision in {"weights": ["16a16w"], "constants": [NARROWEST]}.get(worst["tensors"], []):
            yield dict.fromkeys(units, precision)
        yield dict.fromkeys(units, FLOAT)

    def _with_rules(self, changes: Changes, rules: dict[str, str]) -> Changes:
        before = _rules_of(changes.get("module_precisions", self._recipe["module_precisions"]))
        return changes | {"module_precisions": sorted(f"{key}:{value}" for key, value in (before | rules).items())}

    def _mix(self, best: Rung, whole: Rung, higher: str) -> None:
        """Raises only the units that lose most, once for the goal and once for the limit that the HTP is held to."""
        own = self._recipe["precision"]
        changes = {name: value for name, value in whole["changes"].items() if name != "precision"}
        options = {name: value for name, value in changes.items() if name != "module_precisions"}
        losses = self._losses if options == best["changes"] else self._model.losses(options)
        mends = _rules_of(changes.get("module_precisions", ()))
        ops = {loss["unit"]: loss["ops"] for loss in sorted(losses, key=lambda loss: loss["ops"])}
        first_db = max(self._goal_db + MARGIN_DB, best["sqnr_db"] + 2 * MARGIN_DB)
        for goal_db in (first_db, max(first_db + 10, HTP_GOAL_DB)):
            raised = _raised(losses, goal_db, own, higher)
            if not raised or sum(ops.get(unit, 0) for unit in raised) > MAX_RAISED_SHARE * sum(ops.values()):
                continue
            rung = self._rung(self._with_rules(changes, joined(raised, ops) | mends))
            if rung and rung not in self._mixed and rung["sqnr_db"] >= best["sqnr_db"] + MIN_GAIN_DB:
                self._mixed.append(rung)
                self._note()

    def _note(self, is_complete: bool = False) -> None:
        ranked = sorted(self._losses, key=lambda loss: -loss["noise"])[:MAX_SENSITIVITIES]
        self._keep(
            {
                "rungs": [*self._free, *self._mixed, *self._whole],
                "sensitivities": [
                    {"modules": each["unit"], "tensors": each["tensors"], "sqnr_db": as_db(each["noise"])}
                    for each in ranked
                ],
                "masks": [],
                "is_complete": is_complete,
            }
        )


def _same(one: Loss, other: Loss) -> bool:
    return one["tensors"] == other["tensors"]


def _rules_of(rules: Any) -> dict[str, str]:
    return dict(rule.split(":") for rule in rules)


def _bits(precision: str) -> tuple[int, int]:
    activations, weights = re.findall(r"\d+", precision)
    return int(activations), int(weights)


def _higher(precision: str) -> str | None:
    """Gives the next precision with integer activations, if there is one."""
    return {"16a8w": "16a16w", "16a16w": None, "fp16a8w": None}.get(precision, "16a8w")


def _raised(losses: list[Loss], goal_db: float, own: str, higher: str) -> dict[str, str]:
    """Gives each unit that needs them the higher precision's bits, for its activations, its weights or both."""
    low, high = _bits(own), _bits(higher)
    can_gain = {"activations": high[0] > low[0], "constants": high[0] > low[0], "weights": high[1] > low[1]}
    wide, fine = set(), set()
    for loss in noisiest((each for each in losses if can_gain[each["tensors"]]), goal_db):
        if loss["tensors"] == "weights":
            fine.add(loss["unit"])
        else:
            wide.update([loss["unit"], *loss["readers"]])
    return {
        unit: f"{(high if unit in wide else low)[0]}a{(high if unit in fine else low)[1]}w"
        for unit in sorted(wide | fine)
    }
