"""A whole lab on small disks of its own, with a case that can be held at any stage while a fault strikes."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from hexrig.result import Result
from tests.end_to_end.fixtures import Lab, case, running_lab
from tests.waiting import wait_for

STAGES = ("case", "export", "quantize", "lower", "execute")
OUTPUT_MB = 48
TENSOR_BYTES = 4 * 16 * 40 * 40
GATE_PATIENCE_S = 240
MOUNT = 'while [ "$1" != -- ]; do mount -t tmpfs -o "size=$2m,nr_inodes=20000" tmpfs "$1" || exit; shift 2; done; shift'
SETTINGS = {"HEXRIG_SLOTS": "1", "HEXRIG_MIN_FREE_MB": "4", "HEXRIG_BATCH_OUTPUT_MB": str(OUTPUT_MB)}
# Confined, a process can tell where it is only by its name.
GATES = """
import ctypes, os, sys, time
from hexrig_pipeline.process.children import Family

def wait_at(stage):
    task = "study-" if any(name.startswith("hexrig_pipeline.study") for name in sys.modules) else ""
    if os.path.exists(gate := {folder!r} + "/" + task + stage):
        ctypes.CDLL(None).prctl(15, {name!r}.encode())
        while os.path.exists(gate):
            time.sleep(0.02)
        ctypes.CDLL(None).prctl(15, b"python")

def enter_and_wait(family, stage, enter=Family.enter):
    enter(family, stage)
    wait_at(stage)

Family.enter = enter_and_wait
wait_at("case")
"""


def convolution(name: str, before: str = "", after: str = "") -> dict[str, str]:
    """Its tensors are too large for the service to keep in memory."""
    init = "self.conv = torch.nn.Conv2d(16, 16, 3, padding=1)"
    made: dict[str, str] = case(
        name, "return self.conv(x).relu()", "(torch.randn(1, 16, 40, 40),)", init, before=before, after=after
    )
    return made


@dataclass
class HostScene:
    lab: Lab
    folder: Path
    name: str = field(default_factory=lambda: secrets.token_hex(6))
    answers: dict[str, object] = field(default_factory=dict)

    def gated(self, name: str = "gated", after: str = "") -> dict[str, str]:
        return convolution(name, GATES.format(folder=str(self.folder / "gates"), name=self.name), after)

    def disk(self, name: str) -> Path:
        """`tmp`, `home` or `cache`, as the lab sees it."""
        return Path(f"/proc/{self.lab.process.pid}/root{self.folder / name}")

    def run(self, definition: object, **job: Any) -> Result:
        result: Result
        (result,) = self.lab.run(definition, **job)
        return result

    @contextmanager
    def gate(self, stage: str) -> Iterator[None]:
        """The gated case waits at this stage until the block ends."""
        (gate := self.folder / "gates" / stage).touch()
        try:
            yield
        finally:
            gate.unlink()

    def waiting_process(self) -> psutil.Process:
        def find() -> psutil.Process | None:
            for process in psutil.Process(self.lab.process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    if process.name() == self.name:
                        return process
            return None

        process = wait_for(find, "the case at its gate", GATE_PATIENCE_S)
        assert process
        return process

    @contextmanager
    def filled(self, disk: str, left_bytes: int = 0, inodes: bool = False) -> Iterator[None]:
        (filler := self.disk(disk) / "filler").mkdir()
        try:
            with suppress(OSError):
                for number in count() if inodes else ():
                    (filler / str(number)).touch()
                with (filler / "bytes").open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(filler).free - left_bytes)
            yield
        finally:
            shutil.rmtree(filler)

    def artifacts(self) -> list[Path]:
        return sorted(self.disk("home").glob("artifacts/??/*"))

    def has_tensors(self) -> bool:
        """Whether the convolution's input and a reference are stored, which the compile step's report does."""
        return sum(path.stat().st_size == TENSOR_BYTES for path in self.artifacts()) > 1

    def faults_of(self, result: Result) -> list[str]:
        return [attempt.fault for attempt in self.lab.attempts(result) if attempt.outcome == "lab_fault"]

    def check_baseline(self, *definitions: object) -> None:
        """Runs these cases without faults, which gives the answers that later runs must have."""
        for result in map(self.run, definitions):
            assert result.verdict == "pass", result.summary
            self.check_answer(result)

    def check_answer(self, result: Result) -> None:
        answer = (result.verdict, result.accuracy, result.delegation, result.fusions)
        assert self.answers.setdefault(result.case, answer) == answer, f"{result.verdict}: {result.summary}"

    def check_labs_fault(self, result: Result, words: str) -> None:
        assert (result.verdict, len(self.faults_of(result))) == ("infra_error", 3), result.summary
        assert words in result.summary, result.summary
        assert result.diagnostics[0].blame == "lab"


@contextmanager
def on_small_disks(folder: Path, **sizes_mb: int) -> Iterator[HostScene]:
    """Without a disk for `cache`, the lab uses the tests' own cache, which no fault may touch."""
    for name in ("gates", *sizes_mb):
        (folder / name).mkdir(parents=True)
    disks = [str(each) for name, size_mb in sizes_mb.items() for each in (folder / name, size_mb)]
    launcher = [
        "unshare",
        "--user",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        f'{MOUNT}; exec "$@"',
        "sh",
        *disks,
        "--",
    ]
    settings = SETTINGS | {"TMPDIR": str(folder / "tmp")}
    if "cache" in sizes_mb:
        settings["HEXRIG_CACHE"] = str(folder / "cache")
    with running_lab(folder / "home", launcher, **settings) as lab:
        yield HostScene(lab, folder)
