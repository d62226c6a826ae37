"""Carries out what people do to a phone: describe, qualify, drain, reserve and release it."""

from hexrig.devices import DeviceChanges, QualifyRequest, Reservation
from hexrig.errors import InputError
from hexrig.values.sdks import resolve_sdk
from hexrig_service.lab import builds_and_sdks, known_good, phones, toolchains
from hexrig_service.lab.phone_health import Health
from hexrig_service.lab.phone_matching import LabPhone
from hexrig_service.store.database import Transaction, as_datetime
from hexrig_service.store.fields import in_field


def describe(tx: Transaction, phone: LabPhone, changes: DeviceChanges, who: str) -> LabPhone:
    """Sets a phone's SoC, tags or pool. With another SoC, its health starts over."""
    after = phone.changed(
        given_soc=phone.given_soc if changes.soc is None else changes.soc or None,
        tags=phone.tags if changes.tags is None else tuple(sorted(set(changes.tags))),
        pool=changes.pool or phone.pool,
    )
    if after.soc != phone.soc:
        after = after.changed(health=Health())
    note = f"{who} set it to {after.soc or 'no SoC'}, the pool {after.pool} and the tags [{', '.join(after.tags)}]"
    return phones.save(tx, after, note if after != phone else None)


def qualify(tx: Transaction, phone: LabPhone, request: QualifyRequest, default_build: str, who: str) -> LabPhone:
    """Has a phone run the known-good program next, by default with the toolchain that it last tried."""
    if (outage := phone.outage(tx.now)) or phone.soc is None:
        raise InputError(f"{phone.serial} cannot run anything: {outage and outage[1]}")
    last_build, last_sdk = phone.health.last_tried or (default_build, None)
    with in_field("build"):
        build = builds_and_sdks.build_named(tx, request.build or last_build)
    sdks = builds_and_sdks.all_sdks(tx)
    with in_field("sdk"):
        full_sdks = [version for version, sdk in sdks.items() if sdk.android_files]
        sdk = resolve_sdk(request.sdk or last_sdk or (full_sdks or ["latest"])[-1], sdks)
    if missing := builds_and_sdks.missing_android_files(build, sdks[sdk], phone.soc):
        raise InputError(" ".join(missing))
    toolchains.request(tx, [build], [sdk])
    known_good.retry_refused(tx)
    note = f"{who} asked for the known-good program with the build {build.name} and SDK {sdk}"
    return phones.save(tx, phone.changed(health=phone.health.after_request((build.name, sdk))), note)


def drain(tx: Transaction, phone: LabPhone, reason: str | None, who: str) -> LabPhone:
    """Keeps new cells from a phone until it is released."""
    drained = f"drained by {who}: {reason}" if reason else f"drained by {who}"
    return phones.save(tx, phone.changed(drained=drained), drained)


def reserve(tx: Transaction, phone: LabPhone, duration_s: float, who: str) -> LabPhone:
    """Keeps a phone for one submitter's jobs for a time. It refuses if someone else has reserved the phone."""
    if (held := phone.reservation_at(tx.now)) and held.holder != who:
        raise InputError(f"{phone.serial} is reserved for {held.holder} until {held.until:%Y-%m-%d %H:%M} UTC")
    reservation = Reservation(holder=who, until=as_datetime(tx.now + duration_s))
    return phones.save(tx, phone.changed(reservation=reservation), f"reserved by {who} for {duration_s / 60:g} min")


def release(tx: Transaction, phone: LabPhone, who: str) -> LabPhone:
    """Ends a phone's drain or reservation. Someone may have done anything to it meanwhile, so it is checked again."""
    if not (phone.drained or phone.reservation_at(tx.now)):
        return phone
    released = phone.changed(drained=None, reservation=None, health=phone.health.after_absence())
    return phones.save(tx, released, f"released by {who}")
