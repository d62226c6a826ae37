"""Decides which recipes a triage runs next, from the results of those that it has run.

A *base* is a recipe that is good enough in PyTorch. Each base is run, and then patched for as long as its results point
to a way on. The dearest base goes first, so that a short budget ends with a remedy, and the cheapest beside it.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pydantic import ValidationError

from hexrig.case import Expectation
from hexrig.findings import Location
from hexrig.judging.accuracy import Thresholds
from hexrig.judging.accuracy.own_metrics import meets_limits
from hexrig.judging.wrong_numbers import NOISE_DB
from hexrig.recipe import ACTIVATION_BITS, Recipe
from hexrig.result import Judgement, Verdict
from hexrig.study import Ranking, Rung
from hexrig.triage.remedies import patches
from hexrig.triage.remedies.patches import Patch

MAX_TRIALS = 12
MAX_AT_ONCE = 2
# A cosine of 0.995. The default limit against float, 10 dB, only shows that a model is not broken.
MIN_GOAL_DB = 20.0
GOAL_MARGIN_DB = 3.0
# A quantized graph that is this near float has nothing to gain from more bits.
AMPLE_DB = 35.0
MAX_ALLOWANCES = 2

Runs = Mapping[str, Judgement | None]
"""The result of each recipe that was submitted, by its key. It is None while the cell runs."""


def goal_db(limits: Thresholds) -> float:
    """Gives the SQNR against float that a ranking aims for."""
    return max(MIN_GOAL_DB, limits.min_sqnr_float_db + GOAL_MARGIN_DB)


def needs_ranking(failed: Judgement) -> bool:
    """Tells whether quantizing in another way could mend a failure."""
    accuracy = failed.accuracy
    if failed.verdict is not Verdict.MISMATCH or not accuracy or accuracy.quantizer_sqnr_db is None:
        return False
    return accuracy.quantizer_sqnr_db < AMPLE_DB or not {"metric", "sqnr_float"}.isdisjoint(failed.failed_checks)


@dataclass(frozen=True)
class _Progress:
    """How far one base has come. With no recipe to run, and none running, it has ended."""

    to_run: Recipe | None = None
    is_running: bool = False
    is_proven: bool = False
    patch: Patch | None = None
    """The patch of a broken node with which its numbers were right, or nearly so."""


@dataclass(frozen=True)
class Plan:
    """A failing cell, with what its study has found."""

    recipe: Recipe
    failed: Judgement
    expect: Expectation
    location: Location | None
    ranking: Ranking | None

    @cached_property
    def bases(self) -> list[Recipe]:
        """Lists the bases, the cheapest first. fp16 is the last resort of a quantized cell."""
        if self.hopeless:
            return []
        accuracy, found = self.failed.accuracy, []
        quantized = {name: each.quantized for name, each in accuracy.metrics.items()} if accuracy else {}
        own_db = accuracy.quantizer_sqnr_db if accuracy else None
        if own_db is None or self._is_enough(self.recipe, Rung(changes={}, sqnr_db=own_db, metrics=quantized)):
            found.append(self.recipe)
        for rung in self.ranking.rungs if self.ranking else ():
            with suppress(ValidationError):
                if self._is_enough(recipe := self.recipe.changed(**rung.changes), rung):
                    found.append(recipe)
        if self.failed.verdict is not Verdict.FALLBACK or not found:
            is_unranked = needs_ranking(self.failed) and not (self.ranking and self.ranking.rungs)
            if is_unranked and ACTIVATION_BITS[self.recipe.precision] == 8:
                found.append(self.recipe.changed(precision="16a8w"))
            found.append(self.recipe.changed(precision="fp16"))
        return list({recipe.key: recipe for recipe in found}.values())

    @property
    def hopeless(self) -> str | None:
        """Says why no recipe can help, where that is known without a run."""
        accuracy = self.failed.accuracy
        for name, metric in accuracy.metrics.items() if accuracy else ():
            limits = self.expect.metrics.get(name)
            if limits and not meets_limits(metric.float, metric.float, limits, self.recipe.precision):
                return f"No recipe can help: the float module itself misses the limit on {name}."
        if self.failed.verdict is Verdict.UNFUSED or self.failed.failed_checks == ("graph",):
            return "No recipe was tried: what fails is the form of the graph, and not its numbers."
        return None

    def _is_enough(self, recipe: Recipe, rung: Rung) -> bool:
        metrics = self.failed.accuracy.metrics if self.failed.accuracy else {}
        has_limits = [name for name in self.expect.metrics if name in metrics and rung.metrics.get(name) is not None]
        if not all(
            meets_limits(rung.metrics[name], metrics[name].float, self.expect.metrics[name], recipe.precision)
            for name in has_limits
        ):
            return False
        return bool(has_limits) or rung.sqnr_db >= Thresholds.of(recipe.precision, self.expect).min_sqnr_float_db

    def next_recipes(self, runs: Runs) -> list[Recipe]:
        """Gives the recipes to submit now. With none, and none running, the search has ended."""
        progress = self._progress(runs)
        room = min(MAX_AT_ONCE - sum(each.is_running for each in progress), MAX_TRIALS - len(runs))
        cheapest_proven = next((at for at, each in enumerate(progress) if each.is_proven), None)
        places = list(range(len(progress) if cheapest_proven is None else cheapest_proven))
        open_ones = [at for at in places if progress[at].to_run or progress[at].is_running]
        if cheapest_proven is None and len(open_ones) > 1:
            open_ones = self._for_a_first_remedy(open_ones, progress, runs)
        wanted = (progress[at].to_run for at in open_ones[:MAX_AT_ONCE])
        return list({recipe.key: recipe for recipe in wanted if recipe}.values())[: max(room, 0)]

    def _for_a_first_remedy(self, open_ones: list[int], progress: list[_Progress], runs: Runs) -> list[int]:
        """Puts the dearest quantized base first. The last resort joins it once a run has had wrong numbers."""
        if self.bases[open_ones[-1]].precision != "fp16":
            return [open_ones[-1], *open_ones[:-1]]
        *cheaper, dearest, last_resort = open_ones
        top = self.bases[last_resort - 1]
        has_failed = dearest != last_resort - 1 or any(_is_wrong(runs.get(each.key)) for each in self._starts(top))
        if has_failed:
            return [dearest, last_resort]
        return [dearest, *cheaper] if cheaper else [dearest]

    def _progress(self, runs: Runs) -> list[_Progress]:
        """Follows each base. One that has yet to start begins with the patch that worked for another."""
        runs = {self.recipe.key: self.failed, **runs}
        firsts = [self._follow(base, runs, None) for base in self.bases]
        known = next((each.patch for each in firsts if each.patch), None)
        return [self._follow(base, runs, known) for base in self.bases] if known else firsts

    @cached_property
    def _fixes(self) -> list[Patch]:
        return patches.for_breakage(self.failed, self.location)

    def _fixes_for(self, base: Recipe) -> list[Patch]:
        if base.precision != "fp16":
            return self._fixes or [Patch()]
        # A fault of a quantized op is most often gone without quantizing.
        return [*([Patch()] if base.key != self.recipe.key or not self._fixes else []), *self._fixes]

    def _start(self, base: Recipe, fix: Patch) -> Recipe | None:
        # The ops that the failing cell left on the CPU will stay there.
        patched = fix.on(base)
        return patched and patches.for_refused(self.failed).on(patched)

    def _starts(self, base: Recipe) -> Iterator[Recipe]:
        return filter(None, (self._start(base, fix) for fix in self._fixes_for(base)))

    def _follow(self, base: Recipe, runs: Runs, known: Patch | None) -> _Progress:
        """Tries each patch for the broken nodes until the numbers are near, and then each for drift."""
        starts = {fix: start for fix in self._fixes_for(base) if (start := self._start(base, fix))}
        is_first = {fix: fix == known and base.precision != "fp16" for fix in starts}
        for fix in sorted(starts, key=lambda fix: (not _is_near(runs.get(starts[fix].key)), not is_first[fix])):
            if running := [each for each in starts.values() if runs.get(each.key, self.failed) is None]:
                return _Progress(is_running=bool(running))
            recipe, progress = _with_allowances(starts[fix], runs)
            if progress or not _is_near(runs[recipe.key]):
                if progress:
                    return _Progress(progress.to_run, progress.is_running, progress.is_proven, self._worked(fix, starts, runs))
                continue
            return self._against_drift(recipe, runs, fix)
        return _Progress()

    def _worked(self, fix: Patch, starts: dict[Patch, Recipe], runs: Runs) -> Patch | None:
        return fix if fix in self._fixes and _is_near(runs.get(starts[fix].key)) else None

    def _against_drift(self, recipe: Recipe, runs: Runs, fix: Patch) -> _Progress:
        judgement, worked = runs[recipe.key], fix if fix in self._fixes else None
        assert judgement
        for patch in patches.for_drift(self.location) if _is_drift(judgement) else ():
            patched = patch.on(recipe)
            if patched and patched != recipe and (progress := _with_allowances(patched, runs)[1]):
                return _Progress(progress.to_run, progress.is_running, progress.is_proven, worked)
        return _Progress(patch=worked)


def _with_allowances(recipe: Recipe, runs: Runs) -> tuple[Recipe, _Progress | None]:
    """Follows a recipe while its only fault is ops on the CPU, which it then allows. No progress means a failure.

    It gives the last recipe that ran, with the ops that this left on the CPU allowed.
    """
    for _ in range(MAX_ALLOWANCES + 1):
        if recipe.key not in runs:
            return recipe, _Progress(to_run=recipe)
        if (judgement := runs[recipe.key]) is None:
            return recipe, _Progress(is_running=True)
        if judgement.verdict.is_good:
            return recipe, _Progress(is_proven=True)
        last, allowing = recipe, patches.for_refused(judgement).on(recipe)
        has_htp = judgement.delegation and judgement.delegation.partitions
        if judgement.verdict is not Verdict.FALLBACK or not has_htp or allowing in (None, recipe):
            break
        assert allowing
        recipe = allowing
    return last, None


def _is_wrong(judgement: Judgement | None) -> bool:
    return judgement is not None and judgement.verdict not in (Verdict.PASS, Verdict.COMPILED, Verdict.FALLBACK)


def _is_near(judgement: Judgement | None) -> bool:
    """Tells whether a run had no broken op: its numbers are right, or at least more than noise."""
    accuracy = judgement.accuracy if judgement else None
    return accuracy is not None and (not _is_wrong(judgement) or (accuracy.sqnr_db or 0) >= NOISE_DB)


def _is_drift(judgement: Judgement) -> bool:
    """Tells whether the HTP is further from the quantized graph than rounding in other places would make it."""
    accuracy = judgement.accuracy
    if not accuracy or accuracy.sqnr_db is None or {"sqnr", "elements"}.isdisjoint(judgement.failed_checks):
        return False
    has_few_bits = judgement.bits is not None and next(iter(judgement.bits.activations), None) == "8"
    return not has_few_bits or accuracy.sqnr_db < (accuracy.quantizer_sqnr_db or 0) - 2 * GOAL_MARGIN_DB
