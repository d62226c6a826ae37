"""`hexrig compare`: what changed between two selectors."""

from pathlib import Path
from typing import Annotated

import typer

from hexrig_cli.output.report_options import Csv, FailOnDrift, Json, Markdown


def compare(
    base: Annotated[str, typer.Argument(help="A selector, such as sdk:2.47.0 or job:ID,soc:SM8650.")],
    candidate: Annotated[str, typer.Argument(help="Another selector.")],
    fail_on_drift: FailOnDrift = False,
    json: Json = None,
    csv: Csv = None,
    markdown: Markdown = None,
    html: Annotated[Path | None, typer.Option(help="Write the upgrade report here, as one file.")] = None,
) -> None:
    """Show what changed between two sets of results. The exit status is the gate's, as for `run`."""
    from hexrig.reports.formats import ComparisonFormat
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.files import STDOUT, asked_for, write_text
    from hexrig_cli.output.gate_tables import print_conclusion, print_findings

    files: dict[ComparisonFormat, Path] = asked_for({"json": json, "csv": csv, "markdown": markdown, "html": html})
    with connect() as connection:
        gate = connection.client.comparison_gate(base, candidate, fail_on_drift)
        for form, path in files.items():
            write_text(path, connection.client.comparison_report(base, candidate, form, fail_on_drift))
    if STDOUT not in files.values():
        print_findings(gate)
        print_conclusion(gate)
    raise typer.Exit(gate.exit_status)
