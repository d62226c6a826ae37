"""Searches for the smallest part of a graph that still fails. It is pure: the caller runs each cut."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil

from hexrig.findings import Location
from hexrig.result import Judgement, Verdict
from hexrig.triage.cut import Cut, neighbourhood
from hexrig.triage.outline import Outline
from hexrig.triage.tensor_text import MAX_LITERAL_ELEMENTS

SMALL_SIZES = (2, 8, 32)
# Beyond this, a trial's own text would be too large to be quick.
MAX_REAL_ELEMENTS = 4 * 2**20
RINGS = (1, 2, 4, 8)

Fails = Callable[[Cut], bool]


def first_guess(outline: Outline, failed: Judgement, location: Location | None) -> frozenset[str]:
    """Picks the calls to try first: the located suspects, or those of the op that the failure names."""
    if location and location.suspects:
        # An input is no call, so its readers stand for it.
        inputs = [name for name in location.suspects if outline.by_name[name].kind == "input"]
        names = [*location.suspects, *(reader.name for name in inputs for reader in outline.users[name])]
        return frozenset(outline.maker(name).name for name in names).intersection(outline.calls)
    ops = [each.op for each in failed.diagnostics[:1] if each.op]
    if failed.verdict is Verdict.FALLBACK and failed.delegation:
        ops = [node.op for node in failed.delegation.cpu_nodes if not node.allowed][:1]
    # Lowering renames ops: view is view_copy there.
    stems = {_stem(op) for op in ops}
    return frozenset(name for name in outline.calls if _stem(outline.by_name[name].op) in stems)


def _stem(op: str) -> str:
    return op.removeprefix("aten.").partition(".")[0].removesuffix("_copy").strip("_")


def ever_smaller(outline: Outline, guess: frozenset[str], may_keep_encodings: bool, fails: Fails) -> Iterator[Cut]:
    """Yields cuts that fail, each simpler than the one before.

    There are none if not even the whole graph fails as a cut.
    """
    known: dict[object, bool] = {}

    def still_fails(cut: Cut) -> bool:
        key = (cut.calls, cut.keeps_encodings, tuple(sorted(cut.sizes.items())), cut.seeded)
        if key not in known:
            known[key] = cut.is_runnable and fails(cut)
        return known[key]

    keeps = [True, False] if may_keep_encodings and any(node.encoding for node in outline.nodes) else [False]
    starts = (_affordable(Cut(outline, calls, keep)) for keep in keeps for calls in _widening(outline, guess))
    if (cut := next(filter(still_fails, starts), None)) is None:
        return
    yield cut
    for simplify in (_fewer_calls, _smaller_shapes, _seeded_values):
        for cut in simplify(cut, still_fails):  # noqa: B020
            yield cut


def _widening(outline: Outline, guess: frozenset[str]) -> Iterator[frozenset[str]]:
    if guess:
        yield guess
        yield neighbourhood(outline, guess, downstream=False)
        for ring in range(1, RINGS[-1] + 1):
            guess = neighbourhood(outline, guess, downstream=True)
            if ring in RINGS:
                yield guess
    yield frozenset(outline.calls)


def _affordable(cut: Cut) -> Cut:
    """Keeps a cut's real values, but seeds its largest tensors if there are too many."""
    seeded, total = set(), 0
    for leaf in sorted((leaf for leaf in cut.leaves if leaf.value), key=cut.elements_of):
        assert leaf.value
        total += cut.elements_of(leaf)
        if leaf.value.spread and (total > MAX_REAL_ELEMENTS or leaf.value.data is None):
            seeded.add(leaf.name)
    return replace(cut, seeded=frozenset(seeded))


def _fewer_calls(cut: Cut, fails: Fails) -> Iterator[Cut]:
    """Delta debugging. Any calls can go, since what they computed becomes an input."""
    length = ceil(len(cut.calls) / 2)
    while len(cut.calls) > 1:
        calls = [name for name in cut.outline.calls if name in cut.calls]
        rests = (cut.calls.difference(calls[at : at + length]) for at in range(0, len(calls), length))
        if smaller := next(filter(fails, (_affordable(replace(cut, calls=rest)) for rest in rests)), None):
            yield (cut := smaller)
            length = min(length, ceil(len(cut.calls) / 2))
        elif length == 1:
            return
        else:
            length = ceil(length / 2)


def _smaller_shapes(cut: Cut, fails: Fails) -> Iterator[Cut]:
    sizes = sorted({size for leaf in cut.leaves for size in cut.shape_of(leaf) if size > SMALL_SIZES[0]}, reverse=True)
    if sizes and fails(tiny := replace(cut, sizes=dict.fromkeys(sizes, SMALL_SIZES[0]))):
        yield tiny
        return
    for size in sizes:
        tries = (replace(cut, sizes={**cut.sizes, size: small}) for small in SMALL_SIZES if small < size)
        if smaller := next(filter(fails, tries), None):
            yield (cut := smaller)


def _seeded_values(cut: Cut, fails: Fails) -> Iterator[Cut]:
    """Tries random values for large tensors, since a file is easier to read without long runs of numbers."""
    large = [
        leaf.name
        for leaf in sorted(cut.leaves, key=cut.elements_of, reverse=True)
        if leaf.value and leaf.value.spread and cut.elements_of(leaf) > MAX_LITERAL_ELEMENTS
    ]
    groups: Sequence[list[str]] = [large, *([name] for name in large)]
    for names in groups:
        if not cut.seeded.issuperset(names) and fails(seeded := replace(cut, seeded=cut.seeded.union(names))):
            yield (cut := seeded)
