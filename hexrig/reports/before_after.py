"""Writes what a patch changes, as Markdown for its pull request."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hexrig.cell import RunOn
from hexrig.changes import Change, ChangeKind
from hexrig.reports.markdown import code, escape, table
from hexrig.reports.phrases import shortened
from hexrig.result import EXACT_DB, Result
from hexrig.toolchain import Toolchain
from hexrig.values.counts import counted
from hexrig.values.figures import spell_figures

# GitHub takes 65,536 characters in a comment.
MAX_ROWS = 60
MAX_REASON_CHARS = 240
MAX_FILES = 10
PLACES = {
    RunOn.EMULATOR: "Run on the QNN SDK's x86 HTP emulator, not on a phone.",
    RunOn.DEVICE: "Run through adb; each cell names its executor.",
    RunOn.NONE: "Compiled only; nothing was run.",
}


class BuildUnderTest(NamedTuple):
    """One side of a patch: how to describe it, and its toolchain."""

    words: str
    toolchain: Toolchain

    def __str__(self) -> str:
        facts = self.toolchain.facts
        commit = f" ({facts.executorch_commit[:10]})" if facts and facts.executorch_commit else ""
        return f"ExecuTorch {facts.executorch}{commit}, {self.words}" if facts else self.words


class Pick(NamedTuple):
    """A case that was chosen for a patch."""

    case: str
    why: str
    """What follows "Each" in a sentence."""


class Choice(NamedTuple):
    """The cases that were chosen for a patch, and what they leave out."""

    picks: Sequence[Pick]
    more: int = 0
    """How many other cases reach it too."""
    left_out: Sequence[str] = ()
    """Why each changed test that has no case can't run."""
    unreached: Sequence[str] = ()
    """The changed code that none of them ran."""


def before_after_markdown(
    changes: Sequence[Change],
    before: BuildUnderTest,
    after: BuildUnderTest,
    not_covered: Sequence[str] = (),
    choice: Choice | None = None,
) -> str:
    """Writes the counts, both builds, and a table of the cells that changed. Those that did not are folded away."""
    ordered = sorted(changes, key=lambda change: list(ChangeKind).index(change.change))
    counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(each.change for each in ordered).items())
    differing = [each for each in ordered if each.change is not ChangeKind.SAME or each.notes]
    same = [each for each in ordered if each.change is ChangeKind.SAME and not each.notes]
    place = PLACES[_either(ordered[0]).run_on]
    parts = [
        f"### Before and after: {counts}",
        f"- Before: {escape(str(before))}\n- After: {escape(str(after))}\n- {place}",
        *(f"**Warning:** {escape(side.toolchain.warning)}" for side in (before, after) if side.toolchain.warning),
    ]
    if len({facts.executorch for side in (before, after) if (facts := side.toolchain.facts)}) > 1:
        parts.append("**Warning:** the two are different versions, so a change may not be the patch's.")
    if not_covered:
        files = ", ".join(map(code, not_covered[:MAX_FILES])) + (", …" if not_covered[MAX_FILES:] else "")
        parts.append(f"**Not covered,** since they take effect only when ExecuTorch is built: {files}")
    if choice and (gaps := [*(f"No case ran {each}." for each in choice.unreached), *choice.left_out]):
        parts.append("**Not tested:**\n\n" + "\n".join(f"- {escape(gap)}" for gap in gaps[:MAX_ROWS]))
    if differing:
        parts.append(_table(differing))
    if same:
        parts.append(f"<details><summary>{len(same):,} the same</summary>\n\n{_table(same)}\n\n</details>")
    if choice:
        parts.append(_reasons(choice))
    return "\n\n".join(parts) + "\n"


def _reasons(choice: Choice) -> str:
    reasons = dict.fromkeys(pick.why for pick in choice.picks)
    cases = {why: ", ".join(code(pick.case) for pick in choice.picks if pick.why == why) for why in reasons}
    rows = table(["cases", "why"], ([cases[why], escape(f"Each {why}.")] for why in list(reasons)[:MAX_ROWS]))
    more = f", of {len(choice.picks) + choice.more:,} that reach it (see --max-cases)" if choice.more else ""
    title = f"{counted(len(choice.picks), 'case')} picked from the patch{more}"
    return f"<details><summary>{title}</summary>\n\n{rows}\n\n</details>"


def _either(change: Change) -> Result:
    either = change.candidate or change.base
    assert either
    return either


def _table(changes: Sequence[Change]) -> str:
    def row(change: Change) -> list[str]:
        target = f"{change.recipe}, {change.soc}, SDK {_either(change).sdk}"
        why = shortened(" ".join(filter(None, (change.reason, *change.notes))), MAX_REASON_CHARS)
        outcomes = map(_outcome, (change.base, change.candidate))
        return [code(change.case), escape(target), *outcomes, change.change, escape(why)]

    more = f"\n\n… and {len(changes) - MAX_ROWS:,} more." if len(changes) > MAX_ROWS else ""
    return table(["case", "target", "before", "after", "change", "why"], map(row, changes[:MAX_ROWS])) + more


def _outcome(result: Result | None) -> str:
    if result is None:
        return "not run"
    facts = [result.verdict.value]
    if result.accuracy and (sqnr_db := result.accuracy.quoted_db) is not None:
        quoted = "exact" if sqnr_db == EXACT_DB else f"{sqnr_db:.1f} dB"
        facts.append(f"{quoted} {result.accuracy.other_db}".rstrip())
    if result.accuracy and result.accuracy.figures:
        facts.append(escape(spell_figures(result.accuracy.figures)))
    if result.delegation and result.delegation.cpu_ops:
        facts.append(f"{len(result.delegation.cpu_ops)} on the CPU")
    if result.adjustments:
        facts.append("adjusted")
    if result.run_on is RunOn.DEVICE:
        facts.append(f"executor {result.executor}")
    return ", ".join(facts)
