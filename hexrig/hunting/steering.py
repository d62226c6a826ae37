"""Steers a hunt: towards what its cases have not met, and away from ops that fall back or whose faults it knows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from random import Random

from hexrig.case import OpCall, OpCase, TensorSpec, operands_of
from hexrig.hunting.identity import family_of, plain_name
from hexrig.record import Record, digest_of
from hexrig.result import Judgement, Verdict

MAX_KEPT = 200
KEPT_SHARE = 0.2
# Of this many cases, all but one hold an op that two builds treat differently.
AIMED_TURNS = 4
# Of an op in the same family as one that is aimed at. It may or may not be lowered to that one.
NEARNESS_OF_KIN = 0.05
# Of an op with no builder and no built-in case. A pass may decompose it, but most such stay on the CPU.
WEIGHT_OF_AN_UNLIKELY_OP = 0.1
# How much of a try an op has to make up for, by what became of its case.
SETBACKS = {Verdict.FALLBACK: 1.0, Verdict.MISMATCH: 0.7, Verdict.COMPILE_ERROR: 1.0, Verdict.RUN_ERROR: 2.0}
SETBACK_WITHOUT_A_BUILDER = 8.0
# The ops that have become another by the time that a builder or a pass names them.
BEFORE_LOWERING = {
    "convolution": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "reflection_pad1d": "pad",
    "reflection_pad2d": "pad",
}
COUNTED = {"builder": "builders", "pass": "passes", "pair": "pairs", "message": "messages"}


class Steering(Record):
    """What a hunt's cases have met so far."""

    met: dict[str, int] = {}
    """How often each feature has been, such as `op:conv2d` or `pair:conv2d>comparison`."""
    setbacks: dict[str, float] = {}
    """For each op, how often its cases fell back or failed."""
    kept: tuple[OpCase, ...] = ()
    """The cases that reached a builder, a pass or a message first. Their like may reach more."""
    with_builders: frozenset[str] = frozenset()
    """The families of the ops that the backend has builders for."""
    digests: frozenset[str] = frozenset()
    """Of the cases that were picked, so that none is tried twice."""
    surveys: tuple[dict[str, str], ...] = ()
    """In a hunt with two builds, each one's hash of the source that names each op."""

    @property
    def aims(self) -> frozenset[str]:
        """Names the ops whose builders, passes or annotators differ between the two builds."""
        first, last = (self.surveys[0], self.surveys[-1]) if self.surveys else ({}, {})
        return _before_lowering(op for op in first | last if first.get(op) != last.get(op))

    def counts(self) -> dict[str, int]:
        """Counts the different builders, passes, pairs of ops and messages of the validator."""
        kinds = Counter(feature.partition(":")[0] for feature in self.met)
        return {plural: kinds[kind] for kind, plural in COUNTED.items()}

    def health(self, op: str) -> float:
        """Gives 1 for an op that has always been right on the HTP, and less the more often it was not."""
        setbacks = self.setbacks.get(op, 0.0)
        successes = max(0.0, self.met.get(f"op:{op}", 0) - setbacks)
        return (1 + successes) / (1 + successes + 2 * setbacks)

    def parents(self, listed: Sequence[OpCase], unlisted: Sequence[OpCase], count: int, random: Random) -> list[OpCase]:
        """Picks the cases to draw from: first an op, by how little it was tried, and then one of its cases.

        Those at odd places become graphs, so their ops must be likely to run on the HTP.
        """
        by_op = defaultdict(list)
        for case in (*listed, *unlisted):
            by_op[_stem(case.op)].append(case)
        likely = self.with_builders | {family_of(case.op) for case in listed}
        alone, in_graphs = [], []
        for op in by_op:
            tries, health = self.met.get(f"op:{op}", 0), self.health(op)
            is_likely = family_of(op) in likely or (tries > 0 and health == 1)
            alone.append((1 if is_likely else WEIGHT_OF_AN_UNLIKELY_OP) * health / (3 + tries) ** 0.5)
            in_graphs.append(alone[-1] * health * (1 if is_likely else WEIGHT_OF_AN_UNLIKELY_OP**2))
        aims = self.aims
        aimed = [_nearness(op, aims) * self.health(op) for op in by_op]

        def parent(at: int) -> OpCase:
            if any(aimed) and _is_aimed(at):
                return random.choice(random.choices(list(by_op.values()), aimed)[0])
            (cases,) = random.choices(list(by_op.values()), in_graphs if at % 2 else alone)
            return random.choice(self.kept if self.kept and random.random() < KEPT_SHARE else cases)

        return [parent(at) for at in range(count)]

    def picked(self, drawn: Sequence[OpCase], count: int, precision: str) -> tuple[list[OpCase], "Steering"]:
        """Picks the most novel cases, of which half have one op and half several, and notes what they hold."""
        met, digests, picked = Counter(self.met), set(self.digests), list[OpCase]()
        left = {digest_of([case.model_dump(mode="json"), precision])[:12]: case for case in drawn}
        left = {digest: case for digest, case in left.items() if digest not in digests}
        features = {digest: set(_features(case)) for digest, case in left.items()}
        aims = self.aims
        nearness = {digest: max(_nearness(each.op, aims) for each in case.calls) for digest, case in left.items()}

        def rank(digest: str) -> tuple[float, bool, float]:
            calls = left[digest].calls
            novelty = sum(1 / (1 + met[feature]) for feature in sorted(features[digest])) / len(calls) ** 0.75
            promise = novelty * prod(self.health(_stem(each.op)) for each in calls)
            return nearness[digest] * _is_aimed(len(picked)), (len(calls) > 1) == len(picked) % 2, promise

        while left and len(picked) < count:
            best = max(left, key=rank)
            picked.append(left.pop(best))
            met.update(sorted(features[best]))
            digests.add(best)
        return picked, self.model_copy(update={"met": dict(met), "digests": frozenset(digests)})

    def after(
        self, case: OpCase, judgement: Judgement, builders: Mapping[str, bool], passes: Iterable[str]
    ) -> "Steering":
        """Takes in a picked case's result, with the passes that changed it, and whether it reached each builder."""
        messages = (each.signature for each in judgement.diagnostics if each.kind == "op_rejected")
        reached = {
            "builder": [op for op, is_reached in builders.items() if is_reached],
            "pass": passes,
            "message": messages,
        }
        first = {
            feature: 1
            for kind, names in reached.items()
            for name in names
            if (feature := f"{kind}:{name}") not in self.met
        }
        is_kept = first and judgement.verdict in (Verdict.PASS, Verdict.COMPILED, Verdict.FALLBACK)
        kept = (*self.kept, case)[-MAX_KEPT:] if is_kept and not _lacks_builder(judgement) else self.kept
        setbacks, known = (
            dict(self.setbacks),
            self.with_builders or frozenset(map(family_of, _before_lowering(builders))),
        )
        for op in (suspects := _suspects(case, judgement)):
            whole = SETBACK_WITHOUT_A_BUILDER if _lacks_builder(judgement) else SETBACKS.get(judgement.verdict, 0.0)
            setbacks[op] = setbacks.get(op, 0.0) + whole / len(suspects) ** 2
        return self.model_copy(
            update={"met": self.met | first, "setbacks": setbacks, "kept": kept, "with_builders": known}
        )


def _is_aimed(at: int) -> bool:
    # Cases take turns in pairs, of a single op and a graph.
    return at // 2 % AIMED_TURNS < AIMED_TURNS - 1


def _nearness(op: str, aims: frozenset[str]) -> float:
    return 1.0 if plain_name(op) in aims else NEARNESS_OF_KIN * (family_of(op) in map(family_of, aims))


def _before_lowering(ops: Iterable[str]) -> frozenset[str]:
    """Names the ops that a case must hold to reach these in the backend."""
    return frozenset(each for op in ops for each in BEFORE_LOWERING.get(plain_name(op), plain_name(op)).split())


def _stem(op: str) -> str:
    return op.split(".")[1]


def _features(case: OpCase) -> Iterator[str]:
    for call in case.calls:
        op = _stem(call.op)
        yield f"op:{op}"
        for at, operand in enumerate(operands_of(call)):
            if isinstance(operand, OpCall):
                yield f"pair:{family_of(operand.op)}>{family_of(call.op)}"
            else:
                yield f"operand:{op}:{at}:{_kind_of(operand)}"
        for name, value in (*enumerate(call.args), *call.kwargs.items()):
            if kind := _kind_of_plain(value):
                yield f"argument:{op}:{name}:{kind}"


def _kind_of(spec: TensorSpec) -> str:
    return f"{spec.dtype}:{len(spec.shape or ())}{':constant' * spec.constant}{':shared' * bool(spec.name)}"


def _kind_of_plain(value: object) -> str | None:
    if isinstance(value, list):
        return "".join(sorted({_kind_of_plain(item) or "" for item in value}))
    if isinstance(value, bool | str | None):
        return str(value)
    return ("-" if value < 0 else str(value) if value in (0, 1) else "+") if isinstance(value, int | float) else None


def _lacks_builder(judgement: Judgement) -> bool:
    nodes = judgement.delegation.cpu_nodes if judgement.delegation else ()
    has_no_kernel = any(each.kind == "kernel_missing" for each in judgement.diagnostics)
    return has_no_kernel or any(node.cause == "no_builder" for node in nodes)


def _suspects(case: OpCase, judgement: Judgement) -> list[str]:
    """Lists the ops that a setback may be due to: those that the result names, or else all."""
    named = [node.op for node in judgement.delegation.cpu_nodes] if judgement.delegation else []
    families = {family_of(op) for op in (*named, *(each.op for each in judgement.diagnostics[:1] if each.op))}
    ops = list(dict.fromkeys(_stem(call.op) for call in case.calls))
    return [op for op in ops if family_of(op) in families] or ops
