"""`hexrig cases`: the built-in cases."""

from typing import Annotated

import typer

app = typer.Typer(help="Look at the built-in cases.", no_args_is_help=True)


@app.command("list")
def list_cases(which: Annotated[str, typer.Argument(help="An id, a glob or suite:NAME.")] = "*") -> None:
    """List the cases, with their suites."""
    from hexrig_catalogue.catalogue import find_cases, summaries
    from hexrig_cli.terminal import print_table

    wanted = {case.definition.id for case in find_cases(which)}
    print_table(["case", "suites"], ([case.id, ", ".join(case.suites)] for case in summaries() if case.id in wanted))
