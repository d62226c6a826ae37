"""Installs ONNX Runtime and the packages of PyTorch's ONNX exporter in the cache, on first use."""

import sys
from pathlib import Path

from hexrig.record import digest_of
from hexrig.runtime.cache import cached
from hexrig.toolchain import Build, Progress
from hexrig.values.sdks import ONNX_RUNTIME_VERSION
from hexrig_workers.toolchains.builds import compile_bytecode, run_uv
from hexrig_workers.toolchains.records import has_recorded_files
from hexrig_workers.toolchains.sdks import OnProgress, wheels_folder

PROVIDER_LIBRARY = "libonnxruntime_providers_qnn.so"
# What else these need, torch and ExecuTorch need too.
PACKAGES = (
    f"onnxruntime=={ONNX_RUNTIME_VERSION}",
    "onnx==1.24.0",
    "onnx-ir==1.2.0",
    "onnxscript==0.7.2",
    "ml-dtypes==0.7.0",
    "protobuf==7.37.1",
)


def onnx_packages(build: Build, python: Path, cache: Path, on_progress: OnProgress) -> Path:
    """Gives the folder of packages for a build's Python. It lies among the SDKs, which every batch may read."""
    # Only an engineer's own environment can have another Python, and a wheel's would run its code unconfined.
    is_own = build.kind == "python"
    tag = digest_of([PACKAGES, str(python.resolve()) if is_own else sys.implementation.cache_tag])[:12]

    def install_into(folder: Path) -> None:
        on_progress(Progress(task="Installing ONNX Runtime (once)"))
        place = ("--python", str(python if is_own else sys.executable), "--target", str(folder))
        run_uv("pip", "install", *place, "--no-deps", "--no-build", *PACKAGES)
        compile_bytecode(folder)

    return cached(wheels_folder(cache) / f"onnx-runtime-{tag}", install_into, _looks_whole)


def _looks_whole(folder: Path) -> bool:
    return (folder / "onnxruntime").is_dir() and has_recorded_files(folder, by_content=False)
