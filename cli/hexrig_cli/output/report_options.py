"""The options that the commands for jobs and comparisons share."""

from pathlib import Path
from typing import Annotated

import typer

Repeated = list[str] | None
Json = Annotated[Path | None, typer.Option(help="Write everything here as JSON; - is stdout.")]
Junit = Annotated[Path | None, typer.Option(help="Write JUnit XML here.")]
Csv = Annotated[Path | None, typer.Option(help="Write a row for each cell here.")]
Markdown = Annotated[Path | None, typer.Option(help="Write a summary for a pull request here.")]
FailOnDrift = Annotated[bool, typer.Option("--fail-on-drift", help="A drifted cell fails the gate too.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Print the job's id, and leave it running.")]
Included = Annotated[Repeated, typer.Option(help="A folder, file or glob to upload with each case file and .pt2.")]
