"""hexrig as its users run it: real processes, real SDKs."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.running import HEXRIG
from hexrig.client import Client
from hexrig.job import JobRequest
from tests.servers.redis import running_redis
from tests.waiting import PATIENCE_S, wait_for

__all__ = ["lab"]

TOKEN = "end-to-end-secret"


def hexrig(*arguments, **environment):
    command = [*HEXRIG, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=PATIENCE_S, check=False
    )


class Lab:
    """A running `hexrig up`."""

    def __init__(self, home, process, url):
        self.home = Path(home)
        self.process = process
        self.url = url
        self.client = Client(url, TOKEN)

    def hexrig(self, *arguments):
        return hexrig(*arguments, HEXRIG_URL=self.url, HEXRIG_TOKEN=TOKEN)

    def submit(self, *cases, **fields):
        request = {"cases": list(cases), "precisions": ["8a8w"], "sdks": ["2.51.0"]} | fields
        return self.client.submit(JobRequest.model_validate(request)).id

    def results(self, job_id):
        wait_for(lambda: self.client.job(job_id).state.has_ended, f"the job {job_id}")
        job = self.client.job(job_id)
        assert job.state == "finished", job.reason
        return self.client.results(job_id)

    def run(self, *cases, **fields):
        return self.results(self.submit(*cases, **fields))

    def attempts(self, result):
        return self.client.attempts(result.id)


@contextmanager
def running_lab(home, launcher=(), **environment):
    environment = os.environ | {"HEXRIG_HOME": str(home), "HEXRIG_TOKEN": TOKEN} | environment
    command = [*launcher, *HEXRIG, "up", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as up:
        try:
            url = next(match[1] for line in up.stdout if (match := re.search(r"API +(\S+)", line)))
            lab = Lab(home, up, url)
            with lab.client:
                yield lab
        finally:
            up.terminate()


@pytest.fixture(scope="session")
def lab(tmp_path_factory, postgresql):
    """Shared, as its warm process takes many seconds to start. It is on PostgreSQL and Redis.

    A test that changes toolchains, or stops the service, starts its own, on SQLite and the folder broker.
    """
    with running_redis() as broker:
        servers = {"HEXRIG_DATABASE_URL": postgresql.url(postgresql.new_database()), "HEXRIG_BROKER_URL": broker}
        with running_lab(tmp_path_factory.mktemp("lab"), **servers) as lab:
            yield lab


def case(name, forward, inputs="(torch.randn(4, 16),)", init="pass", arguments="x", before="", after=""):
    """A case file, from the bodies of its functions. Statements are separated by `; ` or by newlines."""

    def indented(body):
        return body.replace("\n", "\n        ")

    source = f"""import torch
{before}

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        {indented(init)}

    def forward(self, {arguments}):
        {indented(forward)}

def inputs():
    return {inputs}
{after}
"""
    return {"id": name, "source": source}
