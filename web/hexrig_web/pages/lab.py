"""The pages of the lab's phones and toolchains."""

from typing import Annotated, Literal

from fastapi import Form, Query, Response

from hexrig.access import Scope
from hexrig.compare.selector import Selector
from hexrig.devices import QualifyRequest
from hexrig.reports.phone_setup import steps_left
from hexrig.toolchain import BuildName, ProofRequest
from hexrig.values.sdks import version_order
from hexrig.work import Name
from hexrig_service.api.auth import TheCaller
from hexrig_service.compare import comparisons
from hexrig_service.lab import builds_and_sdks, phone_admin, phones, toolchains
from hexrig_service.ops import toolchain_admin
from hexrig_service.results import phone_pairs
from hexrig_web.rendering import ThePage, link, see
from hexrig_web.routing import private_router
from hexrig_web.views.lab_health import LabHealth

HISTORY_LENGTH = 100

router = private_router()
actions = private_router(Scope.ADMIN)


@router.get("/ui/devices")
def devices_page(page: ThePage) -> Response:
    """Shows the lab's phones, workers and agents."""
    with page.service.database.read() as tx:
        lab, inventory = LabHealth.load(tx), builds_and_sdks.inventory(tx, page.service.default_build)
    return page.render("devices.html", lab=lab, steps=steps_left(inventory, lab.devices, has_agent=bool(lab.agents)))


@router.get("/ui/devices/agreement")
def agreement_page(page: ThePage, select: Annotated[str, Query(max_length=2000)] = "") -> Response:
    """Shows where phones and the emulator disagree, by SoC and op."""
    with page.service.database.read() as tx:
        report = phone_pairs.agreement(tx, comparisons.resolved(tx, select) if select.strip() else Selector())
    return page.render("agreement.html", report=report, select=select)


# A serial may hold any character, so it is in the query.
@router.get("/ui/devices/history")
def device_page(page: ThePage, serial: Name) -> Response:
    """Shows one phone with its history."""
    with page.service.database.read() as tx:
        device = phones.view(tx, phones.find(tx, serial))
        return page.render("device.html", device=device, events=phones.history(tx, serial, HISTORY_LENGTH))


@actions.post("/ui/devices/{action}")
def change_device(
    page: ThePage, caller: TheCaller, action: Literal["drain", "release", "qualify"], serial: Name
) -> Response:
    """Drains, releases or qualifies a phone, and goes to its page."""
    with page.service.database.write() as tx:
        phone = phones.find(tx, serial)
        if action == "drain":
            phone_admin.drain(tx, phone, None, caller.name)
        elif action == "qualify":
            phone_admin.qualify(tx, phone, QualifyRequest(), page.service.default_build, caller.name)
        else:
            phone_admin.release(tx, phone, caller.name)
    return see(link("/ui/devices/history", serial=serial))


@router.get("/ui/toolchains")
def toolchains_page(page: ThePage) -> Response:
    """Shows the toolchains and what came of their proofs, newest SDK first."""
    with page.service.database.read() as tx:
        pairs = sorted(toolchains.listed(tx), key=lambda each: (version_order(each.sdk), each.build), reverse=True)
        inventory = builds_and_sdks.inventory(tx, page.service.default_build)
    return page.render("toolchains.html", toolchains=pairs, inventory=inventory)


@actions.post("/ui/toolchains/prove")
def prove_toolchain(
    page: ThePage, caller: TheCaller, build: Annotated[BuildName, Form()], sdk: Annotated[str, Form()]
) -> Response:
    """Has a build and an SDK proven anew, and goes back to the toolchains."""
    toolchain_admin.prove(page.service, caller, ProofRequest(builds=[build], sdks=[sdk]))
    return see("/ui/toolchains")
