"""Works out a phone's health from its faults and its checks, which are runs of a known-good program. It is pure.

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
        """Gives the build and the SDK."""
        return self.build, self.sdk

    def __str__(self) -> str:
        return f"the build {self.build} and SDK {self.sdk}"


class Health(Record):
    """What a phone's checks and faults have shown so far. Each `after_…` method gives the health after an event."""

    standing: Standing = DeviceState.UNCHECKED
    reason: str = "it runs the known-good program before its first cell"
    passed: frozenset[str] = frozenset()
    barred: dict[str, float] = {}
    """The time until which a kit may not be tried on this phone, by the kit's key."""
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
        """Tells whether the phone has failed too often, and gets no cells until it passes a check."""
        return self.standing is DeviceState.QUARANTINED

    def bars(self, kit: Kit, now: float) -> bool:
        """Tells whether the phone may not try this kit now, because it is resting or the kit sent it to quarantine."""
        return now < max(self.resting_until, self.barred.get(kit.key, 0.0))

    def after_absence(self) -> "Health":
        """Makes a ready phone unchecked, since anything may have happened while it was away."""
        if self.standing is not DeviceState.READY:
            return self
        reason = "it was away, and runs the known-good program before its next cell"
        return self._with(standing=DeviceState.UNCHECKED, reason=reason, passed=frozenset())

    def after_fault(self, pair: Pair | None, fault: str) -> "Health":
        """Makes the phone suspect after a lab fault, so that it owes a check. A quarantined one stays as it is."""
        if self.is_quarantined:
            return self
        owed = pair or self.owed or self.last_tried
        return self._with(standing=DeviceState.SUSPECT, reason=f"a lab fault: {fault}", passed=frozenset(), owed=owed)

    def after_doubt(self, pair: Pair | None) -> "Health":
        """Makes the phone owe a check after a cell failed on it; None forgives the check.

        It does not become suspect, since the failure is most likely the cell's own fault.
        """
        return self._with(owed=pair)

    def after_good_run(self, now: float) -> "Health":
        """Clears the phone's strikes after a cell has run on it."""
        return self._with(strikes=0, worked_at=now)

    def after_strike(self, faulted_at: float, now: float) -> "Health":
        """Counts a cell that had a lab fault on this phone and then ran on another.

        The third in a row sends it to quarantine. A fault from before its last good run does not count.
        """
        if self.is_quarantined or faulted_at < self.worked_at:
            return self
        if self.strikes + 1 < MAX_STRIKES:
            return self._with(strikes=self.strikes + 1)
        reason = f"{MAX_STRIKES} cells in a row failed on it, and then ran on other phones"
        return self._quarantined(reason)._with(resting_until=now + QUARANTINE_RETRY_S)

    def after_passed_check(self, kit: Kit, now: float) -> "Health":
        """Makes the phone ready for this kit, unless it is still resting after too many strikes."""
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
        """Makes the phone suspect and orders the next remedy, or quarantines it if no remedy is left."""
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
        """Notes that the remedy has been handed to the phone's agent."""
        return self._with(remedy=None, reason=f"its agent was told to {self.remedy} it")

    def after_request(self, pair: Pair) -> "Health":
        """Makes the phone owe a check that someone has asked for, and lifts all that would delay it."""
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
