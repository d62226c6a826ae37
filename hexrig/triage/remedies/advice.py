"""Turns the results of a triage's runs into remedies, puts them in the order of their cost, and words the outcome."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hexrig.findings import Mask
from hexrig.inputs.recipe_options import as_typed
from hexrig.recipe import FLOAT, Recipe
from hexrig.remedy import Remedy
from hexrig.result import Result
from hexrig.study import Ranking
from hexrig.triage.wording import described
from hexrig.values.counts import counted
from hexrig.values.sdks import version_order

MAX_NAMED = 3
HALF_BITS = 16
# An op in float often runs on the CPU, in float32.
FLOAT_BITS = 32
BY_CHANNEL = {
    "per_channel_conv": "convolutions",
    "per_channel_linear": "linear layers",
    "per_channel_embedding": "embeddings",
}


def remedy_of(failed: Result, result: Result) -> Remedy:
    """Describes a run of the failing cell with another recipe or SDK."""
    recipe, accuracy, delegation = _recipe_of(result), result.accuracy, result.delegation
    changes = [*_changes(_recipe_of(failed), recipe), *([f"SDK {result.sdk}"] if result.sdk != failed.sdk else [])]
    options = (word for option in as_typed(recipe) for word in ("--option", option))
    return Remedy(
        is_proven=result.verdict.is_good,
        summary="; ".join(changes),
        recipe=recipe,
        sdk=result.sdk,
        arguments=("--sdk", result.sdk, "--precision", recipe.precision, *options),
        result=result.id,
        verdict=result.verdict,
        outcome=result.summary,
        executor=result.executor,
        sqnr_db=accuracy.sqnr_db if accuracy else None,
        sqnr_float_db=accuracy.sqnr_float_db if accuracy else None,
        figures=accuracy.figures if accuracy else {},
        bits=result.bits,
        program_bytes=result.program_bytes,
        partitions=delegation.partitions if delegation else None,
        cpu_ops=delegation.cpu_ops if delegation else (),
    )


def cost(remedy: Remedy) -> tuple[float, int, int, tuple[int, ...]]:
    """Gives a key that sorts by the mean width of activations and weights, then by CPU ops, options and SDK."""
    kinds = [counts for counts in (remedy.bits.activations, remedy.bits.weights) if counts] if remedy.bits else []
    means = [
        sum((int(width) if width.isdecimal() else FLOAT_BITS) * count for width, count in counts.items())
        / (sum(counts.values()) or 1)
        for counts in kinds
    ]
    bits = sum(means) / len(means) if means else HALF_BITS
    return round(bits, 2), len(remedy.cpu_ops), len(remedy.arguments), version_order(remedy.sdk)


def swamping(ranking: Ranking | None, goal_db: float) -> tuple[Mask, ...]:
    """Picks the masks that alone keep the quantized graph from the goal, the costliest first."""
    masks = ranking.masks if ranking else ()
    return tuple(sorted((mask for mask in masks if mask.sqnr_db < goal_db), key=lambda mask: mask.sqnr_db))


def mask_sentence(mask: Mask) -> str:
    """Says that a mask is a cause, and what to change in the model."""
    return (
        f"A cause is in the model: {described(mask)} puts in a huge constant, which swamps the range of the values that"
        f" it joins. Quantizing only those leaves the output {mask.sqnr_db:.1f} dB from float. Use a constant that is"
        " only a little beyond those values."
    )


def outcome_sentence(runs: Sequence[Remedy], was_cut_short: bool) -> str | None:
    """Says that nothing helps, with the run that came nearest, or that a search with remedies did not end."""
    if any(run.is_proven for run in runs):
        return "The search was cut short, so there may be a cheaper remedy." if was_cut_short else None
    if unanswered := [str(run.result) for run in runs if not run.verdict.is_conclusive]:
        return f"No remedy was proven, and not every run gave an answer: see result {', '.join(unanswered)}."
    if not runs:
        return "The triage ended before a recipe had run." if was_cut_short else "No recipe is known that could help."
    opening = "Nothing had helped when the triage ended" if was_cut_short else "Nothing that was tried helps"
    sentence = f"{opening}: {counted(len(runs), 'other recipe')} ran, and none passes."
    if measured := [run for run in runs if run.sqnr_float_db is not None and run.partitions]:
        best = max(measured, key=lambda run: run.sqnr_float_db or 0)
        sentence += f" The nearest to float is result {best.result} ({best.summary}), at {best.sqnr_float_db:.1f} dB."
    return sentence


def _recipe_of(result: Result) -> Recipe:
    return Recipe.model_validate({"precision": result.precision} | result.options)


def _changes(old: Recipe, new: Recipe) -> Iterator[str]:
    if new.precision != old.precision:
        yield f"the precision {new.precision}"
    if new.precision != "fp16":
        if new.observer != old.observer:
            yield f"the observer {new.observer}"
        if layers := [words for name, words in BY_CHANNEL.items() if getattr(new, name) and not getattr(old, name)]:
            yield f"weights by channel in {' and '.join(layers)}"
    selectors = defaultdict(list)
    for selector, _, precision in (r.partition(":") for r in new.module_precisions if r not in old.module_precisions):
        selectors[precision].append(selector)
    for precision, named in selectors.items():
        yield f"{_few(named)} {'in' if precision == FLOAT else 'at'} {precision}"
    if on_cpu := [op for op in new.cpu_ops if op not in old.cpu_ops]:
        yield f"{_few(on_cpu)} on the CPU"


def _few(names: list[str]) -> str:
    rest = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")
