"""Works out a phone's SoC, model and vitals from the output of shell scripts. Nothing here talks to a phone."""

import re

from hexrig.observation import Executor
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig.work import Phone, Vitals
from hexrig_agent.scripts import FREE_SPACE, parse_free

# The compute DSP's FastRPC node, in newer and older kernels. Android lets the shell stat any node.
FASTRPC_NODES = ("/dev/fastrpc-cdsp", "/dev/fastrpc-cdsp-secure", "/dev/adsprpc-smd")

COMMAND_BY_FACT = {
    "soc_model": "getprop ro.soc.model",
    "soc_id": "cat /sys/devices/soc0/soc_id",
    "model": "getprop ro.product.model",
    "android_version": "getprop ro.build.version.release",
    "android_build": "getprop ro.build.fingerprint",
    "booted": "getprop sys.boot_completed",
    "machine": "uname -m",
    "fastrpc": f'for node in {" ".join(FASTRPC_NODES)}; do [ -c "$node" ] && echo "$node"; done',
}
VITALS_SCRIPT = f"dumpsys battery; dumpsys thermalservice; {FREE_SPACE}; true"
SURVEY_SCRIPT = "".join(f'echo "{fact}=$({command})"\n' for fact, command in COMMAND_BY_FACT.items()) + VITALS_SCRIPT

# The kernel's numbers, which are not QNN's. Android has ro.soc.model only from version 12.
SOC_IDS = {
    "SM8350": ("415", "439"),
    "SM8450": ("457", "480", "482"),
    "SM8475": ("530", "531", "540"),
    "SM8550": ("519", "536", "600", "601", "603", "604"),
    "SM8650": ("557", "577", "696"),
    "SM8750": ("618", "639"),
    "SM8850": ("660",),
    "QCM6490": ("475", "497", "498", "499"),
}

ONLINE, OFFLINE = "device", "offline"
ADVICE_BY_STATE = {
    "unauthorized": "unlock the phone and allow USB debugging from this host",
    "offline": "plug it in again, or run `adb reconnect offline`",
    "no permissions": "give the adb server's user access to the USB device with a udev rule",
    "authorizing": "wait a moment",
    "connecting": "wait a moment",
}
ADVICE_OTHERWISE = "boot it into Android"


def parse_survey(output: str) -> dict[str, str]:
    """Reads the facts that SURVEY_SCRIPT printed. One that the phone lacks is empty."""
    printed = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
    return {fact: printed.get(fact, "").strip() for fact in COMMAND_BY_FACT}


def parse_vitals(output: str) -> Vitals:
    """Reads the battery, the temperature and the free storage from what VITALS_SCRIPT printed."""

    def number(label: str) -> int | None:
        match = re.search(rf"^\s*{label}: (-?\d+)\s*$", output, re.MULTILINE)
        return int(match[1]) if match else None

    has_battery = not re.search(r"^\s*present: false", output, re.MULTILINE)
    level, tenths = (number("level"), number("temperature")) if has_battery else (None, None)
    return Vitals(
        battery_percent=level,
        temperature_c=None if tenths is None else tenths / 10,
        thermal_status=number("Thermal Status"),
        free_bytes=parse_free(output),
    )


def soc_of(soc_model: str, soc_id: str) -> str | None:
    """Names the SoC by Android's model string, or else by the kernel's number; None if neither is known."""
    # A variant has a suffix, as in SM8750P and SM8650-AB. Another digit makes it another chip.
    named = (soc for soc in HTP_ARCH_BY_SOC if re.match(rf"{soc}(?!\d)", soc_model.upper()))
    numbered = (soc for soc, ids in SOC_IDS.items() if soc_id in ids)
    return next(named, None) or next(numbered, None)


def identify(serial: str, facts: dict[str, str], vitals: Vitals) -> Phone:
    """Describes a phone from its survey. An unknown SoC is not set as a problem: the service may have been told it."""
    # Any adb target can claim a SoC in its properties, so they are no evidence.
    snapdragon = facts["machine"] == "aarch64" and bool(facts["fastrpc"])
    return Phone(
        serial=serial,
        soc=soc_of(facts["soc_model"], facts["soc_id"]),
        soc_model=facts["soc_model"],
        soc_id=facts["soc_id"],
        model=facts["model"] or None,
        android_version=facts["android_version"] or None,
        android_build=facts["android_build"] or None,
        vitals=vitals,
        executor=Executor.DEVICE if snapdragon else Executor.VIRTUAL,
        problem=None if facts["booted"] == "1" else "Android has not finished booting: wait a moment",
    )


def state_problem(state: str) -> str:
    """Says why a phone that adb does not list as ONLINE takes no work, and what to do."""
    name = state.split(" (")[0].split(";")[0]
    return f"adb lists it as {name!r}: {ADVICE_BY_STATE.get(name, ADVICE_OTHERWISE)}"
