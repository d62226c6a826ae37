"""`hexrig hunt`: search for the faults that nobody has written a case for."""

from typing import Annotated

import typer

from hexrig.errors import InputError
from hexrig_cli.output import completion
from hexrig_cli.output.report_options import Json, Repeated

MAX_ID = 2**31 - 1

app = typer.Typer()
HuntId = Annotated[int, typer.Argument(metavar="HUNT", min=0, max=MAX_ID)]


@app.callback(invoke_without_command=True)
def hunt(
    context: typer.Context,
    sdk: Annotated[Repeated, typer.Option(help="Give two to hunt for what differs. [default: latest]")] = None,
    build: Annotated[Repeated, typer.Option(help="Give two to hunt for what differs. [default: the service's]")] = None,
    soc: Annotated[Repeated, typer.Option(help="[default: SM8650]", autocompletion=completion.socs)] = None,
    precision: Annotated[
        Repeated,
        typer.Option(help="Several take turns. [default: fp16 and 8a8w]", autocompletion=completion.precisions),
    ] = None,
    budget: Annotated[str, typer.Option(help="How long to work, such as 600, 10m or 1h.")] = "10m",
    seed: Annotated[int, typer.Option(help="The same seed draws the same cases.")] = 0,
    run_on: Annotated[str, typer.Option(help="emulator, device or none.")] = "emulator",
    pool: Annotated[str | None, typer.Option(help="Only this pool's phones.")] = None,
    tag: Annotated[Repeated, typer.Option(help="Only phones with this tag.")] = None,
    catalogue: Annotated[
        bool, typer.Option(help="Without it, draw from OpInfo alone and run no built-in case.")
    ] = True,
    wait: Annotated[bool, typer.Option(help="Wait, and show what it finds.")] = True,
    json: Json = None,
) -> None:
    """Draw cases, and confirm, reduce and file the faults that they show. Ctrl-C cancels, and keeps what was found.

    Exit status: 0 it finished, whatever it found; 3 it failed or was cancelled.
    """
    if context.invoked_subcommand:
        return
    from hexrig.hunt import HuntRequest
    from hexrig.values.durations import seconds_in
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.faults.fault_output import follow_hunt, report_hunt
    from hexrig_cli.jobs.job_arguments import listed, validated
    from hexrig_cli.output.files import check_writable

    lists = {"sdks": sdk, "builds": build, "socs": soc, "precisions": precision, "tags": tag}
    fields = {
        "budget_s": seconds_in(budget, "--budget", bare_unit="s"),
        "seed": seed,
        "run_on": run_on.strip().lower(),
        "pool": pool,
        "from_catalogue": catalogue,
    }
    request = validated(HuntRequest, fields | {name: listed(values) for name, values in lists.items()})
    check_writable(json)
    with connect() as connection:
        if connection.is_transient and not wait:
            raise InputError("no service is up, and this command's own would end with it", "--no-wait")
        found = connection.client.start_hunt(request)
        found = follow_hunt(connection.client, found) if wait else found
    raise typer.Exit(report_hunt(found, json))


@app.command()
def show(
    hunt_id: HuntId, wait: Annotated[bool, typer.Option(help="Wait for its end.")] = False, json: Json = None
) -> None:
    """Show what a hunt has found. With --wait, one that was interrupted goes on."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.faults.fault_output import follow_hunt, report_hunt
    from hexrig_cli.output.files import check_writable

    check_writable(json)
    with connect() as connection:
        found = connection.client.hunt(hunt_id)
        found = follow_hunt(connection.client, found) if wait else found
    raise typer.Exit(report_hunt(found, json))


@app.command("list")
def list_hunts(limit: Annotated[int, typer.Option(min=1, max=10_000)] = 20) -> None:
    """List the hunts, newest first."""
    from itertools import islice

    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.faults.fault_output import hunt_line
    from hexrig_cli.output.terminal import say

    with connect() as connection:
        say("\n".join(map(hunt_line, islice(connection.client.hunts(), limit))) or "There is no hunt yet.")


@app.command()
def cancel(hunt_id: HuntId) -> None:
    """Stop a hunt. What it has filed is kept."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.faults.fault_output import hunt_line
    from hexrig_cli.output.terminal import say

    with connect() as connection:
        say(hunt_line(connection.client.cancel_hunt(hunt_id)))
