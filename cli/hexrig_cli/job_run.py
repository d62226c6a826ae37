"""Submits a job, waits for it, and reports it to people and to CI."""

import signal
from pathlib import Path

from hexrig.client import Client
from hexrig.exit_status import ExitStatus, status_of_change, status_of_result, worst
from hexrig.job import Job, JobRequest, JobState
from hexrig.junit import junit_xml
from hexrig.toolchain import ToolchainState
from hexrig_cli.connection import connect
from hexrig_cli.output_files import STDOUT, check_writable, write_json, write_text
from hexrig_cli.progress import ProgressDisplay
from hexrig_cli.tables import print_changes, print_results
from hexrig_cli.terminal import say

INTERRUPTED_STATUS = 130
# No agent can join a service that ends with this command, but its own worker needs time to start.
TRANSIENT_UNSERVED_TIMEOUT_S = 20


def run_job(request: JobRequest, json: Path | None, junit: Path | None) -> int:
    check_writable(json, junit)
    # CI ends a step with either, and a shell starts a background command with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with connect() as connection:
        client = connection.client
        if connection.is_transient and request.unserved_timeout_s is None:
            request = request.model_copy(update={"unserved_timeout_s": TRANSIENT_UNSERVED_TIMEOUT_S})
        job = client.submit(request)
        was_interrupted = False
        try:
            job = follow(client, job)
        except KeyboardInterrupt:
            job, was_interrupted = client.cancel(job.id), True
        results = client.results(job.id)
        if json:
            write_json(
                json,
                {"job": job.model_dump(mode="json"), "results": [r.model_dump(mode="json") for r in results]},
            )
        if STDOUT not in (json, junit):
            print_results(results)
        changes = client.changes(job.id) if job.baseline else None

    if junit:
        write_text(junit, junit_xml(job, results, changes))
    if changes and STDOUT not in (json, junit):
        say(f"\nAgainst {job.baseline}:", "bold")
        print_changes(changes)
    statuses = [*map(status_of_result, results)] if changes is None else [*map(status_of_change, changes)]
    if job.state is JobState.CANCELLED:
        say(job.reason or f"The job {job.id} was cancelled; the results so far are kept.", "bold", stderr=True)
        is_refused = any(toolchain.state is ToolchainState.REFUSED for toolchain in job.toolchains)
        statuses.append(ExitStatus.BAD_INPUT if is_refused else ExitStatus.LAB_FAILED)
    elif not connection.is_transient:
        say(f"{client.url}/ui/jobs/{job.id}", stderr=True)
    return INTERRUPTED_STATUS if was_interrupted else worst(statuses)


def follow(client: Client, job: Job) -> Job:
    say(f"Job {job.id}: {job.cells} cell{'' if job.cells == 1 else 's'}", stderr=True)
    with ProgressDisplay() as display:
        return client.wait(job.id, on_progress=display.show_job)
