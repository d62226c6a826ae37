"""Follows docs/tutorial.md, and checks that its commands print what it shows.

A code block marked `file=NAME` is saved under that name, and a `console` block is run. A command must exit with 0,
unless an `echo $?` after it shows another status.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from hexrig.runtime.settings import load_settings
from tests.waiting import PATIENCE_S

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
# What differs between hosts or runs, and what stands in for it. Other numbers must be as shown.
VARYING = {
    r"\b[0-9a-f]{12}\b": "JOB",
    r"(?<=127\.0\.0\.1:)\d+": "PORT",
    r"-?[\d.]+(?= (dB|s)\b)|(?<!\S)-?\d+\.\d(?!\S)": "FIGURE",
    r"(?<=\(float )-?[\d.]+(?=\))": "FIGURE",
    # Which of the seeded inputs are negative depends on torch's kernels for the host's CPU.
    r"\d+(?= of \d+ elements| wrong integers)|(?<=first at )\[.*?\]": "ELEMENTS",
    r"─+": "─",
    r" +": " ",
}


@dataclass
class File:
    name: str
    text: str


@dataclass
class Command:
    line: str
    shown: str
    status: int = 0


def steps_of(markdown):
    steps = []
    for info, text in re.findall(r"^```(.*?)\n(.*?)^```$", markdown, re.MULTILINE | re.DOTALL):
        if info != "console":
            assert " file=" in info, f"this block is neither run nor saved:\n{text}"
            steps.append(File(info.partition(" file=")[2], text))
            continue
        for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            line, _, shown = entry.partition("\n")
            if line == "echo $?":
                steps[-1].status = int(shown)
            else:
                steps.append(Command(line, shown))
    return steps


def steady_lines(text):
    for pattern, stand_in in VARYING.items():
        text = re.sub(pattern, stand_in, text)
    return [line.strip() for line in text.splitlines()]


def is_shown_by(printed, shown):
    """A `…` stands for any lines if it has a line to itself, and otherwise for any part of its line."""
    pattern = "".join(
        r"(.*\n)*" if line == "…" else re.escape(line).replace("…", ".*") + r"\n" for line in steady_lines(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in steady_lines(printed))))


@contextmanager
def terminal(script, folder):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HEXRIG_CACHE": str(load_settings().cache),
        "PYTHONIOENCODING": "utf-8",
    }
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(["bash", "-c", script], cwd=folder, env=environment, **output) as process:
        try:
            yield process
        finally:
            process.terminate()


def until_service_is_up(process):
    printed = ""
    while "Ctrl-C" not in printed and (line := process.stdout.readline()):
        printed += line
    return printed


@pytest.mark.real
def test_commands_print_and_exit_as_shown(tmp_path):
    exports = ""
    with ExitStack() as service:
        for step in steps_of(TUTORIAL.read_text(encoding="utf-8")):
            if isinstance(step, File):
                (tmp_path / step.name).write_text(step.text, encoding="utf-8")
                continue
            if step.line.startswith("hexrig up"):
                process = service.enter_context(terminal(f"{exports}exec {step.line}", tmp_path))
                printed, status = until_service_is_up(process), process.poll() or 0
            else:
                with terminal(exports + step.line, tmp_path) as process:
                    printed, status = process.communicate(timeout=PATIENCE_S)[0], process.returncode
            assert status == step.status, f"$ {step.line}\n{printed}"
            assert is_shown_by(printed, step.shown), f"$ {step.line}\n{printed}\nThe tutorial shows:\n{step.shown}"
            if step.line.startswith("export "):
                exports += f"{step.line}\n"


def test_tutorial_has_a_case_file_and_commands_that_pass_fail_and_are_refused():
    steps = steps_of(TUTORIAL.read_text(encoding="utf-8"))
    assert [step.name for step in steps if isinstance(step, File)] == ["scores.py"]
    assert {step.status for step in steps if isinstance(step, Command)} == {0, 1, 2}


SHOWN = "Job 9686b8122bda: 1 cell\n…\nscores  pass 41 dB\nfixed from 2.48.40, in …\n"


@pytest.mark.parametrize(
    ("old", "new", "is_accepted"),
    [
        ("9686b8122bda", "0123456789ab", True),
        ("41 dB", "39 dB", True),
        ("Cells 1/1\n", "", True),
        ("pass", "mismatch", False),
        ("1 cell", "2 cells", False),
        ("2.48.40", "2.50.40", False),
        ("scores pass 41 dB\n", "", False),
        ("in 3 s\n", "in 3 s\nOne more line\n", False),
    ],
)
def test_output_may_differ_only_in_ids_figures_and_what_is_left_out(old, new, is_accepted):
    printed = "Job 9686b8122bda: 1 cell\nCells 1/1\nscores pass 41 dB\nfixed from 2.48.40, in 3 s\n"
    assert is_shown_by(printed.replace(old, new), SHOWN) is is_accepted
