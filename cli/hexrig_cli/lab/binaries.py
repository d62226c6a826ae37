"""Checks that each file for phones was built for the CPU that must run it."""

from collections.abc import Mapping
from pathlib import Path

from hexrig.errors import InputError

X86_64, AARCH64, HEXAGON = "x86-64", "aarch64", "Hexagon"
CPU_BY_ELF_MACHINE = {3: "32-bit x86", 40: "32-bit Arm", 62: X86_64, 164: HEXAGON, 183: AARCH64}
ELF_MAGIC = b"\x7fELF"
ELF_MACHINE = slice(18, 20)


def cpu_of(path: Path) -> str | None:
    """Names the CPU in a file's ELF header, or gives None if it has no such header."""
    with path.open("rb") as file:
        header = file.read(ELF_MACHINE.stop)
    if not header.startswith(ELF_MAGIC) or len(header) < ELF_MACHINE.stop:
        return None
    machine = int.from_bytes(header[ELF_MACHINE], "little")
    return CPU_BY_ELF_MACHINE.get(machine, f"the ELF machine {machine}")


def check_for_phones(files: Mapping[str, Path], option: str) -> str | None:
    """Refuses files that a phone can't run, and says what is wrong with each.

    A virtual phone's files give a warning instead. None of them is for a phone's CPUs, and some are placeholders.
    """
    found = {name: cpu_of(path) for name, path in files.items()}
    # Binaries are named before placeholders, of which an SDK has many.
    wrong = [_fault(name, found[name]) for name in sorted(found, key=lambda name: not found[name])]
    if not (faults := [fault for fault in wrong if fault]):
        return None
    if len(faults) == len(found) and None in found.values():
        return f"{option}: only a virtual phone can use these files: {'; '.join(faults[:2])}"
    raise InputError("; ".join(faults), option)


def _fault(name: str, cpu: str | None) -> str | None:
    wanted = HEXAGON if name.endswith("Skel.so") else AARCH64
    if cpu == wanted:
        return None
    return f"{name} is {f'built for {cpu}' if cpu else 'no ELF binary'}, but a phone needs one for {wanted}"
