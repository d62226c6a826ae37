"""Decides which recipe a triage runs next, from the results of those that it has run.

A *base* is a recipe that is good enough in PyTorch. Each base is run, and then patched for as long as its results point
to a way on. The dearest goes first, since it is the likeliest to pass: a short budget then ends with a remedy, and a
longer one with cheaper ones too.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pydantic import ValidationError

from hexrig.case import Expectation
from hexrig.judging.accuracy import Thresholds
from hexrig.judging.accuracy.own_metrics import meets_limits
from hexrig.judging.wrong_numbers import NOISE_DB
from hexrig.observation import Stage
from hexrig.recipe import ACTIVATION_BITS, Recipe
from hexrig.result import Judgement, Verdict
from hexrig.study import Rung, Study
from hexrig.triage.likeness import metrics_lost_by
from hexrig.triage.remedies import patches
from hexrig.triage.remedies.patches import Patch

MAX_RUNS = 12
# A cosine of 0.995. The default limit against float, 10 dB, only shows that a model is not broken.
MIN_GOAL_DB = 20.0
GOAL_MARGIN_DB = 3.0
# A quantized graph that is this near float has nothing to gain from more bits.
AMPLE_DB = 35.0
# Rounding in other places leaves the HTP about as far from the quantized graph as that is from float.
BEYOND_ROUNDING_DB = 6.0
MAX_ALLOWANCES = 2

Runs = Mapping[str, Judgement]
"""The result of each recipe that has run, by its key."""


def goal_db(limits: Thresholds) -> float:
    """Gives the SQNR against float that a ranking aims for."""
    return max(MIN_GOAL_DB, limits.min_sqnr_float_db + GOAL_MARGIN_DB)


def needs_ranking(failed: Judgement) -> bool:
    """Tells whether quantizing in another way could mend a failure."""
    accuracy = failed.accuracy
    if failed.verdict is not Verdict.MISMATCH or not accuracy or accuracy.quantizer_sqnr_db is None:
        return False
    return accuracy.quantizer_sqnr_db < AMPLE_DB or not {"metric", "sqnr_float"}.isdisjoint(failed.failed_checks)


def why_hopeless(failed: Judgement, is_ready_program: bool) -> str | None:
    """Says why no recipe can help, where that is known without a run."""
    if missed := metrics_lost_by(failed, "float"):
        return f"No recipe can help: the float module itself misses the limit on {missed[0]}."
    if is_ready_program:
        return "No recipe can help: a ready .pte can't be compiled again."
    if failed.stage is Stage.EXPORT:
        return "No recipe can help: torch.export fails before one applies."
    if failed.verdict is Verdict.UNFUSED or failed.failed_checks == ("graph",):
        return "No recipe was tried: what fails is the form of the graph, and not its numbers."
    return None


@dataclass(frozen=True)
class Plan:
    """A failing cell, with what its study has found."""

    recipe: Recipe
    failed: Judgement
    expect: Expectation
    study: Study

    @cached_property
    def bases(self) -> list[Recipe]:
        """Lists the bases, the cheapest first. fp16 is the last resort of a quantized cell, and needs no ranking."""
        # A model that came quantized has its own widths, whatever the precision.
        can_change = "quantization" not in (self.failed.kept or ())
        last_resort = [self.recipe.changed(precision="fp16")] if can_change else []
        if self.study.awaits_ranking:
            return last_resort
        accuracy, found = self.failed.accuracy, []
        quantized = {name: each.quantized for name, each in accuracy.metrics.items()} if accuracy else {}
        own_db = accuracy.quantizer_sqnr_db if accuracy else None
        if own_db is None or self._is_enough(self.recipe, Rung(changes={}, sqnr_db=own_db, metrics=quantized)):
            found.append(self.recipe)
        rungs = self.study.ranking.rungs if self.study.ranking else ()
        for rung in rungs:
            with suppress(ValidationError):
                if self._is_enough(recipe := self.recipe.changed(**rung.changes), rung):
                    found.append(recipe)
        if can_change and not rungs and needs_ranking(self.failed) and ACTIVATION_BITS[self.recipe.precision] == 8:
            found.append(self.recipe.changed(precision="16a8w"))
        return list({recipe.key: recipe for recipe in (*found, *last_resort)}.values())

    def _is_enough(self, recipe: Recipe, rung: Rung) -> bool:
        metrics = self.failed.accuracy.metrics if self.failed.accuracy else {}
        limited = [name for name in self.expect.metrics if name in metrics and rung.metrics.get(name) is not None]
        if not all(
            meets_limits(rung.metrics[name], metrics[name].float, self.expect.metrics[name], recipe.precision)
            for name in limited
        ):
            return False
        limits = Thresholds.of(recipe.precision, self.expect)
        return (bool(limited) and limits.metrics_judge_quantizer) or rung.sqnr_db >= limits.min_sqnr_float_db

    def next_recipe(self, runs: Runs) -> Recipe | None:
        """Gives the recipe to run now, or None if there is nothing more to try."""
        search = _Search(self, runs)
        try:
            for base in reversed(self.bases) if len(runs) < MAX_RUNS else ():
                search.mend(base)
        except _NotRunError as wanted:
            return wanted.recipe
        return None


class _NotRunError(Exception):
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe


class _Search:
    """Goes through the search from its start, as far as the runs so far take it. What mends one base is tried first."""

    def __init__(self, plan: Plan, runs: Runs) -> None:
        self._plan = plan
        self._runs = {plan.recipe.key: plan.failed, **runs}
        self._fixes = patches.for_breakage(plan.failed, plan.study)
        self._against_drift = patches.for_drift(plan.study.location)

    def mend(self, base: Recipe) -> None:
        """Tries each patch for the broken nodes until the numbers are near, and then each for drift."""
        # A fault of a quantized op is most often gone without quantizing.
        unpatched = [Patch()] if base.precision == "fp16" or not self._fixes else []
        for fix in [*unpatched, *self._fixes]:
            if (start := self._start(base, fix)) is None:
                continue
            recipe, judgement = self._run(start)
            is_mended = judgement.verdict.is_good
            if fix in self._fixes and (is_mended or _is_near(judgement)):
                self._fixes = list(dict.fromkeys([fix, *self._fixes]))
            elif not is_mended and self._fixes:
                continue
            if not is_mended and _is_near(judgement) and _is_drift(judgement):
                self._mend_drift(recipe)
            return

    def _start(self, base: Recipe, fix: Patch) -> Recipe | None:
        patched = fix.on(base)
        if patched is None or self._is_against_fallback(base):
            return patched
        # The ops that the failing cell left on the CPU will most likely stay there.
        return patches.for_refused(self._plan.failed).on(patched)

    def _is_against_fallback(self, recipe: Recipe) -> bool:
        """Tells whether a recipe has another precision only to bring an op onto the HTP."""
        return self._plan.failed.verdict is Verdict.FALLBACK and recipe.precision != self._plan.recipe.precision

    def _mend_drift(self, recipe: Recipe) -> None:
        for patch in self._against_drift:
            if (patched := patch.on(recipe)) and self._run(patched)[1].verdict.is_good:
                self._against_drift = [patch]
                return

    def _run(self, recipe: Recipe) -> tuple[Recipe, Judgement]:
        """Gives a recipe's result. While its only fault is ops on the CPU, it goes on to the recipe that names them."""
        for _ in range(0 if self._is_against_fallback(recipe) else MAX_ALLOWANCES):
            judgement = self._result(recipe)
            if judgement.verdict is not Verdict.FALLBACK or not _uses_htp(judgement):
                break
            recipe = patches.for_refused(judgement).on(recipe) or recipe
        return recipe, self._result(recipe)

    def _result(self, recipe: Recipe) -> Judgement:
        if recipe.key not in self._runs:
            raise _NotRunError(recipe)
        return self._runs[recipe.key]


def _uses_htp(judgement: Judgement) -> bool:
    return bool(judgement.delegation and judgement.delegation.partitions)


def _is_near(judgement: Judgement) -> bool:
    """Tells whether a run on the HTP had no broken op: it is more than noise, or as near as rounding allows."""
    accuracy = judgement.accuracy
    if accuracy is None or accuracy.sqnr_db is None or not _uses_htp(judgement):
        return False
    return accuracy.sqnr_db >= NOISE_DB or _is_rounding(judgement)


def _is_rounding(judgement: Judgement) -> bool:
    accuracy = judgement.accuracy
    if accuracy is None or accuracy.sqnr_db is None or accuracy.quantizer_sqnr_db is None:
        return False
    return accuracy.sqnr_db >= max(accuracy.quantizer_sqnr_db - BEYOND_ROUNDING_DB, BEYOND_ROUNDING_DB)


def _is_drift(judgement: Judgement) -> bool:
    """Tells whether the HTP fails a check by more than rounding to 8 bits in other places explains."""
    if {"sqnr", "elements"}.isdisjoint(judgement.failed_checks):
        return False
    has_few_bits = judgement.bits is not None and "8" in judgement.bits.activations
    return not (has_few_bits and _is_rounding(judgement))
