"""`hexrig before-after`."""

import typer

app = typer.Typer()
