"""Devices and toolchains."""

from typing import Annotated, Literal

from fastapi import Form, Response

from hexrig.access import Scope
from hexrig.devices import DrainRequest, QualifyRequest
from hexrig.toolchain import BuildName, ProofRequest
from hexrig.values.sdks import version_order
from hexrig.work import Name
from hexrig_service.api.auth import TheCaller
from hexrig_service.api.routes import devices, lab
from hexrig_service.lab import phones, toolchains
from hexrig_web.rendering import ThePage, link, see
from hexrig_web.routing import private_router
from hexrig_web.views.lab_health import LabHealth

HISTORY_LENGTH = 100

router = private_router()
actions = private_router(Scope.ADMIN)


@router.get("/ui/devices")
def devices_page(page: ThePage) -> Response:
    with page.service.database.read() as tx:
        return page.render("devices.html", lab=LabHealth.load(tx))


# A serial may hold any character, so it is in the query.
@router.get("/ui/devices/history")
def device_page(page: ThePage, serial: Name) -> Response:
    with page.service.database.read() as tx:
        device = phones.view(tx, phones.find(tx, serial))
        return page.render("device.html", device=device, events=phones.history(tx, serial, HISTORY_LENGTH))


@actions.post("/ui/devices/{action}")
def change_device(
    page: ThePage, caller: TheCaller, action: Literal["drain", "release", "qualify"], serial: Name
) -> Response:
    if action == "drain":
        devices.drain_device(page.service, caller, serial, DrainRequest())
    elif action == "qualify":
        devices.qualify_device(page.service, caller, serial, QualifyRequest())
    else:
        devices.release_device(page.service, caller, serial)
    return see(link("/ui/devices/history", serial=serial))


@router.get("/ui/toolchains")
def toolchains_page(page: ThePage) -> Response:
    with page.service.database.read() as tx:
        pairs = sorted(toolchains.listed(tx), key=lambda each: (version_order(each.sdk), each.build), reverse=True)
    return page.render("toolchains.html", toolchains=pairs, inventory=lab.get_inventory(page.service))


@actions.post("/ui/toolchains/prove")
def prove_toolchain(
    page: ThePage, caller: TheCaller, build: Annotated[BuildName, Form()], sdk: Annotated[str, Form()]
) -> Response:
    lab.prove_toolchains(page.service, caller, ProofRequest(builds=[build], sdks=[sdk]))
    return see("/ui/toolchains")
