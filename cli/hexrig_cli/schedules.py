"""`hexrig schedule`."""

import typer

app = typer.Typer(help="Nightly sweeps.", no_args_is_help=True)
