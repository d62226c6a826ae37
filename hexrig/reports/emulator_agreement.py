"""Sums up pairs of results from a phone and from the emulator, by SoC and op."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hexrig.agreement import Agreement, Disagreement, Discord, OpAgreement, SocAgreement
from hexrig.compare.standing import Standing
from hexrig.compare.traits import Traits
from hexrig.observation import Executor
from hexrig.reports.matrix import op_of
from hexrig.result import Verdict
from hexrig.values.counts import counted
from hexrig.values.socs import soc_order

SAME_DB = 0.1
WRONG = (Verdict.MISMATCH, Verdict.RUN_ERROR)
NO_EVIDENCE = (
    "There is no evidence of how far the emulator can be trusted: no cell has run both on it and on a real phone."
    " Run the same cases with `--run-on emulator` and with `--run-on device`."
)
ONLY_THE_RUNNER = "A virtual phone runs the emulator, so this tests only the agent and the runner."


class Pair(NamedTuple):
    """A phone's result, and the emulator's for the same cell under the same conditions if there is one."""

    phone: Standing
    emulator: Standing | None


def agreement_of(pairs: Iterable[Pair]) -> Agreement:
    """Groups the pairs. A program without an HTP partition is left out, since it says nothing of the emulator."""
    grouped: dict[tuple[bool, str], list[Pair]] = defaultdict(list)
    for pair in pairs:
        if Traits.model_validate_json(pair.phone.traits).partitions != 0:
            grouped[pair.phone.executor != Executor.DEVICE, pair.phone.soc].append(pair)
    socs = [_of_soc(grouped[key]) for key in sorted(grouped, key=lambda key: (key[0], soc_order(key[1])))]
    real = [each for each in socs if each.executor is Executor.DEVICE and each.pairs]
    summary = NO_EVIDENCE
    if real:
        names, ops = ", ".join(each.soc for each in real), [op for each in real for op in each.ops]
        summary = f"On real phones with {names}, {_tally(ops)} There is no evidence for other ops or SoCs."
    return Agreement(summary=summary, socs=tuple(socs))


def _of_soc(pairs: Sequence[Pair]) -> SocAgreement:
    by_op: dict[str, list[tuple[Standing, Standing]]] = defaultdict(list)
    for phone, emulator in sorted(pairs, key=lambda pair: pair.phone.key):
        if emulator:
            by_op[op_of(phone.case)].append((phone, emulator))
    ops = sorted((_of_op(*each) for each in by_op.items()), key=lambda op: (-len(op.disagreements), op.op))
    first, paired = pairs[0].phone, sum(op.pairs for op in ops)
    is_real, unpaired = first.executor == Executor.DEVICE, len(pairs) - paired
    sentences = (
        f"On {'real' if is_real else 'virtual'} phones with {first.soc},",
        _tally(ops) if ops else "there is no evidence.",
        f"The emulator has no like result for {counted(unpaired, 'cell')}." if unpaired else None,
        None if is_real else ONLY_THE_RUNNER,
    )
    return SocAgreement(
        soc=first.soc,
        executor=Executor(first.executor),
        summary=" ".join(filter(None, sentences)),
        pairs=paired,
        unpaired=unpaired,
        ops=tuple(ops),
    )


def _of_op(op: str, pairs: Sequence[tuple[Standing, Standing]]) -> OpAgreement:
    disagreements = tuple(
        Disagreement(
            kind=kind,
            case=phone.case,
            recipe=phone.recipe,
            sdk=phone.sdk,
            build=phone.build,
            emulator_result=emulator.id,
            emulator_verdict=emulator.verdict,
            phone_result=phone.id,
            phone_verdict=phone.verdict,
        )
        for phone, emulator in pairs
        if (kind := _discord(phone, emulator))
    )
    figures = ((phone.sqnr_db, emulator.sqnr_db) for phone, emulator in pairs)
    same = sum(one is not None and other is not None and abs(one - other) <= SAME_DB for one, other in figures)
    return OpAgreement(op=op, pairs=len(pairs), same_sqnr=same, disagreements=disagreements)


def _discord(phone: Standing, emulator: Standing) -> Discord | None:
    if phone.verdict is emulator.verdict:
        return Discord.UNSTEADY if phone.flaky or emulator.flaky else None
    if (phone.verdict in WRONG) == (emulator.verdict in WRONG):
        return Discord.OTHER_VERDICT
    return Discord.MISSED if phone.verdict in WRONG else Discord.FALSE_ALARM


def _tally(ops: Sequence[OpAgreement]) -> str:
    pairs, differing = sum(op.pairs for op in ops), sum(len(op.disagreements) for op in ops)
    scope = f"{counted(pairs, 'cell')} of {counted(len({op.op for op in ops}), 'op')}"
    missed = sum(op.count(Discord.MISSED) for op in ops)
    ending = f", and missed {counted(missed, 'fault')}." if missed else "."
    return f"the emulator agreed on {pairs - differing:,} of {scope}{ending}"
