"""Runs a runner on the programs of make_programs.py, in a test's own folder."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from hexrig.record import digest_of
from hexrig.runtime.cache import cached
from hexrig.toolchain import HOST_LIBRARIES
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.adb_lab.fixtures import SDK_VERSION
from tests.runner.building import EXECUTORCH_VERSION
from tests.servers.programs import CACHE
from tests.waiting import PATIENCE_S

SCRIPT = Path(__file__).with_name("make_programs.py")


@cache
def with_emulator() -> dict[str, str]:
    """Gives the environment in which ExecuTorch finds the SDK."""
    sdk = fetch_sdk(SDK_VERSION, CACHE)
    return os.environ | {"QNN_SDK_ROOT": str(sdk), "LD_LIBRARY_PATH": str(sdk / HOST_LIBRARIES)}


def program_file(name: str) -> Path:
    def make(entry: Path) -> None:
        command = [sys.executable, SCRIPT, entry]
        done = subprocess.run(command, cwd=entry, env=with_emulator(), capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    key = digest_of([hashlib.sha256(SCRIPT.read_bytes()).hexdigest(), EXECUTORCH_VERSION, SDK_VERSION])
    return cached(CACHE / "runners" / f"programs-{key[:16]}", make) / f"{name}.pte"


def call(method: str, *inputs: dict, **fields: object) -> dict:
    return {"method": method, "inputs": inputs} | fields


@dataclass
class Ran:
    status: int
    log: str
    results: dict | None
    folder: Path

    @property
    def failure(self) -> tuple[int, str, int | None]:
        """The exit status, with the error's stage and call."""
        return self.status, self.results["error"]["stage"], self.results["error"]["call"]

    def outputs(self) -> list[list]:
        """Gives each call's outputs as nested lists, read as the results describe them. The run must have passed."""
        assert (self.status, "error" in self.results) == (0, False), self.log
        return [[self._values(output) for output in each["outputs"]] for each in self.results["calls"]]

    def _values(self, output: dict | None) -> object:
        if output is None or "file" not in output:
            return None
        order = output["dim_order"]
        lying = np.fromfile(self.folder / output["file"], output["dtype"])
        return lying.reshape([output["sizes"][dim] for dim in order]).transpose(np.argsort(order)).tolist()


class Runner:
    def __init__(self, folder: Path, *command: str | Path, **environment: str) -> None:
        self.folder, self.command, self.environment = folder, command, with_emulator() | environment

    def tensor(self, values: object, dtype: str = "float32", dim_order: list[int] | None = None) -> dict:
        """Writes an input's file, and gives its entry in a manifest."""
        array, name = np.asarray(values, dtype), f"input_{len(list(self.folder.glob('input_*')))}.raw"
        (self.folder / name).write_bytes((array.transpose(dim_order) if dim_order else array).tobytes())
        return {"file": name, "dtype": dtype, "sizes": array.shape} | ({"dim_order": dim_order} if dim_order else {})

    def manifest(self, *calls: dict, program: str | Path = "cpu", **fields: object) -> dict:
        path = program if isinstance(program, Path) else program_file(program)
        return {"format": 1, "program": str(path), "folder": "out", "calls": calls} | fields

    def run(self, *calls: dict, **fields: object) -> Ran:
        return self.run_text(json.dumps(self.manifest(*calls, **fields)).encode())

    def run_text(self, manifest: bytes, results: str = "results.json") -> Ran:
        (self.folder / "manifest.json").write_bytes(manifest)
        command = [*self.command, "manifest.json", results]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, timeout=PATIENCE_S, check=False
        )
        return self.ended(done.returncode, (done.stdout + done.stderr).decode(errors="replace"), results)

    def ended(self, status: int, log: str, results: str = "results.json") -> Ran:
        path = self.folder / results
        return Ran(status, log, json.loads(path.read_bytes()) if path.is_file() else None, self.folder / "out")
