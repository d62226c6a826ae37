"""`hexrig faults`: the register of faults."""

from pathlib import Path
from typing import Annotated

import typer

from hexrig_cli.faults.hunt import MAX_ID
from hexrig_cli.output.report_options import Json

POLL_INTERVAL_S = 1.0
NO_ANSWER = 3

app = typer.Typer()
Sdk = Annotated[str | None, typer.Option(help="Only faults that show with this SDK.")]
OWNERS = "sdk, lowering, quantizer, export, soc, emulator, phone or undecided"


@app.callback(invoke_without_command=True)
def faults(
    context: typer.Context,
    sdk: Sdk = None,
    owner: Annotated[str | None, typer.Option(help=f"Only this owner's: {OWNERS}.")] = None,
    verdict: Annotated[str | None, typer.Option(help="Only faults with this verdict.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Only those that no built-in case has shown.")] = False,
    json: Json = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a report by owner here; - for stdout.")] = None,
) -> None:
    """List the causes of all stored failures, each with its owner. Silent wrong answers come first."""
    if context.invoked_subcommand:
        return
    from hexrig.fault import FaultFilter
    from hexrig.reports.fault_report import faults_markdown
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.faults.fault_output import print_faults
    from hexrig_cli.jobs.job_arguments import validated
    from hexrig_cli.output.files import STDOUT, asked_for, write_json, write_text

    which = validated(FaultFilter, {"sdk": sdk, "owner": owner, "verdict": verdict, "new": new})
    files = asked_for({"json": json, "markdown": markdown})
    with connect() as connection:
        found = connection.client.faults(which)
    if json:
        write_json(json, {"faults": [fault.model_dump(mode="json") for fault in found]})
    if markdown:
        write_text(markdown, faults_markdown(found))
    if STDOUT not in files.values():
        print_faults(found)


@app.command()
def show(fault: Annotated[int, typer.Argument(min=0, max=MAX_ID)]) -> None:
    """Show a fault, with its smallest case."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.faults.fault_output import print_fault

    with connect() as connection:
        print_fault(connection.client.fault(fault))


@app.command()
def triage(
    job: str,
    brief: Annotated[bool, typer.Option(help="Try no other precision or SoC, and seek no remedies.")] = True,
    budget: Annotated[float, typer.Option(help="Seconds of work for each fault.")] = 900,
    again: Annotated[bool, typer.Option("--again", help="Also the faults that have a triage.")] = False,
    json: Json = None,
) -> None:
    """Triage each of a job's faults once, and list them with their owners. Ctrl-C cancels those that are left."""
    import time

    from hexrig.findings import TriageRequest, TriageState
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.faults.fault_output import print_faults
    from hexrig_cli.jobs.job_arguments import validated
    from hexrig_cli.output.files import STDOUT, check_writable, write_json
    from hexrig_cli.output.terminal import say

    request = validated(TriageRequest, {"budget_s": budget, "again": again, "brief": brief})
    check_writable(json)
    with connect() as connection:
        client = connection.client
        started = client.triage_job(job.strip(), request)
        try:
            for at in range(len(started)):
                while not started[at].state.has_ended:
                    time.sleep(POLL_INTERVAL_S)
                    started[at] = client.triage(started[at].id)
                say(f"{at + 1} of {len(started)}: {started[at].conclusion.summary}", "dim", stderr=True)
        except KeyboardInterrupt:
            started = [client.cancel_triage(each.id) for each in started]
        own = {client.fault_of(each.result).id for each in started}
        found = [fault for fault in client.faults() if fault.id in own]
    if json:
        write_json(json, {"faults": [fault.model_dump(mode="json") for fault in found]})
    if json != STDOUT:
        print_faults(found)
    raise typer.Exit(NO_ANSWER if any(each.state is TriageState.CANCELLED for each in started) else 0)


@app.command()
def export(
    owner: Annotated[str, typer.Argument(help=f"One of {OWNERS}.")],
    sdk: Sdk = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new folder, or a .zip; by default, faults-OWNER.")
    ] = None,
) -> None:
    """Write a folder with a report and a repro for each of an owner's faults."""
    from functools import partial

    from hexrig.fault import FaultFilter
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import validated
    from hexrig_cli.output.files import check_unused, write_archive
    from hexrig_cli.output.terminal import say

    which = validated(FaultFilter, {"sdk": sdk, "owner": owner})
    check_unused(path := output or Path(f"faults-{which.owner}"))
    with connect() as connection:
        write_archive(path, partial(connection.client.save_fault_reports, which=which))
    say(f"Wrote {path}. Its README.md lists the faults.")
