"""`hexrig compare`: what changed between two selectors."""

from pathlib import Path
from typing import Annotated

import typer


def compare(
    base: Annotated[str, typer.Argument(help="A selector, such as sdk:2.47.0 or job:ID,soc:SM8650.")],
    candidate: Annotated[str, typer.Argument(help="Another selector.")],
    json: Annotated[Path | None, typer.Option(help="Write the changes here.")] = None,
) -> None:
    """Show what changed between two sets of results. The exit status is the gate's, as for `run`."""
    from hexrig.exit_status import status_of_change, worst
    from hexrig_cli.connection import connect
    from hexrig_cli.output_files import STDOUT, write_json
    from hexrig_cli.tables import print_changes

    with connect() as connection:
        changes = connection.client.compare(base, candidate)
    if json:
        write_json(json, {"items": [change.model_dump(mode="json") for change in changes], "next": None})
    if json != STDOUT:
        print_changes(changes)
    raise typer.Exit(worst(map(status_of_change, changes)))
