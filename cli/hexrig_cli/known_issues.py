"""`hexrig known-issues`."""

import typer

app = typer.Typer(help="Failures that are known, and stay out of the gate.", no_args_is_help=True)
