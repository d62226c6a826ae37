"""Runs cases on the emulator and on a virtual phone, and says where their verdicts or output bytes differ."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.running import HEXRIG
from hexrig.observation import CompileObservation, ExecuteObservation, Tensor
from hexrig.result import Result
from tests.adb_lab.fixtures import SDK_VERSION
from tests.end_to_end.fixtures import TOKEN, Lab, running_lab
from tests.end_to_end.test_triage import with_sdk
from tests.releases.sources import ROOT
from tests.waiting import wait_for

SOC = "SM8650"
MAKE_PROGRAM = (
    "import torch; from tests.end_to_end.make_uploads import save_forward_second as save; save(torch.randn(4, 8))"
)


@dataclass(frozen=True)
class Seen:
    """What one executor made of a cell. A tensor's record holds its type and the SHA-256 of its bytes."""

    result: Result
    program: str | None
    outputs: tuple[tuple[Tensor, ...], ...]

    @classmethod
    def of(cls, lab: Lab, result_id: int) -> "Seen":
        result, program = lab.client.result(result_id), None
        outputs: tuple[tuple[Tensor, ...], ...] = ()
        for attempt in lab.attempts(result):
            if isinstance(seen := attempt.observation, CompileObservation):
                program = seen.program.digest if seen.program else None
            elif isinstance(seen, ExecuteObservation):
                outputs = seen.outputs
        return cls(result, program, outputs)


@dataclass(frozen=True)
class Pair:
    """One cell on the emulator and on the phone."""

    emulator: Seen
    phone: Seen

    @property
    def differences(self) -> list[str]:
        ours, theirs = self.emulator.result, self.phone.result
        is_wrong = {
            f"emulator {ours.verdict}, phone {theirs.verdict}": ours.verdict != theirs.verdict,
            "the lab failed": "infra_error" in (ours.verdict, theirs.verdict),
            "the output bytes differ": self.emulator.outputs != self.phone.outputs,
            "it did not go through adbd": ours.executor == "emulator" and theirs.executor != "virtual",
        }
        return [what for what, holds in is_wrong.items() if holds]

    def __str__(self) -> str:
        summaries = (f"emulator: {self.emulator.result.summary}", f"phone: {self.phone.result.summary}")
        return "\n  ".join([f"{self.phone.result.case}: {'; '.join(self.differences)}", *summaries])


def awkward_cases(folder: Path) -> list[Path | str]:
    """Lists the programs that are awkward for a runner, and writes the ready one among them into the folder."""
    making = with_sdk(SDK_VERSION) | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", MAKE_PROGRAM], cwd=folder, env=making, check=True)
    cases = ROOT / "tests/end_to_end"
    files = [*cases.glob("phone_cases/*.py"), cases / "fault_cases/state.py", folder / "forward-second.pte"]
    return [*files, "op/cat/empty-part"]


@contextmanager
def virtual_phone(lab: Lab) -> Iterator[subprocess.Popen[bytes]]:
    """Runs what `make virtual-phone` does, for the block."""
    with subprocess.Popen([sys.executable, "-m", "tests.adb_lab"], cwd=ROOT, env=_environment(lab)) as phone:
        try:
            wait_for(lambda: phone.poll() is not None or lab.client.devices(), "the phone is listed")
            assert phone.returncode is None, "the virtual phone did not start"
            yield phone
        finally:
            phone.terminate()


def _environment(lab: Lab) -> dict[str, str]:
    return os.environ | {"HEXRIG_URL": lab.url, "HEXRIG_TOKEN": TOKEN}


def _run(lab: Lab, cases: Sequence[Path | str], precision: str, run_on: str) -> dict[str, Seen]:
    choices = ["--precision", precision, "--sdk", SDK_VERSION, "--soc", SOC, "--run-on", run_on, "--json", "-"]
    command = [*HEXRIG, "run", *map(str, cases), *choices]
    done = subprocess.run(command, env=_environment(lab), capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    return {each["case"]: Seen.of(lab, each["id"]) for each in json.loads(done.stdout)["results"]}


def compare(lab: Lab, cases: Sequence[Path | str], precision: str) -> list[Pair]:
    """Runs the cases both ways. The second job reuses the first one's programs."""
    on_emulator, on_phone = (_run(lab, cases, precision, run_on) for run_on in ("emulator", "device"))
    assert on_emulator
    assert on_emulator.keys() == on_phone.keys()
    return [Pair(seen, on_phone[case]) for case, seen in on_emulator.items()]


def tally(pairs: Sequence[Pair]) -> str:
    """Counts the cells that differ, those that ran, their output tensors and their verdicts."""
    ran = [pair for pair in pairs if pair.phone.result.executor == "virtual"]
    same = sum(pair.phone.program == pair.emulator.program for pair in ran)
    tensors = sum(len(sample) for pair in ran for sample in pair.phone.outputs)
    verdicts = Counter(pair.phone.result.verdict for pair in pairs).most_common()
    return (
        f"{len(pairs)} cells, {sum(bool(pair.differences) for pair in pairs)} differ; "
        f"{len(ran)} ran through adbd, {same} of them the emulator's very program, and gave {tensors} tensors\n"
        f"  {', '.join(f'{count} {verdict}' for verdict, count in verdicts)}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.agreement.through_adb")
    parser.add_argument("cases", nargs="*", default=["suite:ops"], help="As for `hexrig run`.")
    parser.add_argument("--precision", default="8a8w")
    parser.add_argument("--keep", type=Path, help="A new folder for the service's home.")
    arguments = parser.parse_args()
    differ = False
    with tempfile.TemporaryDirectory(prefix="hexrig-through-adb-") as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        groups = [
            ("awkward programs", awkward_cases(folder), "fp16"),
            (" ".join(arguments.cases), arguments.cases, arguments.precision),
        ]
        with running_lab(folder / "home") as lab, virtual_phone(lab):
            for name, cases, precision in groups:
                started, pairs = time.monotonic(), compare(lab, cases, precision)
                different = [pair for pair in pairs if pair.differences]
                took = f"in {time.monotonic() - started:.0f} s"
                print(*different, f"{name} at {precision}, {took}: {tally(pairs)}", sep="\n", flush=True)
                differ |= bool(different)
    return int(differ)


if __name__ == "__main__":
    sys.exit(main())
