"""`hexrig jobs`."""

import typer

app = typer.Typer(help="List, follow, cancel and rerun jobs.", no_args_is_help=True)
