"""What a phone is, from what it says of itself. Nothing here talks to a phone."""

import re

from hexrig.observation import Executor
from hexrig.socs import HTP_ARCH_BY_SOC
from hexrig.work import Phone

# The compute DSP's FastRPC node, in newer and older kernels. Android lets the shell stat any node.
FASTRPC_NODES = ("/dev/fastrpc-cdsp", "/dev/fastrpc-cdsp-secure", "/dev/adsprpc-smd")

COMMAND_BY_FACT = {
    "soc_model": "getprop ro.soc.model",
    "soc_id": "cat /sys/devices/soc0/soc_id",
    "model": "getprop ro.product.model",
    "booted": "getprop sys.boot_completed",
    "machine": "uname -m",
    "fastrpc": f'for node in {" ".join(FASTRPC_NODES)}; do [ -c "$node" ] && echo "$node"; done',
}
SURVEY_SCRIPT = "\n".join(f'echo "{fact}=$({command})"' for fact, command in COMMAND_BY_FACT.items())

# The kernel's numbers, which are not QNN's. Android has ro.soc.model only from version 12.
SOC_IDS = {
    "SM8350": ("415", "439"),
    "SM8450": ("457", "482"),
    "SM8475": ("530",),
    "SM8550": ("519", "536", "600", "601"),
    "SM8650": ("557", "577", "696"),
    "SM8750": ("618", "639"),
}

ONLINE = "device"
ADVICE_BY_STATE = {
    "unauthorized": "unlock the phone and allow USB debugging from this host",
    "offline": "plug it in again, or run `adb reconnect offline`",
    "no permissions": "give the adb server's user access to the USB device with a udev rule",
    "authorizing": "wait a moment",
    "connecting": "wait a moment",
}
ADVICE_OTHERWISE = "boot it into Android"


def parse_survey(output: str) -> dict[str, str]:
    """The facts that SURVEY_SCRIPT printed. One that the phone lacks is empty."""
    printed = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
    return {fact: printed.get(fact, "").strip() for fact in COMMAND_BY_FACT}


def soc_of(soc_model: str, soc_id: str) -> str | None:
    # A variant has a suffix, as in SM8750P and SM8650-AB. Another digit makes it another chip.
    named = (soc for soc in HTP_ARCH_BY_SOC if re.match(rf"{soc}(?!\d)", soc_model.upper()))
    numbered = (soc for soc, ids in SOC_IDS.items() if soc_id in ids)
    return next(named, None) or next(numbered, None)


def identify(serial: str, facts: dict[str, str]) -> Phone:
    soc = soc_of(facts["soc_model"], facts["soc_id"])
    # Any adb target can claim a SoC in its properties, so they are no evidence.
    snapdragon = facts["machine"] == "aarch64" and bool(facts["fastrpc"])
    problem = None
    if soc is None:
        problem = (
            f"its SoC is unknown (ro.soc.model is {facts['soc_model']!r}, soc_id is {facts['soc_id']!r}): "
            f"use a phone with one of {', '.join(HTP_ARCH_BY_SOC)}"
        )
    elif facts["booted"] != "1":
        problem = "Android has not finished booting: wait a moment"
    return Phone(
        serial=serial,
        soc=soc,
        model=facts["model"] or None,
        executor=Executor.DEVICE if snapdragon else Executor.VIRTUAL,
        problem=problem,
    )


def state_problem(state: str) -> str:
    """Why a phone that adb does not list as ONLINE takes no work, and what to do."""
    name = state.split(" (")[0].split(";")[0]
    return f"adb lists it as {name!r}: {ADVICE_BY_STATE.get(name, ADVICE_OTHERWISE)}"
