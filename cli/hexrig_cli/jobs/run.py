"""`hexrig run`: submit a job, follow it, and report."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from hexrig_cli.output import completion
from hexrig_cli.output.report_options import Csv, FailOnDrift, Included, Json, Junit, Markdown, NoWait, Repeated


def run(
    cases: Annotated[
        list[str],
        typer.Argument(
            help="Ids, globs, suites, ops, case files, .pt2, .pte, job files or folders of cases.",
            autocompletion=completion.suites,
        ),
    ],
    sdk: Annotated[Repeated, typer.Option(help="A QNN SDK's version. [default: latest]")] = None,
    soc: Annotated[Repeated, typer.Option(help="[default: SM8650]", autocompletion=completion.socs)] = None,
    precision: Annotated[
        Repeated, typer.Option(help="[default: fp16 and 8a8w]", autocompletion=completion.precisions)
    ] = None,
    build: Annotated[Repeated, typer.Option(help="A build's name, or an ExecuTorch release's version.")] = None,
    option: Annotated[
        Repeated, typer.Option(help="A recipe's option, as NAME=VALUE. Give one twice to sweep it.")
    ] = None,
    include: Included = None,
    method: Annotated[str | None, typer.Option(help="The method to run, of a .pte that has several.")] = None,
    run_on: Annotated[str | None, typer.Option(help="emulator, device or none. [default: emulator]")] = None,
    baseline: Annotated[str | None, typer.Option(help="A selector. Fail only on what is worse than there.")] = None,
    fill_baseline: Annotated[bool, typer.Option("--fill-baseline", help="Run the cells that it lacks.")] = False,
    known_issues: Annotated[list[Path] | None, typer.Option(help="A file of known issues, for this job.")] = None,
    fail_on_drift: FailOnDrift = False,
    confirm: Annotated[bool | None, typer.Option(help="Run new failures again. [default: with a baseline]")] = None,
    concurrency_group: Annotated[str | None, typer.Option(help="Cancel your older jobs of this group.")] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="Join the job that has this key, if any.")] = None,
    name: Annotated[str | None, typer.Option(help="The job's name.")] = None,
    label: Annotated[Repeated, typer.Option(help="KEY=VALUE.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no earlier result.")] = False,
    rerun_every: Annotated[int | None, typer.Option(help="Days in which each cell is run afresh once.")] = None,
    plain: Annotated[bool, typer.Option("--plain", help="Share no work between cells.")] = False,
    timeout: Annotated[float | None, typer.Option(help="Seconds for each stage of a cell.")] = None,
    memory: Annotated[str | None, typer.Option(help="Resident memory for a cell, in MB or as 8G.")] = None,
    priority: Annotated[int | None, typer.Option(help="From -100 to 100; higher goes first. [default: 0]")] = None,
    queue_timeout: Annotated[float | None, typer.Option(help="Seconds that cells may wait for their turn.")] = None,
    serial: Annotated[str | None, typer.Option(help="Only this phone.")] = None,
    tag: Annotated[Repeated, typer.Option(help="Only phones with this tag.")] = None,
    pool: Annotated[str | None, typer.Option(help="Only this pool's phones.")] = None,
    runtime_sdk: Annotated[str | None, typer.Option(help="The SDK that phones run the programs with.")] = None,
    latency: Annotated[bool, typer.Option("--latency", help="Time the programs on phones.")] = False,
    latency_option: Annotated[Repeated, typer.Option(help="NAME=VALUE, such as per_op=true.")] = None,
    no_wait: NoWait = False,
    json: Json = None,
    junit: Junit = None,
    csv: Csv = None,
    markdown: Markdown = None,
) -> None:
    """Run cases and wait for their verdicts.

    Repeat --sdk, --soc, --precision, --build, --option, --include, --label, --tag, --known-issues or --latency-option
    to give several.

    Exit status: 0 all is well, 1 a failure, 2 bad input or an invalid case, 3 the lab failed.
    """
    from hexrig.inputs.known_issue_file import load_known_issues
    from hexrig.values.memory import refuse_unmarked_gigabytes
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.case_arguments import case_arguments
    from hexrig_cli.jobs.job_arguments import job_request, key_values, listed
    from hexrig_cli.jobs.job_run import job_files, run_job

    refuse_unmarked_gigabytes(memory, "--memory")
    given = case_arguments(cases, include)
    if method is not None:
        given.pick_method(method)
    fields = {
        "name": name,
        "labels": key_values(label, "--label"),
        "cases": given.entries,
        "precisions": listed(precision),
        "socs": listed(soc),
        "sdks": listed(sdk),
        "builds": listed(build),
        "run_on": run_on,
        "baseline": baseline,
        "fill_baseline": fill_baseline,
        "known_issues": [issue for path in known_issues or () for issue in load_known_issues(path)] or None,
        "fail_on_drift": fail_on_drift,
        "concurrency_group": concurrency_group,
        "fresh": fresh,
        "rerun_every": rerun_every,
        "plain": plain,
        "timeout_s": timeout,
        "memory_mb": memory,
        "priority": priority,
        "queue_timeout_s": queue_timeout,
        "serial": serial,
        "tags": listed(tag),
        "pool": pool,
        "runtime_sdk": runtime_sdk,
        "latency": key_values(latency_option, "--latency-option") if latency or latency_option else None,
    }
    defaults = given.job_fields | ({} if confirm is None else {"confirm": confirm})
    request = job_request(defaults, fields, option)
    files = job_files(json, junit, csv, markdown, no_wait)
    with ExitStack() as stack:
        if given.uploads.contents:
            # Held until the job ends, so that an embedded service starts only once.
            given.upload(stack.enter_context(connect()).client)
        status = run_job(request, files, no_wait, idempotency_key)
    raise typer.Exit(status)
