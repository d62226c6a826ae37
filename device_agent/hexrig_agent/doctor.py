"""Checks a lab host and each of its phones step by step, and says what to fix."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from shlex import quote

from hexrig.client import Client
from hexrig.devices import Device, DeviceState, unknown_soc_advice
from hexrig.errors import AccessError, HexrigError, NotFoundError
from hexrig.observation import Blob, Executor
from hexrig.reports import phone_setup
from hexrig.runtime.settings import Settings
from hexrig.toolchain import Inventory
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig.work import Phone
from hexrig_agent import identity, scripts, transfer
from hexrig_agent.adb import AdbServer, Link, PhoneError
from hexrig_agent.fitness import MB, Fitness
from hexrig_agent.station import survey
from hexrig_agent.transfer import HostFile

HOST = "host"
MIN_HOST_FREE_BYTES = 1024 * MB
TRIAL_BYTES = MB
NO_ARTIFACT = Blob(digest="0" * 64, size=0)


class Outcome(StrEnum):
    """How a check came out: well, with something to know, or with something to fix."""

    OK = "ok"
    NOTE = "note"
    FIX = "fix"


@dataclass(frozen=True)
class Finding:
    """The outcome of one check, on the host or on the phone whose serial is the `subject`."""

    subject: str
    step: str
    outcome: Outcome
    text: str


@dataclass(frozen=True)
class _Lab:
    """The toolchains and the phones that the service knows."""

    inventory: Inventory
    devices: dict[str, Device]


def examine(settings: Settings, client: Client | None, server: AdbServer) -> Iterator[Finding]:
    """Checks the host's folders, the service, the adb server and each phone, and yields the findings as they come."""
    yield _folder("results folder", settings.home, "HEXRIG_HOME")
    yield _folder("cache folder", settings.cache, "HEXRIG_CACHE")
    service, lab = _service(client)
    yield service
    for missing in phone_setup.missing_files(lab.inventory) if lab else ():
        yield Finding(HOST, "toolchain", Outcome.FIX, str(missing))
    try:
        states = server.states()
    except PhoneError as error:
        yield Finding(HOST, "adb server", Outcome.FIX, f"{error}: start it with `adb -P {server.port} start-server`")
        return
    yield Finding(HOST, "adb server", Outcome.OK, f"it answers at {server.host}:{server.port}")
    if not states:
        advice = "plug one in with USB debugging on, or run `adb connect HOST:PORT`"
        yield Finding(HOST, "phones", Outcome.FIX, f"adb lists none: {advice}")
    for serial, state in sorted(states.items()):
        try:
            for step, outcome, text in _phone(Link(server, serial), state, Fitness.of(settings), lab):
                yield Finding(serial, step, outcome, text)
        except PhoneError as error:
            yield Finding(serial, "connection", Outcome.FIX, f"{error}: plug it in again, or reboot it")


def _folder(step: str, folder: Path, variable: str) -> Finding:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Finding(HOST, step, Outcome.FIX, f"can't write in {folder} ({error.strerror}): set {variable}")
    if (free := shutil.disk_usage(folder).free) < MIN_HOST_FREE_BYTES:
        return Finding(HOST, step, Outcome.FIX, f"{folder} has only {free // MB} MB free: make room, or set {variable}")
    return Finding(HOST, step, Outcome.OK, str(folder))


def _service(client: Client | None) -> tuple[Finding, _Lab | None]:
    def finding(outcome: Outcome, text: str) -> Finding:
        return Finding(HOST, "service", outcome, text)

    if client is None:
        return finding(Outcome.FIX, "set HEXRIG_URL and HEXRIG_TOKEN, or start `hexrig up` on this host"), None
    try:
        # Only those who work for the service may ask for an artifact, and asking changes nothing.
        with tempfile.TemporaryDirectory() as folder:
            client.download(NO_ARTIFACT, Path(folder, "nothing"))
    except NotFoundError as error:
        if NO_ARTIFACT.digest not in str(error):
            return finding(Outcome.FIX, f"{client.url} is not a hexrig service: check HEXRIG_URL"), None
    except AccessError as error:
        advice = "set HEXRIG_TOKEN to one from `hexrig token create NAME --scope agent --scope read`"
        return finding(Outcome.FIX, f"{error}: {advice}"), None
    except HexrigError as error:
        return finding(Outcome.FIX, f"{error}: check HEXRIG_URL, and that this host may reach it"), None
    try:
        lab = _Lab(client.inventory(), {device.serial: device for device in client.devices()})
    except AccessError:
        text = f"{client.url} takes the token; with the scope read too, toolchains and health would be checked"
        return finding(Outcome.NOTE, text), None
    return finding(Outcome.OK, f"{client.url} takes the token"), lab


Step = tuple[str, Outcome, str]


def _phone(link: Link, state: str, fitness: Fitness, lab: _Lab | None) -> Iterator[Step]:
    if state != identity.ONLINE:
        yield "connection", Outcome.FIX, identity.state_problem(state)
        return
    phone = fitness.assess(survey(link))
    yield "connection", Outcome.OK, f"{phone.model}, Android {phone.android_version}, {phone.android_build}"
    known = lab.devices.get(link.serial) if lab else None
    if soc := (known and known.soc) or phone.soc:
        yield "SoC", Outcome.OK, f"{soc}, HTP v{HTP_ARCH_BY_SOC[soc]}"
    else:
        yield "SoC", Outcome.FIX, unknown_soc_advice(phone)
    if phone.executor is Executor.DEVICE:
        yield "DSP", Outcome.OK, "it has a FastRPC node"
    else:
        yield "DSP", Outcome.NOTE, "it is not arm64 with a FastRPC node, so its results count as virtual"
    yield _condition(phone)
    if missing := link.shell("looking for commands", scripts.LIST_MISSING_COMMANDS).decode(errors="replace").split():
        yield "commands", Outcome.FIX, f"its shell lacks {', '.join(missing)}: update it to Android 11 or later"
        return
    yield "commands", Outcome.OK, "its shell has all that the agent uses"
    yield _trial(link)
    if lab and soc:
        yield from _toolchains(lab.inventory, soc)
    if lab:
        yield _health(known, phone_setup.first_job(lab.inventory, soc) if soc else None)


def _condition(phone: Phone) -> Step:
    if phone.problem:
        return "condition", Outcome.NOTE if phone.needs_rest else Outcome.FIX, phone.problem
    return "condition", Outcome.OK, str(phone.vitals)


def _trial(link: Link) -> Step:
    folder = f"{scripts.CELLS}/doctor"
    try:
        with link.hold() as hold, tempfile.TemporaryDirectory() as scratch:
            if hold is None:
                return "files", Outcome.NOTE, "an agent is using it, so no file was tried"
            path = Path(scratch, "pushed")
            path.write_bytes(b"#!/system/bin/sh\nexit 0\n" + os.urandom(TRIAL_BYTES // 2).hex().encode())
            file = HostFile.at(path)
            try:
                link.shell(f"making {folder}", scripts.open_incoming(folder))
                transfer.push_incoming(link, folder, {"trial": file})
                link.shell("starting a pushed file", f"{scripts.accept_incoming(folder)} && ./trial")
                transfer.collect(link, folder, {"trial": file.blob.size}, {"trial": file.blob.digest}, Path(scratch))
            finally:
                link.shell(f"removing {folder}", scripts.close_cell(folder))
    except PhoneError as error:
        return "files", Outcome.FIX, f"{error}: check its cable, and that {scripts.ROOT} has room and is writable"
    return "files", Outcome.OK, "a file was pushed, started and pulled unharmed"


def _toolchains(inventory: Inventory, soc: str) -> Iterator[Step]:
    """Checks the Android files for one SoC. Those that every phone lacks are among the host's findings."""
    builds = [f"{build.name} ({build.runner})" for build in phone_setup.builds_for_phones(inventory)]
    sdks = [sdk.version for sdk in phone_setup.sdks_for(inventory, soc)]
    if builds and sdks:
        yield "toolchain", Outcome.OK, f"builds {', '.join(builds)}; SDKs {', '.join(sdks)}"
    elif not sdks and phone_setup.sdks_for(inventory, None):
        yield "toolchain", Outcome.FIX, str(phone_setup.missing_libraries(inventory, soc))


def _health(device: Device | None, first_job: str | None) -> Step:
    if device is None or device.state is DeviceState.ABSENT:
        return "health", Outcome.NOTE, "no agent is serving it: start `hexrig agent`"
    text = f"{device.state}: {device.reason}"
    if device.state is DeviceState.QUARANTINED:
        return "health", Outcome.FIX, f"{text}; once it is mended, run `hexrig devices qualify {quote(device.serial)}`"
    if device.state is DeviceState.UNCHECKED and first_job:
        text += f"; try {first_job}"
    return "health", Outcome.OK if device.state is DeviceState.READY else Outcome.NOTE, text
