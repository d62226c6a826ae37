"""Advises whether to move from the base to the candidate, and why."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from hexrig.changes import ChangeKind
from hexrig.gate import Finding, Gate, Topic
from hexrig.observation import Executor
from hexrig.values.counts import counted

WORSE_DRIFTS = ("sqnr:lower", "latency:slower")


class Stance(StrEnum):
    """What the upgrade report recommends. The most cautious comes first."""

    HOLD = "Do not upgrade yet"
    UNSURE = "Too little evidence to upgrade"
    CAREFUL = "Upgrade, with care"
    GO = "Upgrade"


class Advice(NamedTuple):
    """A recommendation, with its reasons."""

    stance: Stance
    reasons: list[str]
    """Weightiest first."""
    losses: tuple[str, ...] = ()
    """Those of the reasons that speak against the candidate."""


def advise(gate: Gate) -> Advice:
    """Picks the most cautious stance that the gate's findings give a reason for."""
    cells, failing = gate.cells_by_topic, gate.about(Topic.FAILING)
    worse = [finding for finding in failing if finding.count > finding.one_sided]
    paired = sum(gate.counts.values()) - gate.only_in_base - gate.only_in_candidate
    known_worse = [
        each for each in gate.about(Topic.KNOWN) if each.change in (ChangeKind.REGRESSED, ChangeKind.CHANGED)
    ]
    drifted_worse = [each for each in gate.about(Topic.DRIFTED) if each.cause in WORSE_DRIFTS]
    causes = counted(len({finding.cause for finding in worse}), "cause")
    grounds = {
        Stance.HOLD: _said((sum(each.count - each.one_sided for each in worse), f"got worse, from {causes}")),
        Stance.UNSURE: [
            *([] if paired else ["No cell has a result on both sides."]),
            *_said(
                (sum(each.one_sided for each in failing), "failed with no earlier result to be set against"),
                (
                    cells[Topic.UNANSWERED] + cells[Topic.INVALID],
                    "had no answer: the lab failed, or the case is broken",
                ),
            ),
        ],
        Stance.CAREFUL: _said(
            (_cells(known_worse), "got worse in a way that a known issue covers"),
            (_cells(drifted_worse), "became less accurate or slower, with the same verdict"),
            (cells[Topic.FLAKY], "gave different results in different runs"),
            (gate.only_in_base, f"had no result in {gate.candidate}"),
        ),
    }
    stance = next((stance for stance, reasons in grounds.items() if reasons), Stance.GO)
    losses = tuple(reason for reasons in grounds.values() for reason in reasons)
    reasons = list(losses)
    if stance in (Stance.GO, Stance.CAREFUL):
        reasons.insert(0, f"No new failure{' without a known issue' * bool(known_worse)} in {counted(paired, 'cell')}.")
    reasons += _said((gate.counts.get(ChangeKind.FIXED, 0), "got better"))
    if Executor.DEVICE not in gate.executors:
        reasons.append("None of this is from a phone.")
    return Advice(stance, reasons, losses)


def _cells(findings: Iterable[Finding]) -> int:
    return sum(finding.count for finding in findings)


def _said(*facts: tuple[int, str]) -> list[str]:
    return [f"{counted(count, 'cell')} {words}." for count, words in facts if count]
