"""`hexrig webhook`."""

import typer

app = typer.Typer(help="Where the news of sweeps is sent.", no_args_is_help=True)
