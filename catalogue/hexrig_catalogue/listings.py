"""Has the pipeline list what only torch or ExecuTorch can, in a process of its own, and keeps that in the cache."""

import os
import subprocess
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from hexrig.errors import InputError
from hexrig.runtime.cache import cached
from hexrig.runtime.settings import load_settings


def pipeline_folder() -> Path:
    """Finds the pipeline's code."""
    return Path(str(files("hexrig_pipeline")))


def cached_listing(python: Path, command: Sequence[str], file: Path, failure: str) -> bytes:
    """Gives what one of the pipeline's commands writes. `file` is its place in the cache, in a folder of its own."""

    def write_into(folder: Path) -> None:
        name, *arguments = command
        line = [str(python), "-I", str(pipeline_folder() / "__main__.py"), name, str(folder / file.name), *arguments]
        # Without an SDK's path, ExecuTorch downloads one.
        environment = os.environ | {"QNN_SDK_ROOT": "none"}
        done = subprocess.run(line, capture_output=True, text=True, check=False, cwd=folder, env=environment)
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise InputError(f"{failure} ended with: {last_line or done.returncode}")

    return (cached(load_settings().cache / file.parent, write_into) / file.name).read_bytes()
