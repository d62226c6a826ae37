"""`hexrig jobs`: lists, follows, reports, cancels and reruns jobs."""

from itertools import islice
from typing import Annotated

import typer

from hexrig_cli.output.report_options import Csv, Json, Junit, Markdown, NoWait

app = typer.Typer(help="List, follow, cancel, rerun and delete jobs.", no_args_is_help=True)

JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]


@app.command("list")
def list_jobs(
    state: Annotated[list[str] | None, typer.Option(help="queued, running, finished or cancelled.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="KEY=VALUE.")] = None,
    name: Annotated[str | None, typer.Option(help="A part of the name.")] = None,
    search: Annotated[str, typer.Option(help="Words in the name, the id, the labels or the cases.")] = "",
    submitter: Annotated[str | None, typer.Option(help="A token's name.")] = None,
    concurrency_group: str | None = None,
    since: Annotated[str | None, typer.Option(help="A day or a time in UTC, such as 2026-01-31.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    json: Json = None,
) -> None:
    """List jobs, newest first."""
    from hexrig.job import JobFilter
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import listed, validated
    from hexrig_cli.jobs.job_tables import print_jobs
    from hexrig_cli.output.files import STDOUT, write_json

    states = [each.lower() for each in listed(state) or ()]
    fields = {"state": states, "label": label, "name": name, "submitter": submitter, "since": since}
    which = validated(JobFilter, fields | {"concurrency_group": concurrency_group, "search": search})
    with connect() as connection:
        found = list(islice(connection.client.jobs(which), limit + 1))
    if json:
        write_json(json, {"items": [job.model_dump(mode="json") for job in found[:limit]], "next": None})
    if json != STDOUT:
        print_jobs(found[:limit], has_more=len(found) > limit)


@app.command()
def show(job_id: JobId, json: Json = None) -> None:
    """Show a job's state and counts."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_tables import print_job
    from hexrig_cli.output.files import STDOUT, write_json

    with connect() as connection:
        job = connection.client.job(job_id)
    if json:
        write_json(json, job.model_dump(mode="json"))
    if json != STDOUT:
        print_job(job)


@app.command()
def wait(
    job_id: JobId,
    timeout: Annotated[float | None, typer.Option(min=0, help="Seconds, after which the exit status is 3.")] = None,
    json: Json = None,
    junit: Junit = None,
    csv: Csv = None,
    markdown: Markdown = None,
) -> None:
    """Wait for a job, and report and exit as `hexrig run` does. Ctrl-C leaves the job running."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_run import follow, job_files, report_job

    files = job_files(json, junit, csv, markdown)
    with connect() as connection:
        job = follow(connection.client, connection.client.job(job_id), timeout)
        raise typer.Exit(report_job(connection, job, files))


@app.command()
def report(job_id: JobId, json: Json = None, junit: Junit = None, csv: Csv = None, markdown: Markdown = None) -> None:
    """Report a job as it is now. The exit status is the gate's, and 3 until the job has ended."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_run import job_files, report_job

    files = job_files(json, junit, csv, markdown)
    with connect() as connection:
        raise typer.Exit(report_job(connection, connection.client.job(job_id), files))


@app.command()
def cancel(job_ids: Annotated[list[str], typer.Argument(metavar="JOB...")]) -> None:
    """Stop what is left of jobs. Their results so far are kept."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import say

    with connect() as connection:
        for job in [connection.client.job(job_id) for job_id in job_ids]:
            say(f"{job.id} is {connection.client.cancel(job.id).state}.")


@app.command()
def delete(job_ids: Annotated[list[str], typer.Argument(metavar="JOB...", help="The jobs' ids.")]) -> None:
    """Delete mistaken jobs with their results, for good. The results before them stand again."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import say

    with connect() as connection:
        for job in [connection.client.job(job_id) for job_id in job_ids]:
            connection.client.delete_job(job.id)
            say(f"{job.id} is deleted.")


@app.command()
def prune(
    older_than_days: Annotated[int, typer.Option(min=1, max=36_500, help="Since the job ended.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only name the jobs.")] = False,
) -> None:
    """Delete the old jobs of which no result is still in use, for good."""
    from hexrig.values.counts import counted
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import say

    with connect() as connection:
        pruned = connection.client.prune_jobs(older_than_days, dry_run)
        for job_id in pruned.jobs:
            if not dry_run:
                connection.client.delete_job(job_id)
            say(job_id)
    done = "Would delete" if dry_run else "Deleted"
    say(f"{done} {counted(len(pruned.jobs), 'job')} of {counted(pruned.cells, 'cell')}.", "bold")


@app.command()
def rerun(
    job_id: JobId,
    failed: Annotated[bool, typer.Option("--failed", help="Only the cells that failed.")] = False,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Only the cells that got no answer.")] = False,
    failures: Annotated[bool, typer.Option("--failures", help="Both --failed and --unfinished.")] = False,
    reuse: Annotated[bool, typer.Option("--reuse", help="Reuse earlier results, instead of running afresh.")] = False,
    no_wait: NoWait = False,
    json: Json = None,
    junit: Junit = None,
    csv: Csv = None,
    markdown: Markdown = None,
) -> None:
    """Run an ended job's cells again as a new job, against the same baseline."""
    from functools import partial

    from hexrig.job import Rerun
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_run import job_files, see_through

    files = job_files(json, junit, csv, markdown, no_wait)
    parts: dict[tuple[bool, bool], Rerun] = {
        (True, True): "failures",
        (True, False): "failed",
        (False, True): "unfinished",
    }
    only = parts.get((failed or failures, unfinished or failures), "all")
    with connect() as connection:
        submit = partial(connection.client.rerun, job_id, only, fresh=not reuse)
        raise typer.Exit(see_through(connection, submit, files, no_wait))
