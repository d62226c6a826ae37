"""Finds how two results differ in metrics, fusions, delegation, diagnostics and latency; these are their traits."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Literal, NamedTuple

from hexrig.compare.latency_shifts import Timings, latency_shift
from hexrig.compare.metric_shifts import Standard, has_fallen, standards_of
from hexrig.record import Record
from hexrig.result import SCALE_MISMATCH, Judgement
from hexrig.values.figures import spell_figure

METRIC_CAUSE = "metric"


class Traits(Record):
    """What a comparison looks at in a result, beside its verdict, SQNR and size."""

    partitions: int | None = None
    cpu_ops: tuple[str, ...] = ()
    fused: tuple[tuple[str, ...], ...] = ()
    """Each is a pattern, then its nodes."""
    unfused: tuple[tuple[str, ...], ...] = ()
    scale_mismatches: tuple[str, ...] = ()
    diagnostics: tuple[str, ...] = ()
    """The others' signatures."""
    timings: Timings | None = None
    timings_by_method: dict[str, Timings] = {}
    """They take the place of `timings` for a script."""
    notices: tuple[str, ...] = ()
    metrics: dict[str, Standard] = {}


class Difference(NamedTuple):
    """One way in which two results differ. A loss fails the gate, a drift does on request, and a note never does."""

    weight: Literal["loss", "drift", "note"]
    cause: str
    """The same for one difference in any case."""
    text: str

    @property
    def is_of_metric(self) -> bool:
        """Tells whether it is about a metric, which counts also between two different models."""
        return self.cause.startswith(METRIC_CAUSE)


def traits_of(judgement: Judgement, phone_model: str | None) -> str:
    """Gives a result's traits as JSON. It has one spelling, so results that agree in this text need no closer look."""
    delegation, latency = judgement.delegation, judgement.latency
    timings, by_method = None, {}
    if latency and phone_model:
        taken = partial(Timings, phone_model=phone_model, mode=latency.performance_mode)
        by_method = dict(sorted((each.name, taken(samples_ms=each.samples_ms)) for each in latency.methods))
        timings = None if by_method else taken(samples_ms=latency.samples_ms)
    return Traits(
        partitions=delegation.partitions if delegation else None,
        cpu_ops=tuple(sorted(delegation.cpu_ops)) if delegation else (),
        fused=tuple(sorted((each.pattern, *each.nodes) for each in judgement.fusions if each.fused)),
        unfused=tuple(sorted((each.pattern, *each.nodes) for each in judgement.fusions if each.fused is False)),
        scale_mismatches=tuple(sorted(each.signature for each in judgement.diagnostics if each.kind == SCALE_MISMATCH)),
        diagnostics=tuple(sorted({each.signature for each in judgement.diagnostics if each.kind != SCALE_MISMATCH})),
        timings=timings,
        timings_by_method=by_method,
        notices=judgement.notices,
        metrics=standards_of(judgement.accuracy),
    ).model_dump_json(exclude_defaults=True)


@lru_cache(maxsize=1024)
def notices_in(traits: str) -> tuple[str, ...]:
    """Gives a result's notices from the text of its traits."""
    return Traits.model_validate_json(traits).notices


@lru_cache(maxsize=1024)
def standards_in(traits: str) -> dict[str, Standard]:
    """Gives a result's metrics from the text of its traits."""
    return Traits.model_validate_json(traits).metrics


def metrics_in(traits: str) -> dict[str, float]:
    """Gives the program's figure for each metric from the text of a result's traits."""
    return {name: each.figure for name, each in standards_in(traits).items()}


# One change in an SDK gives many cells the same pair.
@lru_cache(maxsize=1024)
def trait_differences(base: str, candidate: str) -> tuple[Difference, ...]:
    """Lists the differences between two texts from `traits_of`."""
    before, after = Traits.model_validate_json(base), Traits.model_validate_json(candidate)
    finders = (_in_metrics, _in_fusions, _in_delegation, _in_diagnostics, _in_latency)
    return tuple(dict.fromkeys(found for finder in finders for found in finder(before, after)))


def _in_metrics(before: Traits, after: Traits) -> Iterator[Difference]:
    for name, old in before.metrics.items():
        new = after.metrics.get(name)
        if new is None:
            yield Difference("note", f"{METRIC_CAUSE}_gone:{name}", f"{name} is no longer measured")
            continue
        text = f"{name} went from {spell_figure(old.figure)} to {spell_figure(new.figure)}"
        if has_fallen(old, new):
            yield Difference("loss", f"{METRIC_CAUSE}_worse:{name}", text)
        elif has_fallen(new, old):
            yield Difference("note", f"{METRIC_CAUSE}_better:{name}", text)
        elif spell_figure(old.figure) != spell_figure(new.figure):
            yield Difference("note", f"{METRIC_CAUSE}_moved:{name}", f"{text}, which is within its tolerance")


def _in_fusions(before: Traits, after: Traits) -> Iterator[Difference]:
    for pattern, *_ in sorted(set(before.fused) & set(after.unfused)):
        yield Difference("loss", f"fusion_lost:{pattern}", f"{pattern} is no longer fused")
    for pattern, *_ in sorted(set(before.unfused) & set(after.fused)):
        yield Difference("note", f"fusion_gained:{pattern}", f"{pattern} is now fused")


def _in_delegation(before: Traits, after: Traits) -> Iterator[Difference]:
    if before.partitions is None or after.partitions is None:
        return
    old, new = Counter(before.cpu_ops), Counter(after.cpu_ops)
    if new.total() > old.total():
        yield Difference(
            "loss", f"more_cpu_ops:{','.join(new - old)}", f"More ops are on the CPU: {', '.join(new - old)}"
        )
    elif new - old:
        yield Difference("note", f"other_cpu_ops:{','.join(new - old)}", f"Now on the CPU: {', '.join(new - old)}")
    elif old - new:
        yield Difference(
            "note", f"fewer_cpu_ops:{','.join(old - new)}", f"No longer on the CPU: {', '.join(old - new)}"
        )
    if after.partitions != before.partitions:
        cause = f"partitions:{'more' if after.partitions > before.partitions else 'fewer'}"
        yield Difference("note", cause, f"HTP partitions went from {before.partitions} to {after.partitions}")


def _in_diagnostics(before: Traits, after: Traits) -> Iterator[Difference]:
    for signature in Counter(after.scale_mismatches) - Counter(before.scale_mismatches):
        yield Difference("loss", signature, "A new scale mismatch")
    for signature in sorted(set(after.diagnostics) - set(before.diagnostics)):
        yield Difference("note", signature, "Another diagnostic")


def _in_latency(before: Traits, after: Traits) -> Iterator[Difference]:
    pairs = {"": (before.timings, after.timings)} | {
        f" of {name}": (before.timings_by_method.get(name), each) for name, each in after.timings_by_method.items()
    }
    for whose, (earlier, later) in pairs.items():
        if earlier and later and (shift := latency_shift(earlier, later)):
            old, new = shift
            went = f"went from {old:.3g} to {new:.3g} ms ({new / old - 1:+.0%})"
            cause = f"latency:{'slower' if new > old else 'faster'}"
            yield Difference("drift", cause, f"Median latency{whose} on {later.phone_model} {went}")
