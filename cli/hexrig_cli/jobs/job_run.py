"""Submits a job, waits for it, and reports it to people and to CI."""

import signal
from collections.abc import Callable
from pathlib import Path

from hexrig.client import Client
from hexrig.errors import InputError
from hexrig.exit_status import ExitStatus
from hexrig.gate import Topic
from hexrig.job import Job, JobRequest
from hexrig.reports.formats import JobFormat
from hexrig.values.counts import counted
from hexrig_cli.embedded.connection import Connection, connect
from hexrig_cli.jobs.own_tests import with_builds_own_tests
from hexrig_cli.output.files import STDOUT, asked_for, write_text
from hexrig_cli.output.gate_tables import print_conclusion, print_findings
from hexrig_cli.output.progress import ProgressDisplay
from hexrig_cli.output.result_tables import print_results
from hexrig_cli.output.terminal import say

INTERRUPTED_STATUS = 130
# No agent can join a service that ends with this command, but its own worker needs time to start.
TRANSIENT_UNSERVED_TIMEOUT_S = 20

JobFiles = dict[JobFormat, Path]


def job_files(
    json: Path | None, junit: Path | None, csv: Path | None, markdown: Path | None, no_wait: bool = False
) -> JobFiles:
    """Gives the reports to write by their formats, once it has checked that they can be written."""
    files: JobFiles = asked_for({"json": json, "junit": junit, "csv": csv, "markdown": markdown})
    if files and no_wait:
        raise InputError(
            f"with --no-wait there is nothing to write yet; give --{next(iter(files))} to `hexrig jobs wait`"
        )
    return files


def run_job(request: JobRequest, files: JobFiles, no_wait: bool = False, idempotency_key: str | None = None) -> int:
    """Connects, submits a job and sees it through, and gives the exit status."""
    with connect() as connection:
        if connection.is_transient and request.unserved_timeout_s is None:
            request = request.model_copy(update={"unserved_timeout_s": TRANSIENT_UNSERVED_TIMEOUT_S})
        request = with_builds_own_tests(request, connection.client)
        return see_through(connection, lambda: connection.client.submit(request, idempotency_key), files, no_wait)


def see_through(connection: Connection, submit: Callable[[], Job], files: JobFiles, no_wait: bool) -> int:
    """Submits a job, waits for it, reports it and gives the exit status.

    If this command is interrupted, the job is cancelled.
    """
    if no_wait:
        if connection.is_transient:
            raise InputError(
                "--no-wait needs a service that outlives this command: start `hexrig up`, or set HEXRIG_URL"
            )
        say(submit().id)
        return ExitStatus.OK
    # CI ends a step with either, and a shell starts a background command with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    job = submit()
    try:
        job = follow(connection.client, job)
    except KeyboardInterrupt:
        report_job(connection, connection.client.cancel(job.id), files)
        return INTERRUPTED_STATUS
    return report_job(connection, job, files)


def follow(client: Client, job: Job, timeout_s: float | None = None) -> Job:
    """Waits for a job while it shows the progress, and gives the job as it then is."""
    say(f"Job {job.id}: {counted(job.cells, 'cell')}", stderr=True)
    with ProgressDisplay() as display:
        return client.wait(job.id, timeout_s, display.show_job)


def follow_or_cancel(client: Client, job: Job) -> Job:
    """Waits for a job that is of no use without this command, and so cancels it on Ctrl-C."""
    try:
        return follow(client, job)
    except KeyboardInterrupt:
        client.cancel(job.id)
        raise


def report_job(connection: Connection, job: Job, files: JobFiles) -> ExitStatus:
    """Writes a job's report files, prints its results and the gate's answer, and gives the exit status."""
    client = connection.client
    for form, path in files.items():
        write_text(path, client.report(job.id, form))
    gate = client.gate(job.id)
    if STDOUT not in files.values():
        results = client.results(job.id)
        print_results(results, with_causes=gate.base is None)
        for count in job.paths:
            say(str(count), "dim")
        print_findings(gate, without=() if gate.base else (Topic.INVALID, Topic.FAILING, Topic.UNANSWERED))
        if results:
            print_conclusion(gate)
    if gate.problem:
        say(gate.problem, "bold", stderr=True)
    elif not connection.is_transient:
        say(f"{client.url}/ui/jobs/{job.id}", stderr=True)
    return gate.exit_status
