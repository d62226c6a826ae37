"""Small archives of the kinds that users upload."""

import io
import stat
import zipfile

import numpy as np

from hexrig.toolchain import sdk_android_files


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def saved_arrays(*arrays):
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    return buffer.getvalue()


def wheel(members=None, requirements=()):
    info = "executorch-1.7.0.dist-info"
    metadata = "".join(f"Requires-Dist: {each}\n" for each in requirements)
    return zipped(
        {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: executorch\nVersion: 1.7.0\n{metadata}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        | (members or {})
    )


def elf(machine):
    """The start of a binary for the CPU with this number."""
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + b"\3\0" + machine.to_bytes(2, "little") + bytes(44)


X86_64, AARCH64, HEXAGON = elf(62), elf(183), elf(164)
ANDROID_LIBRARIES = {name: HEXAGON if "Skel" in name else AARCH64 for name in sdk_android_files(75)}


def runtime_archive(libraries=ANDROID_LIBRARIES):
    """Laid out as Qualcomm's qnn-runtime is."""
    return zipped({"AndroidManifest.xml": ""} | {f"jni/arm64-v8a/{name}": libraries[name] for name in libraries})


def add_link(archive, name, target):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    archive.writestr(member, target)
