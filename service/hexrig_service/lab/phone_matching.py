"""Holds all that the service knows of a phone, and tells which jobs it may serve. It is pure."""

from typing import Any

from hexrig.devices import DEFAULT_POOL, DeviceState, Reservation, unknown_soc_advice
from hexrig.record import Record
from hexrig.values.socs import soc_of_alias
from hexrig.work import PRESENCE_INTERVAL_S, Phone
from hexrig_service.lab.phone_health import Health, Kit

ABSENT_AFTER_S = 4 * PRESENCE_INTERVAL_S


class PhoneChoice(Record):
    """The phones that a job asks for. A serial reaches into any pool, unless one is named too."""

    serial: str | None = None
    tags: tuple[str, ...] = ()
    pool: str | None = None

    def __str__(self) -> str:
        terms = [("serial", self.serial), *(("tag", tag) for tag in self.tags), ("pool", self.pool)]
        return ", ".join(f"the {kind} {value}" for kind, value in terms if value)


class LabPhone(Record):
    """A phone as the service keeps it: what its agent last saw, what people have set, and its health."""

    seen: Phone
    agent: str
    seen_at: float
    is_listed: bool = True
    given_soc: str | None = None
    tags: tuple[str, ...] = ()
    pool: str = DEFAULT_POOL
    drained: str | None = None
    """Who drained the phone, and why. None if it is not drained."""
    reservation: Reservation | None = None
    health: Health = Health()

    @property
    def serial(self) -> str:
        """Gives the serial under which adb lists the phone."""
        return self.seen.serial

    @property
    def soc(self) -> str | None:
        """Gives the SoC that an admin has set, or else the one that the agent found, or else the same chip's."""
        return self.given_soc or self.seen.soc or soc_of_alias(self.seen.soc_model)

    def changed(self, **changes: Any) -> "LabPhone":
        """Gives a copy with these fields changed."""
        return self.model_copy(update=changes)

    def sighted(self, agent: str, seen: Phone, now: float) -> "LabPhone":
        """Gives the phone after an agent has seen it. One that was away, or has another SoC, must be checked again."""
        if seen.problem and not seen.soc_model and not seen.soc:
            # Keeping what it was lets a job say which phone it is waiting for.
            seen = self.seen.model_copy(update={"problem": seen.problem, "needs_rest": False})
        after = self.changed(seen=seen, agent=agent, seen_at=now, is_listed=True)
        if after.soc != self.soc:
            return after.changed(health=Health())
        return after.changed(health=self.health.after_absence()) if self.outage(now) else after

    def reservation_at(self, now: float) -> Reservation | None:
        """Gives the phone's reservation, unless that has ended by `now`."""
        return self.reservation if self.reservation and now < self.reservation.until.timestamp() else None

    def outage(self, now: float) -> tuple[DeviceState, str] | None:
        """Gives the state and the reason if the phone is absent or unavailable, and otherwise None."""
        if not self.is_listed:
            return DeviceState.ABSENT, f"the agent {self.agent} no longer lists it"
        if now - self.seen_at > ABSENT_AFTER_S:
            return DeviceState.ABSENT, f"the agent {self.agent} is silent"
        if self.seen.problem and not self.seen.needs_rest:
            return DeviceState.UNAVAILABLE, self.seen.problem
        return None if self.soc else (DeviceState.UNAVAILABLE, unknown_soc_advice(self.seen))

    def status(self, now: float) -> tuple[DeviceState, str]:
        """Gives the one state that people are shown for the phone, with its reason."""
        if outage := self.outage(now):
            return outage
        if not self.health.is_quarantined:
            if self.drained:
                return DeviceState.DRAINED, self.drained
            if held := self.reservation_at(now):
                return DeviceState.RESERVED, f"for {held.holder} until {held.until:%Y-%m-%d %H:%M} UTC"
            if self.seen.problem:
                return DeviceState.WAITING, self.seen.problem
        return self.health.standing, self.health.reason

    def fits(self, soc: str, choice: PhoneChoice) -> bool:
        """Tells whether the phone has the SoC, serial, pool and tags that a job asks for."""
        pool = choice.pool or (self.pool if choice.serial else DEFAULT_POOL)
        is_named = choice.serial in (None, self.serial)
        return self.soc == soc and is_named and self.pool == pool and set(choice.tags) <= set(self.tags)

    def is_open_to(self, submitter: str | None, now: float) -> bool:
        """Tells whether the phone is neither drained nor reserved for someone other than this submitter."""
        held = self.reservation_at(now)
        return not self.drained and (held is None or held.holder == submitter)

    def is_worth_waiting_for(self, kit: Kit, now: float) -> bool:
        """Tells whether the phone can run this kit now, or will without anyone's help.

        Heat, a flat battery and a reservation all end by themselves.
        """
        return not (self.outage(now) or self.drained or self.health.is_quarantined or self.health.bars(kit, now))

    def can_take_over(self, kit: Kit, submitter: str, now: float) -> bool:
        """Tells whether the phone could run this submitter's cells with this kit right now."""
        return self.is_worth_waiting_for(kit, now) and not self.seen.problem and self.is_open_to(submitter, now)
