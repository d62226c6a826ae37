"""`hexrig triage`."""

import typer

app = typer.Typer()
