"""Stores phones, and writes a line of history whenever one's state or the reason for its health changes."""

from collections.abc import Callable

from sqlalchemy import bindparam, insert, select, update

from hexrig.devices import Device, DeviceEvent
from hexrig.errors import NotFoundError, unknown_value
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig.work import PRESENCE_INTERVAL_S, Phone, Presence
from hexrig_service.lab.phone_health import Health
from hexrig_service.lab.phone_matching import LabPhone
from hexrig_service.store.database import Transaction, as_datetime
from hexrig_service.store.schema import leases, phone_events, phones
from hexrig_service.store.states import LeaseState

# Built once: every run on a phone changes its health.
_IS_IT = phones.c.serial == bindparam("phone")
_STORED = select(phones.c.state, phones.c.definition).where(_IS_IT)
_UPDATE = update(phones).where(_IS_IT)


def listed(tx: Transaction) -> list[LabPhone]:
    """Lists every phone that an agent has ever announced, by serial."""
    rows = tx.all(select(phones.c.definition).order_by(phones.c.serial))
    return [LabPhone.model_validate_json(row.definition) for row in rows]


def find(tx: Transaction, serial: str) -> LabPhone:
    """Gives the phone with this serial, or raises NotFoundError."""
    if (phone := _stored(tx, serial)) is None:
        raise NotFoundError(unknown_value("phone", serial, (each.serial for each in listed(tx))))
    return phone


def _stored(tx: Transaction, serial: str) -> LabPhone | None:
    row = tx.first(_STORED, {"phone": serial})
    return LabPhone.model_validate_json(row.definition) if row else None


def save(tx: Transaction, phone: LabPhone, note: str | None = None) -> LabPhone:
    """Stores a phone, with a line of history if its state has changed or there is a `note`."""
    state, reason = phone.status(tx.now)
    before = tx.value(_STORED, {"phone": phone.serial})
    values = {"state": state, "definition": phone.model_dump_json()}
    if before:
        tx.run(_UPDATE, values | {"phone": phone.serial})
    else:
        tx.run(insert(phones), values | {"serial": phone.serial})
    if note or state != before:
        tx.run(insert(phone_events).values(serial=phone.serial, at=tx.now, state=state, reason=note or reason))
    return phone


def change_health(tx: Transaction, serial: str, change: Callable[[Health], Health]) -> LabPhone:
    """Applies one of `Health`'s changes to a phone, and stores the outcome."""
    phone = find(tx, serial)
    health = change(phone.health)
    return save(tx, phone.changed(health=health), health.reason if health.reason != phone.health.reason else None)


def sight(tx: Transaction, agent: str, seen: Phone) -> LabPhone:
    """Records that an agent has seen a phone, and adds the phone if it is new.

    Nothing is written if it was seen just so a moment ago, as it is at each claim.
    """
    if (known := _stored(tx, seen.serial)) is None:
        return save(tx, LabPhone(seen=seen, agent=agent, seen_at=tx.now))
    sighted = known.sighted(agent, seen, tx.now)
    is_as_before = 0 <= tx.now - known.seen_at < PRESENCE_INTERVAL_S and sighted.changed(seen_at=known.seen_at) == known
    return known if is_as_before else save(tx, sighted)


def follow_presence(tx: Transaction, presence: Presence) -> None:
    """Records the phones that an agent announces, and marks those that it no longer lists as absent."""
    serials = {sight(tx, presence.name, seen).serial for seen in presence.phones}
    for phone in listed(tx):
        if phone.agent == presence.name and phone.is_listed and phone.serial not in serials:
            save(tx, phone.changed(is_listed=False))


def follow_clock(tx: Transaction) -> None:
    """Stores the changes of state that only time has brought.

    Agents fall silent and reservations end without anyone saying so.
    """
    for row in tx.all(select(phones)):
        phone = LabPhone.model_validate_json(row.definition)
        if phone.status(tx.now)[0] != row.state:
            save(tx, phone)


def is_busy(tx: Transaction, serial: str) -> bool:
    """Tells whether a phone holds a lease."""
    return bool(tx.value(select(leases.c.id).where(leases.c.state == LeaseState.HELD, leases.c.serial == serial)))


def view(tx: Transaction, phone: LabPhone) -> Device:
    """Gives a phone as the API shows it."""
    state, reason = phone.status(tx.now)
    return Device(
        serial=phone.serial,
        state=state,
        reason=reason,
        soc=phone.soc,
        htp_arch=HTP_ARCH_BY_SOC.get(phone.soc or ""),
        phone=phone.seen,
        agent=phone.agent,
        seen_at=as_datetime(phone.seen_at),
        pool=phone.pool,
        tags=phone.tags,
        reservation=phone.reservation_at(tx.now),
        is_busy=is_busy(tx, phone.serial),
        is_check_due=phone.health.owed is not None,
        is_qualified=bool(phone.health.passed),
    )


def history(tx: Transaction, serial: str, limit: int, offset: int = 0) -> list[DeviceEvent]:
    """Lists the lines of a phone's history, newest first."""
    events = select(phone_events).where(phone_events.c.serial == find(tx, serial).serial)
    rows = tx.all(events.order_by(phone_events.c.id.desc()).limit(limit).offset(offset))
    return [DeviceEvent(at=as_datetime(row.at), state=row.state, reason=row.reason) for row in rows]
