"""Small archives of the kinds that users upload."""

import io
import zipfile

import numpy as np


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
