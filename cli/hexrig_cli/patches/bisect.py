"""`hexrig bisect`: finds the commit that broke a cell."""

from pathlib import Path
from typing import Annotated

import typer

from hexrig_cli.output import completion
from hexrig_cli.output.report_options import Included, Repeated

app = typer.Typer()


@app.command()
def bisect(
    case: Annotated[str, typer.Argument(help="One case: its id, or its file.")],
    good: Annotated[str, typer.Option(help="A git revision at which the cell is well.")],
    bad: Annotated[str, typer.Option(help="A later one at which it fails.")] = "HEAD",
    checkout: Annotated[Path, typer.Option(help="A checkout of ExecuTorch. It is only read.")] = Path(),
    python: Annotated[Path | None, typer.Option(help="The environment that its changes are laid over.")] = None,
    sdk: Annotated[str | None, typer.Option(help="[default: latest]")] = None,
    soc: Annotated[str | None, typer.Option(help="[default: SM8650]", autocompletion=completion.socs)] = None,
    precision: Annotated[
        str | None,
        typer.Option(help="[default: the first of fp16 and 8a8w that broke]", autocompletion=completion.precisions),
    ] = None,
    option: Annotated[Repeated, typer.Option(help="A recipe's option, as NAME=VALUE.")] = None,
    include: Included = None,
    run_on: Annotated[str | None, typer.Option(help="emulator, device or none. [default: emulator]")] = None,
) -> None:
    """Find the commit of ExecuTorch that broke a cell, and skip the commits that give no answer.

    Exit status: 0 it is one commit, 1 it is one of several, 2 bad input, 3 the lab failed.
    """
    from hexrig_cli.jobs.case_arguments import case_arguments
    from hexrig_cli.jobs.job_arguments import job_request
    from hexrig_cli.patches.bisect_run import run_bisect

    given = case_arguments([case], include)
    fields = {
        "name": "bisect",
        "cases": given.entries,
        "sdks": sdk and [sdk],
        "socs": soc and [soc],
        "precisions": precision and [precision],
        "run_on": run_on,
    }
    request = job_request(given.job_fields, fields, option)
    raise typer.Exit(run_bisect(request, given, checkout.expanduser().absolute(), good, bad, python))
