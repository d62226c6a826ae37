"""The sources of other releases, to run beside today's: 0.1.0 from git's history, and a made-up next one."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.waiting import PATIENCE_S

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = "fcf39866dc29c2d23bb44be04f49009da3543bc7"
PACKAGES = ("hexrig", "catalogue", "cli", "device_agent", "migrations", "service", "web", "workers")

# What a release typically adds: each line goes in after the text before it.
ADDITIONS = [
    ("hexrig/job.py", "    latency: LatencyRequest | None = None\n", "    colour: str = 'grey'\n"),
    ("hexrig/job.py", "    ended_at: datetime | None\n", "    colour: str = 'grey'\n"),
    ("hexrig/recipe.py", "    shared_buffer: bool = False\n", "    polish: bool = False\n"),
    ("hexrig/case.py", "    graph: tuple[GraphRule, ...] = ()\n", "    mood: str | None = None\n"),
    ("hexrig/toolchain.py", "    wheel: Blob | None = None\n", "    motto: str | None = None\n"),
]


class Source:
    """A folder of hexrig's packages, which run with this interpreter's libraries."""

    def __init__(self, folder):
        self.folder = folder
        paths = [folder, *(folder / name for name in PACKAGES[1:])]
        self._environment = {"PYTHONPATH": os.pathsep.join(map(str, paths))}

    def python(self, *arguments, **environment):
        """Gives the arguments for `subprocess`. -P keeps the working folder's packages out."""
        return {
            "args": [sys.executable, "-P", *map(str, arguments)],
            "env": os.environ | self._environment | environment,
            "text": True,
        }

    def run(self, *arguments, **environment):
        return subprocess.run(
            **self.python(*arguments, **environment), capture_output=True, timeout=PATIENCE_S, check=False
        )


def first_release(folder):
    """It needs a clone with its history: `git fetch --unshallow` mends a shallow one."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", FIRST_RELEASE, *PACKAGES])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return Source(folder)


def next_release(folder):
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file, place, line in ADDITIONS:
        text = (folder / file).read_text()
        assert text.count(place) == 1, f"{file} no longer has {place!r} once"
        (folder / file).write_text(text.replace(place, place + line))
    return Source(folder)
