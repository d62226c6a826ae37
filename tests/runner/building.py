"""Builds hexrig's runner for this machine, against the installed wheel of ExecuTorch."""

import hashlib
import subprocess
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from hexrig import __version__
from hexrig.record import digest_of
from hexrig.runtime.cache import cached
from hexrig_runner import SOURCE
from tests.servers.programs import CACHE, from_conda_forge, program

_INSTALLED = distribution("executorch")
WHEEL = Path(str(_INSTALLED.locate_file("executorch")))


@cache
def host_runner() -> Path:
    """Gives the runner for x86-64, which is built once for each state of its source."""
    # The binary finds ExecuTorch's libraries by the wheel's path, so that is part of the key too.
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "EXECUTORCH_WHEEL": str(WHEEL),
        "HEXRIG_EXECUTORCH_VERSION": _INSTALLED.version,
        "HEXRIG_VERSION": __version__,
        "HEXRIG_WARNINGS_ARE_ERRORS": "ON",
    }
    sources = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in SOURCE.iterdir()}

    def build(entry: Path) -> None:
        cmake, headers = program("cmake"), from_conda_forge("nlohmann_json").with_name("include")
        definitions = [f"-D{name}={value}" for name, value in (options | {"JSON_INCLUDE": headers}).items()]
        _run(cmake, "-S", SOURCE, "-B", entry, *definitions)
        _run(cmake, "--build", entry, "--parallel", "2")

    return cached(CACHE / "runners" / digest_of([sources, options])[:16], build) / "hexrig_runner"


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"building the runner failed:\n{done.stdout}{done.stderr}")
