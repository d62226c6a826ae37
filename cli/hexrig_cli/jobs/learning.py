"""`hexrig cases learn`: finds out which of the backend's code each case reaches."""

import json
from pathlib import Path

from hexrig.errors import LabError
from hexrig.job import JobRequest, JobState
from hexrig.reach import Reach
from hexrig.runtime.settings import load_settings
from hexrig.values.counts import counted
from hexrig_cli.embedded.connection import connect
from hexrig_cli.jobs.job_run import follow_or_cancel
from hexrig_cli.output.files import asked_for, write_text
from hexrig_cli.output.terminal import say

LEARNED_SUITES = ["suite:ops", "suite:fusions", "suite:reports", "suite:blocks"]


def learned_file() -> Path:
    """Gives the path of what was learned on this machine, which takes the place of what comes with hexrig."""
    return load_settings().home / "reach.json"


def learn_reach(request: JobRequest, output: Path | None) -> None:
    """Runs a traced job, and writes down what its cases reached."""
    asked_for({"output": output})
    with connect() as connection:
        job = follow_or_cancel(connection.client, connection.client.submit(request))
        reach = connection.client.reach(job.id)
    if job.state is JobState.CANCELLED or not reach.code:
        raise LabError(job.reason or f"no cell of the job {job.id} was traced")
    path = output or learned_file()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_text(path, as_file(reach))
    say(f"{counted(len(reach.cases), 'case')} reach {counted(len(reach.code), 'file')} of the backend; see {path}")


def as_file(reach: Reach) -> str:
    """Writes JSON with a line for each file of the backend, and without line numbers, which hold for one build only."""
    text = json.dumps(reach.model_dump(mode="json", exclude={"lines"}), separators=(",", ":"))
    return text.replace('}},"', '}},\n"').replace('],"', '],\n"') + "\n"
