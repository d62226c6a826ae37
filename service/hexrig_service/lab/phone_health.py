"""A phone's health, from its faults and its checks: runs of a program that is known to be good. Pure.

    unchecked ─▶ ready         it passes a check
    ready ─▶ unchecked         it was away
    ready ─▶ suspect           a lab fault, or a failed check: reconnect after the first, reboot after the second
    suspect ─▶ ready           it passes a check
    suspect ─▶ quarantined     it fails a third check in a row
    any ─▶ quarantined         three cells in a row failed on it, and then ran on other phones
    quarantined ─▶ ready       it passes a check

Invariants: a cell runs only with a toolchain in `passed`, and only while no check is `owed`. Only a ready phone has
passed anything. A toolchain that sent a phone to quarantine is `barred` on it for a while, but another may still
bring it back, so a broken Android build cannot take the lab down.
"""

from typing import Any, Literal, NamedTuple

from hexrig.devices import DeviceState
from hexrig.record import Record
from hexrig.work import Remedy

REMEDIES = (Remedy.RECONNECT, Remedy.REBOOT)
MAX_STRIKES = 3
QUARANTINE_RETRY_S = 600.0

Standing = Literal[DeviceState.UNCHECKED, DeviceState.READY, DeviceState.SUSPECT, DeviceState.QUARANTINED]
Pair = tuple[str, str]


class Kit(NamedTuple):
    """A toolchain as a phone gets it. `key` changes with any of its Android files."""

    build: str
    sdk: str
    key: str

    @property
    def pair(self) -> Pair:
        return self.build, self.sdk

    def __str__(self) -> str:
        return f"the build {self.build} and SDK {self.sdk}"


class Health(Record):
    standing: Standing = DeviceState.UNCHECKED
    reason: str = "it runs the known-good program before its first cell"
    passed: frozenset[str] = frozenset()
    barred: dict[str, float] = {}
    """Until when, by a kit's key."""
    owed: Pair | None = None
    last_tried: Pair | None = None
    last_good: Pair | None = None
    remedy: Remedy | None = None
    failed_checks: int = 0
    strikes: int = 0
    worked_at: float = 0.0
    resting_until: float = 0.0

    @property
    def is_quarantined(self) -> bool:
        return self.standing is DeviceState.QUARANTINED

    def bars(self, kit: Kit, now: float) -> bool:
        return now < max(self.resting_until, self.barred.get(kit.key, 0.0))

    def after_absence(self) -> "Health":
        if self.standing is not DeviceState.READY:
            return self
        reason = "it was away, and runs the known-good program before its next cell"
        return self._with(standing=DeviceState.UNCHECKED, reason=reason, passed=frozenset())

    def after_fault(self, pair: Pair | None, fault: str) -> "Health":
        if self.is_quarantined:
            return self
        owed = pair or self.owed or self.last_tried
        return self._with(standing=DeviceState.SUSPECT, reason=f"a lab fault: {fault}", passed=frozenset(), owed=owed)

    def after_doubt(self, pair: Pair | None) -> "Health":
        """A cell failed on it, which is most likely the cell's own fault. None forgives the check."""
        return self._with(owed=pair)

    def after_good_run(self, now: float) -> "Health":
        return self._with(strikes=0, worked_at=now)

    def after_strike(self, faulted_at: float, now: float) -> "Health":
        """A cell that had a lab fault on it has run on another phone."""
        if self.is_quarantined or faulted_at < self.worked_at:
            return self
        if self.strikes + 1 < MAX_STRIKES:
            return self._with(strikes=self.strikes + 1)
        reason = f"{MAX_STRIKES} cells in a row failed on it, and then ran on other phones"
        return self._quarantined(reason)._with(resting_until=now + QUARANTINE_RETRY_S)

    def after_passed_check(self, kit: Kit, now: float) -> "Health":
        if now < self.resting_until:
            return self
        return self._with(
            standing=DeviceState.READY,
            reason=f"it passed the known-good program with {kit}",
            passed=self.passed | {kit.key},
            owed=None if self.owed == kit.pair else self.owed,
            last_tried=kit.pair,
            last_good=kit.pair,
            failed_checks=0,
        )

    def after_failed_check(self, kit: Kit, fault: str, now: float) -> "Health":
        reason = f"it failed the known-good program with {kit}: {fault}"
        if self.is_quarantined or self.failed_checks >= len(REMEDIES):
            barred = {key: until for key, until in self.barred.items() if until > now}
            barred[kit.key] = now + QUARANTINE_RETRY_S
            return self._quarantined(reason)._with(barred=barred, last_tried=kit.pair)
        return self._with(
            standing=DeviceState.SUSPECT,
            reason=reason,
            passed=frozenset(),
            owed=kit.pair,
            last_tried=kit.pair,
            remedy=REMEDIES[self.failed_checks],
            failed_checks=self.failed_checks + 1,
        )

    def after_remedy(self) -> "Health":
        return self._with(remedy=None, reason=f"its agent was told to {self.remedy} it")

    def after_request(self, pair: Pair) -> "Health":
        """Someone has asked for a check now."""
        return self._with(owed=pair, passed=frozenset(), barred={}, resting_until=0.0)

    def _quarantined(self, reason: str) -> "Health":
        return self._with(
            standing=DeviceState.QUARANTINED,
            reason=reason,
            passed=frozenset(),
            owed=None,
            remedy=None,
            failed_checks=0,
            strikes=0,
        )

    def _with(self, **changes: Any) -> "Health":
        return self.model_copy(update=changes)
