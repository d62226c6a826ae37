"""Lists the steps that a lab still lacks to run a job on a phone, for `hexrig doctor` and the Devices page."""

from collections.abc import Sequence
from typing import NamedTuple

from hexrig.devices import Device, DeviceState
from hexrig.toolchain import Build, Inventory, Sdk, sdk_android_files
from hexrig.values.socs import HTP_ARCH_BY_SOC, soc_order

ADD_FULL_SDK = "`hexrig toolchain add --sdk-root ZIP`"
ADD_LIBRARIES = "`hexrig toolchain add --android-libraries AAR`"


class Step(NamedTuple):
    """Something that the lab lacks, and how to get it."""

    lack: str
    advice: str

    def __str__(self) -> str:
        return f"{self.lack}. {self.advice}"


BUILD_RUNNER = Step(
    "No build has an Android runner",
    "Build hexrig's with `hexrig toolchain build-runner --checkout EXECUTORCH --ndk NDK --sdk-root SDK`,"
    " or add one that is built already with `hexrig toolchain add --android-build DIR`.",
)
START_AGENT = Step(
    "No agent is running",
    "Make a token with `hexrig token create NAME --scope agent --scope read`. On the phones' host, set HEXRIG_URL and"
    " HEXRIG_TOKEN, check all with `hexrig doctor`, and start `hexrig agent`.",
)
PLUG_IN = Step(
    "No phone is plugged in",
    "Turn on its USB debugging, plug it into the agent's host, and allow that host on its screen.",
)


def builds_for_phones(inventory: Inventory) -> list[Build]:
    """Lists the builds that have a runner, with the default one first."""
    return [build for build in inventory.builds if build.runner]


def sdks_for(inventory: Inventory, soc: str | None) -> list[Sdk]:
    """Lists the SDKs that have all libraries for phones with this SoC, or without one for any SoC, oldest first."""
    archs = {HTP_ARCH_BY_SOC[soc]} if soc else set(HTP_ARCH_BY_SOC.values())
    wanted = [sdk_android_files(arch).keys() for arch in archs]
    return [sdk for sdk in inventory.sdks if any(sdk.android_files.keys() >= names for names in wanted)]


def missing_libraries(inventory: Inventory, soc: str | None) -> Step | None:
    """Gives the step of adding an SDK's Android libraries, if none has those for this SoC."""
    if sdks_for(inventory, soc):
        return None
    advice = f"Add Qualcomm's qnn-runtime archive with {ADD_LIBRARIES}, or a full SDK with {ADD_FULL_SDK}."
    if not builds_for_phones(inventory):
        advice = f"Add a full SDK, which building the runner needs too, with {ADD_FULL_SDK}."
        advice += f" For a runner that is built already, Qualcomm's qnn-runtime archive is enough: {ADD_LIBRARIES}."
    return Step(f"No SDK has Android libraries{f' for {soc}' if soc else ''}", advice)


def missing_files(inventory: Inventory) -> list[Step]:
    """Lists the steps that add the Android files which any phone needs."""
    steps = (missing_libraries(inventory, None), None if builds_for_phones(inventory) else BUILD_RUNNER)
    return list(filter(None, steps))


def first_job(inventory: Inventory, soc: str) -> str | None:
    """Spells a command that this lab has the files to run on a phone with this SoC, if it has any."""
    builds, sdks = builds_for_phones(inventory), sdks_for(inventory, soc)
    if not (builds and sdks):
        return None
    build = "" if builds[0].name == inventory.default_build else f" --build {builds[0].name}"
    return f"`hexrig run suite:smoke --run-on device --soc {soc} --sdk {sdks[-1].version}{build}`"


def steps_left(inventory: Inventory, devices: Sequence[Device], has_agent: bool) -> list[Step]:
    """Lists all steps that remain, in their order. A phone's own trouble is not among them: its state tells of it."""
    present = [device for device in devices if device.state is not DeviceState.ABSENT]
    steps = missing_files(inventory)
    if sdks_for(inventory, None):
        socs = sorted({device.soc for device in present if device.soc}, key=soc_order)
        steps += filter(None, (missing_libraries(inventory, soc) for soc in socs))
    if not has_agent:
        steps.append(START_AGENT)
    if not present and (has_agent or not devices):
        steps.append(PLUG_IN)
    unchecked = [device.soc for device in present if device.soc and device.state is DeviceState.UNCHECKED]
    command = next(filter(None, (first_job(inventory, soc) for soc in unchecked)), None)
    if command and not any(device.is_qualified for device in present):
        steps.append(Step("No phone has passed its check yet", f"A job first checks its phone: {command}."))
    return steps
