"""`hexrig schedule`: nightly sweeps."""

from pathlib import Path
from typing import Annotated

import typer

from hexrig_cli.output import completion
from hexrig_cli.output.report_options import Repeated

app = typer.Typer(help="Nightly sweeps.", no_args_is_help=True)

Json = Annotated[Path | None, typer.Option(help="Write JSON here.")]


@app.command("edit", help="Change what is given of a schedule. It needs an admin token.")
@app.command("add", help="Add a schedule. It needs an admin token. Options for the job repeat.")
def add_or_edit(
    context: typer.Context,
    name: str,
    cases: Annotated[Repeated, typer.Argument(help="As for `hexrig run`. Files are read now, once.")] = None,
    cron: Annotated[str | None, typer.Option(help="Five fields, such as '30 2 * * *'.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Berlin. [default: UTC]")] = None,
    sdk: Annotated[Repeated, typer.Option(help="A version, latest or all. [default: latest]")] = None,
    soc: Annotated[Repeated, typer.Option(help="[default: SM8650]", autocompletion=completion.socs)] = None,
    precision: Annotated[
        Repeated, typer.Option(help="[default: fp16 and 8a8w]", autocompletion=completion.precisions)
    ] = None,
    option: Annotated[Repeated, typer.Option(help="A recipe's option, as NAME=VALUE.")] = None,
    build: Annotated[str | None, typer.Option(help="[default: the service's]")] = None,
    run_on: Annotated[Repeated, typer.Option(help="emulator, device, both or none. [default: emulator]")] = None,
    pool: Annotated[str | None, typer.Option(help="Only this pool's phones.")] = None,
    tag: Annotated[Repeated, typer.Option(help="Only phones with this tag.")] = None,
    latency: Annotated[bool | None, typer.Option(help="Time the programs on phones.")] = None,
    label: Annotated[Repeated, typer.Option(help="KEY=VALUE, for its jobs.")] = None,
    priority: Annotated[int | None, typer.Option(help="[default: -50]")] = None,
    rerun_every: Annotated[int | None, typer.Option(help="Days in which each cell runs afresh. [default: 7]")] = None,
    on_new_toolchain: Annotated[bool | None, typer.Option(help="Also sweep when a toolchain is added.")] = None,
    triage: Annotated[bool | None, typer.Option(help="Start a triage for each group of new failures.")] = None,
    hunt: Annotated[str | None, typer.Option(help="Also hunt for so long, such as 30m; 0 for no hunt.")] = None,
) -> None:
    """Adds or edits a schedule, by the name under which it was called."""
    from hexrig.values.durations import seconds_in
    from hexrig_cli.jobs.job_arguments import key_values, listed
    from hexrig_cli.nightly.schedule_edit import ScheduleArguments, put_schedule

    job = {
        "sdks": listed(sdk),
        "socs": listed(soc),
        "precisions": listed(precision),
        "builds": [build] if build else None,
        "pool": pool,
        "tags": listed(tag),
        "labels": key_values(label, "--label"),
        "priority": priority,
        "rerun_every": rerun_every,
    }
    hunt_s = None if hunt is None else seconds_in(hunt, "--hunt", bare_unit="s")
    own = {"cron": cron, "timezone": timezone, "on_new_toolchain": on_new_toolchain, "triage": triage, "hunt_s": hunt_s}
    arguments = ScheduleArguments(cases or [], own, job, option, listed(run_on), latency)
    put_schedule(name, arguments, is_new=context.info_name == "add")


@app.command("list")
def list_schedules(json: Json = None) -> None:
    """List the schedules, each with its next time and its last news."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.nightly.schedule_output import print_schedules, show_or_write

    with connect() as connection:
        show_or_write(connection.client.schedules(), print_schedules, json)


@app.command()
def show(name: str, json: Json = None) -> None:
    """Show a schedule, its next times, and its last sweep's news."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.nightly.schedule_output import print_schedule, show_or_write

    with connect() as connection:
        show_or_write(connection.client.schedule(name), print_schedule, json)


@app.command()
def run(
    name: str, wait: Annotated[bool, typer.Option(help="Wait, and show the news.")] = True, json: Json = None
) -> None:
    """Start a sweep now. Ctrl-C stops the waiting, not the sweep.

    Exit status: 0 nothing broke, 1 new failures, 3 the sweep or some of its cells gave no answer.
    """
    from hexrig_cli.nightly.sweep_run import run_sweep

    raise typer.Exit(run_sweep(name, wait, json))


@app.command()
def cancel(name: str) -> None:
    """Cancel the schedule's running sweep."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import say

    with connect() as connection:
        running = connection.client.schedule(name).running
        sweep = running and connection.client.cancel_sweep(running.id)
    say(f"The sweep {sweep.id} is {sweep.state}." if sweep else "No sweep is running.")


@app.command()
def pause(name: str) -> None:
    """Start no more sweeps. The times that pass are not made up for."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.nightly.schedule_output import print_schedules

    with connect() as connection:
        print_schedules([connection.client.pause_schedule(name)])


@app.command()
def resume(name: str) -> None:
    """End a pause."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.nightly.schedule_output import print_schedules

    with connect() as connection:
        print_schedules([connection.client.resume_schedule(name)])


@app.command()
def remove(name: str) -> None:
    """Remove a schedule. Its sweeps and their results are kept."""
    from hexrig_cli.embedded.connection import connect

    with connect() as connection:
        connection.client.remove_schedule(name)


@app.command()
def sweeps(
    name: Annotated[str | None, typer.Argument(help="Only this schedule's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 20,
    json: Json = None,
) -> None:
    """List sweeps, newest first."""
    from itertools import islice

    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.nightly.schedule_output import print_sweeps, show_or_write

    with connect() as connection:
        found = list(islice(connection.client.sweeps(name), limit))
        if name and not found:
            connection.client.schedule(name)
    show_or_write(found, print_sweeps, json)


@app.command()
def news(sweep_id: Annotated[int, typer.Argument(metavar="SWEEP")], json: Json = None) -> None:
    """Show a sweep's news."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.nightly.schedule_output import print_sweep, show_or_write

    with connect() as connection:
        show_or_write(connection.client.sweep(sweep_id), print_sweep, json)
