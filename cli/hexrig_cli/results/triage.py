"""`hexrig triage` and `hexrig repro`: find a failure's cause, and write a bug report for it."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hexrig.errors import InputError

if TYPE_CHECKING:
    from hexrig.findings import Triage

MAX_RESULT_ID = 2**31 - 1
NO_ANSWER = 3

app = typer.Typer()
ResultId = Annotated[
    int, typer.Argument(metavar="RESULT", min=0, max=MAX_RESULT_ID, help="A result's id, as in `run --json`.")
]


@app.command()
def triage(
    result: ResultId,
    budget: Annotated[float, typer.Option(help="Seconds of work, after which what was found is kept.")] = 900,
    again: Annotated[bool, typer.Option("--again", help="Start anew, even if the result has a triage.")] = False,
    case: Annotated[
        Path | None, typer.Option(help="Write the reduced case here; by default, to a new CASE-reduced.py.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Write SQNR by node here, as SVG.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write all findings here; - for stdout.")] = None,
    only_locate: Annotated[
        bool, typer.Option("--only-locate", help="Only find the nodes at fault: run no experiment, and reduce nothing.")
    ] = False,
    no_remedies: Annotated[bool, typer.Option("--no-remedies", help="Seek no recipe with which it passes.")] = False,
    brief: Annotated[
        bool, typer.Option("--brief", help="Try no other precision or SoC, and seek no remedies.")
    ] = False,
) -> None:
    """Find whose fault a failing result is, where it goes wrong, the least that still fails, and what mends it."""
    from pydantic import ValidationError

    from hexrig.findings import TriageRequest, TriageState
    from hexrig.triage.plot import sqnr_svg
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.files import STDOUT, check_writable, write_json, write_text
    from hexrig_cli.output.terminal import say
    from hexrig_cli.results.triage_output import follow, print_findings

    try:
        request = TriageRequest(
            budget_s=budget, again=again, only_locate=only_locate, remedies=not no_remedies, brief=brief
        )
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"], "--budget") from error
    check_writable(case, plot, json)
    with connect() as connection:
        found = follow(connection.client, connection.client.start_triage(result, request))
    if STDOUT not in (case, plot, json):
        print_findings(found)
    if json:
        write_json(json, found.model_dump(mode="json"))
    if plot and found.location:
        write_text(plot, sqnr_svg(found.location))
    elif plot:
        say(f"There is no plot to write. {found.location_note}", stderr=True)
    if found.reduced:
        write_text(path := case or _free_path(found), found.reduced.source)
        say(f"Wrote the reduced case to {path}. `hexrig repro {result}` writes a bug report.", stderr=True)
    raise typer.Exit(NO_ANSWER if found.state is TriageState.CANCELLED else 0)


def _free_path(found: "Triage") -> Path:
    """Picks a file name in the working folder, whatever the case's id holds, that overwrites no other file."""
    assert found.reduced
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", found.reduced.id).lstrip("-")
    path, number = Path(f"{stem}.py"), 1
    while path.is_symlink() or (
        path.exists() and not (path.is_file() and path.read_bytes() == found.reduced.source.encode())
    ):
        number += 1
        path = Path(f"{stem}-{number}.py")
    return path


@app.command()
def repro(
    result: ResultId,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new folder, or a .zip; by default, repro-RESULT.")
    ] = None,
) -> None:
    """Write a folder that reproduces a result without hexrig, with a report that is ready to file."""
    from functools import partial

    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.files import check_unused, write_archive
    from hexrig_cli.output.terminal import say

    check_unused(path := output or Path(f"repro-{result}"))
    with connect() as connection:
        write_archive(path, partial(connection.client.save_repro, result))
    say(f"Wrote {path}. Its REPORT.md says how to run it.")
