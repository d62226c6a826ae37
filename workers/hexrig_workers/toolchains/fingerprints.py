"""Hashes all that a worker's results depend on, without importing torch. Results are reused only if these agree."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from hexrig.errors import LabError
from hexrig.record import digest_of
from hexrig.runtime.transport import blob_of
from hexrig.toolchain import HOST_LIBRARIES, Build, Sdk
from hexrig.values.sdks import SDK_WHEELS
from hexrig_workers.toolchains.fusion_rules import FUSION_RULES

CODE_SUFFIXES = (".py", ".so", ".fbs", ".yaml")
SKIPPED_FOLDERS = {"__pycache__", "third-party", "third_party", "include", "examples", "docs"}
SDK_LIBRARIES = ("libQnnHtp.so", "libQnnSystem.so", "libQnnIr.so")
# It runs in the build's interpreter. The names of the dist-info folders hold the packages' versions.
DESCRIBE_ENVIRONMENT = """
import glob, importlib.util, json, os, sys
specs = {name: importlib.util.find_spec(name) for name in ("executorch", "torchao")}
print(json.dumps({
    "python": sys.version,
    "packages": sorted(os.path.basename(p) for d in sys.path for p in glob.glob(glob.escape(d) + "/*.*-info")),
    "sources": {name: spec and list(spec.submodule_search_locations or ()) for name, spec in specs.items()},
}))
"""


def pipeline_folder() -> Path:
    """Finds the folder of `hexrig_pipeline` without importing it."""
    spec = find_spec("hexrig_pipeline")
    assert spec
    assert spec.origin
    return Path(spec.origin).parent


@cache
def pipeline_digest() -> str:
    """Hashes the pipeline's code and the fusion rules that it is given."""
    return digest_of([_tree(pipeline_folder()), FUSION_RULES])


@cache
def host_cpu() -> str:
    """Names this host's CPU and its features. The emulator and PyTorch pick kernels by it, which round differently."""
    lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return f"{fields.get('model name', platform.machine())} {digest_of(fields.get('flags'))[:12]}"


class BuildDigests(NamedTuple):
    """Hashes of a build's Python, its packages' versions and its ExecuTorch."""

    whole: str
    native: str | None
    """Without the Python files of the QNN backend. A wheel has none, as its code may say anything of its calls."""


def build_digests(build: Build, python: Path) -> BuildDigests:
    """Hashes a build. An engineer's own environment is hashed anew each time, since an edit makes it another build."""
    if build.kind == "wheel":
        # Its interpreter would run the wheel's code. The folder is named after the wheel's digest.
        environment = python.parents[1]
        packages = sorted(each.name for each in environment.glob("lib/*/site-packages/*.*-info"))
        return BuildDigests(digest_of([environment.parent.name, sys.version, packages]), None)
    return _environment_digests(python) if build.kind == "python" else _unchanging_environment_digests(python)


def _environment_digests(python: Path) -> BuildDigests:
    try:
        done = subprocess.run([python, "-I", "-c", DESCRIBE_ENVIRONMENT], capture_output=True, check=True, timeout=60)
        described = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        raise LabError(f"{python} does not run as a Python interpreter") from error
    sources = described.pop("sources")
    if not sources["executorch"]:
        raise LabError(f"ExecuTorch is not installed for {python}")
    # Of hexrig, only the pipeline runs there, and that has a digest of its own.
    described["packages"] = [name for name in described["packages"] if not name.startswith("hexrig-")]
    trees = [_tree(Path(folder)) for each in sources.values() for folder in each or ()]
    native = [{path: each for path, each in tree.items() if not _is_backends_python(path)} for tree in trees]
    return BuildDigests(digest_of([described, trees]), digest_of([described, native]))


def _is_backends_python(path: str) -> bool:
    return path.startswith("/backends/qualcomm/") and path.endswith(".py")


_unchanging_environment_digests = cache(_environment_digests)


def sdk_digest(sdk: Sdk, root: Path) -> str:
    """Gives the SHA-256 of the SDK's wheel, or for an engineer's own folder a hash of its libraries."""
    if sdk.root is None:
        return SDK_WHEELS[sdk.version].sha256
    libraries = [root / HOST_LIBRARIES / name for name in SDK_LIBRARIES]
    return digest_of([(root / "lib/python").exists(), *(_file_digest(str(p)) for p in libraries if p.exists())])


def _tree(root: Path) -> dict[str, str | None]:
    return {path.removeprefix(str(root)): _file_digest(path) for path in _code_in(root)}


def _code_in(root: Path) -> Iterator[str]:
    seen = set()
    # An editable checkout is a folder of links, some of which lead back to it.
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if name not in SKIPPED_FOLDERS and name[0] != ".")
        yield from (f"{folder}/{name}" for name in names if name.endswith(CODE_SUFFIXES))


def _file_digest(path: str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - thousands of Path objects would cost more than the calls
    except FileNotFoundError:
        return None
    return _content_digest(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=100_000)
def _content_digest(path: str, _size: int, _changed_ns: int) -> str:
    return blob_of(Path(path)).digest
