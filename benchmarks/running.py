"""Runs `hexrig up` or `hexrig serve` in a new home, for the length of a benchmark."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psutil

from hexrig.client import Client
from hexrig.job import JobRequest
from hexrig.result import Result

HEXRIG = [sys.executable, "-m", "hexrig_cli"]


@dataclass(frozen=True)
class Running:
    """A service that a benchmark has started, with a client and an admin's token for it."""

    process: psutil.Process
    client: Client
    token: str

    def run(self, **request: Any) -> list[Result]:
        """Runs a job to its end and gives its results. It raises unless every cell has a conclusive one."""
        job = self.client.wait(self.client.submit(JobRequest.model_validate(request)).id)
        results = self.client.results(job.id)
        if len(results) != job.cells or not all(result.verdict.is_conclusive for result in results):
            raise RuntimeError(f"the job did not run in full: {job.reason or job.verdicts}")
        return results


@contextmanager
def running(command: str = "up") -> Iterator[Running]:
    """Starts the command on a free port, and stops it when the block ends."""
    token = secrets.token_hex()
    with tempfile.TemporaryDirectory() as home:
        environment = {name: value for name, value in os.environ.items() if name != "HEXRIG_URL"}
        environment |= {"HEXRIG_HOME": home, "HEXRIG_TOKEN": token}
        arguments = [*HEXRIG, command, "--port", "0"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=environment) as process:
            try:
                address = next(m[0] for line in process.stdout or () if (m := re.search(r"127\.0\.0\.1:\d+", line)))
                with Client(f"http://{address}", token) as client:
                    yield Running(psutil.Process(process.pid), client, token)
            finally:
                process.terminate()


def report(what: str, figure: str, target: str = "") -> None:
    """Prints one figure, with its target if it has one."""
    print(f"  {what:<58} {figure}{f'   (target: {target})' if target else ''}", flush=True)


def own_mb(process: psutil.Process) -> float:
    """Gives a process's resident memory without the pages of files, which the kernel may drop at any time."""
    memory = process.memory_info()
    return float(memory.rss - memory.shared) / 2**20
