"""The hexrig command. Commands import what they need when they run, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from hexrig import __version__
from hexrig.errors import HexrigError, InputError
from hexrig_cli.admin import operating, parts, tokens
from hexrig_cli.cases import commands as cases
from hexrig_cli.faults import hunt, register
from hexrig_cli.jobs import commands as jobs
from hexrig_cli.jobs.run import run
from hexrig_cli.lab import devices, toolchain
from hexrig_cli.nightly import schedules, webhooks
from hexrig_cli.patches import before_after, bisect
from hexrig_cli.results import history, known_issues, triage
from hexrig_cli.results.compare import compare
from hexrig_cli.results.explain import explain
from hexrig_cli.results.search import results

BAD_INPUT, LAB_FAILED = 2, 3

app = typer.Typer(
    help="Test PyTorch models on Snapdragon's NPU through ExecuTorch's QNN backend.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (parts.up, run, results, compare, explain):
    app.command()(command)
for part in (parts.serve, parts.worker, parts.agent, parts.scheduler, parts.doctor):
    app.command()(part)
for commands in (history, before_after, bisect, triage, operating):
    app.add_typer(commands.app)
app.add_typer(jobs.app, name="jobs")
app.add_typer(hunt.app, name="hunt")
app.add_typer(register.app, name="faults")
app.add_typer(known_issues.app, name="known-issues")
app.add_typer(schedules.app, name="schedule")
app.add_typer(webhooks.app, name="webhook")
app.add_typer(cases.app, name="cases")
app.add_typer(devices.app, name="devices")
app.add_typer(toolchain.app, name="toolchain")
app.add_typer(tokens.app, name="token")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"hexrig {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show hexrig's version and exit.")
    ] = False,
) -> None:
    """Declares the options that stand before a command."""


def main() -> None:
    """Runs the command, and turns an error into a message and the exit status that says whose fault it is."""
    try:
        app(prog_name="hexrig")
    except HexrigError as error:
        from hexrig_cli.output.terminal import printable

        typer.echo(f"hexrig: {printable(str(error))}", err=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else LAB_FAILED)
    except Exception:  # noqa: BLE001 - Python's own status, 1, would read as a failing case
        sys.excepthook(*sys.exc_info())
        sys.exit(LAB_FAILED)
