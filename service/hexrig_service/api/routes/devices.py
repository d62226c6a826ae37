"""Routes for the lab's phones, and for how far they agree with the emulator."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request

from hexrig.access import Scope
from hexrig.agreement import Agreement
from hexrig.compare.selector import Selector
from hexrig.devices import Device, DeviceChanges, DeviceEvent, DrainRequest, QualifyRequest, ReserveRequest
from hexrig.job import Page
from hexrig_service.api.auth import TheCaller, TheService, needs
from hexrig_service.api.paging import Cursor, Limit, page
from hexrig_service.compare import comparisons
from hexrig_service.lab import phone_admin, phones
from hexrig_service.results import phone_pairs

router = APIRouter(prefix="/devices", dependencies=needs(Scope.READ), tags=["lab"])


@router.get("")
def list_devices(service: TheService) -> Page[Device]:
    """Lists every phone that an agent has ever announced."""
    with service.database.read() as tx:
        return Page(items=[phones.view(tx, phone) for phone in phones.listed(tx)])


# A path of one part would hide a phone with that serial.
@router.get("/emulator/agreement")
def get_agreement(
    service: TheService, select: Annotated[str, Query(max_length=2000, description="soc:S, sdk:V or build:NAME.")] = ""
) -> Agreement:
    """Tells where phones and the emulator disagree, by SoC and op."""
    with service.database.read() as tx:
        return phone_pairs.agreement(tx, comparisons.resolved(tx, select) if select.strip() else Selector())


@router.get("/{serial}")
def get_device(service: TheService, serial: str) -> Device:
    """Gives a phone with its state, and the reason for that state."""
    with service.database.read() as tx:
        return phones.view(tx, phones.find(tx, serial))


@router.get("/{serial}/history")
def list_history(
    service: TheService, request: Request, serial: str, cursor: Cursor = 0, limit: Limit = 50
) -> Page[DeviceEvent]:
    """Lists the changes of a phone's state and what people did to it, newest first."""
    with service.database.read() as tx:
        found = phones.history(tx, serial, limit + 1, cursor)
    return page(request, found[:limit], cursor + limit if len(found) > limit else None)


@router.patch("/{serial}", dependencies=needs(Scope.ADMIN))
def change_device(service: TheService, caller: TheCaller, serial: str, changes: DeviceChanges) -> Device:
    """Sets a phone's SoC, tags or pool. With another SoC, it must pass the known-good program again."""
    with service.database.write() as tx:
        return phones.view(tx, phone_admin.describe(tx, phones.find(tx, serial), changes, caller.name))


@router.post("/{serial}/qualify", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.ADMIN))
def qualify_device(service: TheService, caller: TheCaller, serial: str, request: QualifyRequest) -> Device:
    """Has a phone run the known-good program next. Passing ends a quarantine."""
    with service.database.write() as tx:
        phone = phone_admin.qualify(tx, phones.find(tx, serial), request, service.default_build, caller.name)
        return phones.view(tx, phone)


@router.post("/{serial}/drain", dependencies=needs(Scope.ADMIN))
def drain_device(service: TheService, caller: TheCaller, serial: str, request: DrainRequest) -> Device:
    """Takes a phone out of service. It finishes the cells that it has, and gets no more until it is released."""
    with service.database.write() as tx:
        return phones.view(tx, phone_admin.drain(tx, phones.find(tx, serial), request.reason, caller.name))


@router.post("/{serial}/reserve", dependencies=needs(Scope.SUBMIT))
def reserve_device(service: TheService, caller: TheCaller, serial: str, request: ReserveRequest) -> Device:
    """Reserves a phone for a time, in which it gets only the jobs of tokens with the caller's name."""
    with service.database.write() as tx:
        return phones.view(tx, phone_admin.reserve(tx, phones.find(tx, serial), request.duration_s, caller.name))


@router.post("/{serial}/release", dependencies=needs(Scope.SUBMIT))
def release_device(service: TheService, caller: TheCaller, serial: str) -> Device:
    """Ends a phone's drain or reservation. Only an admin can end a drain, or someone else's reservation."""
    with service.database.write() as tx:
        phone = phones.find(tx, serial)
        if not phone.is_open_to(caller.name, tx.now):
            caller.require(Scope.ADMIN)
        return phones.view(tx, phone_admin.release(tx, phone, caller.name))
