"""`hexrig before-after`: what a patch to ExecuTorch changes."""

from pathlib import Path
from typing import Annotated

import typer

from hexrig_cli.output import completion
from hexrig_cli.output.report_options import Included, Repeated

app = typer.Typer()


@app.command("before-after")
def before_after(
    patched: Annotated[str, typer.Option(help="A checkout, an environment, a wheel, or a build's name.")],
    cases: Annotated[
        list[str] | None, typer.Argument(help="As for `hexrig run`. [default: those that reach a checkout's patch]")
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            help="For a checkout, a git revision [default: where it left main]."
            " Else an environment, a wheel, a release or a build's name [default: the default build]."
        ),
    ] = None,
    python: Annotated[
        Path | None, typer.Option(help="The environment that a checkout's changes are laid over.")
    ] = None,
    sdk: Annotated[Repeated, typer.Option(help="[default: the latest that works with the base]")] = None,
    soc: Annotated[Repeated, typer.Option(help="[default: SM8650]", autocompletion=completion.socs)] = None,
    precision: Annotated[
        Repeated, typer.Option(help="[default: fp16 and 8a8w]", autocompletion=completion.precisions)
    ] = None,
    option: Annotated[Repeated, typer.Option(help="A recipe's option, as NAME=VALUE.")] = None,
    include: Included = None,
    run_on: Annotated[str | None, typer.Option(help="emulator, device or none. [default: emulator]")] = None,
    max_cases: Annotated[int, typer.Option(min=1, help="The most built-in cases to pick from a patch.")] = 40,
    plain: Annotated[bool, typer.Option("--plain", help="Share no work between cells.")] = False,
) -> None:
    """Run cases on a patched ExecuTorch and on its base, and print Markdown for the pull request.

    Exit status: 0 nothing got worse, 1 something did, 2 bad input, 3 the lab failed.
    """
    from hexrig_cli.jobs.case_arguments import case_arguments
    from hexrig_cli.jobs.job_arguments import job_request, listed
    from hexrig_cli.patches.before_after_run import run_before_after
    from hexrig_cli.patches.builds import sides_of

    given = case_arguments(cases or [], include)
    fields = {
        # The patch's own cases take this one's place.
        "cases": given.entries or ["suite:smoke"],
        "plain": plain,
        "sdks": listed(sdk),
        "socs": listed(soc),
        "precisions": listed(precision),
        "run_on": run_on,
    }
    request = job_request(given.job_fields, fields, option)
    with sides_of(patched, base, python) as sides:
        status = run_before_after(request, given, sides, None if cases else max_cases)
    raise typer.Exit(status)
