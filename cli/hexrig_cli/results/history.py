"""`hexrig history`: a case's results over SDKs and time."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hexrig_cli.output import completion

if TYPE_CHECKING:
    from hexrig.history import CellHistory, SdkHistory

app = typer.Typer()


@app.command()
def history(
    case: Annotated[str, typer.Argument(help="A case's id.")],
    soc: Annotated[str | None, typer.Option(help="Only this SoC.", autocompletion=completion.socs)] = None,
    precision: Annotated[
        str | None, typer.Option(help="Only this precision.", autocompletion=completion.precisions)
    ] = None,
    build: Annotated[str | None, typer.Option(help="Only this build. One that is no release must be named.")] = None,
    executor: Annotated[str | None, typer.Option(help="Only device, emulator, virtual or none.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="How many of the latest runs to show for each SDK.")] = 10,
    json: Annotated[Path | None, typer.Option(help="Write the histories here.")] = None,
) -> None:
    """Show a case over SDKs and time, with the first bad and the first good SDK."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.files import STDOUT, write_json

    terms = {"soc": soc, "build": build, "executor": executor}
    selector = ",".join(f"{kind}:{value}" for kind, value in terms.items() if value)
    with connect() as connection:
        histories = connection.client.history(case, selector, precision, runs)
    if json:
        write_json(json, {"items": [each.model_dump(mode="json") for each in histories], "next": None})
    for each in histories if json != STDOUT else ():
        _print(each)


def _print(cell: "CellHistory") -> None:
    from hexrig_cli.output.terminal import print_table, say

    say(f"{cell.case}, {cell.recipe}, {cell.soc}, build {cell.build}", "bold")
    print_table(["SDK", "verdict", "SQNR", "ran on", "result", "runs, newest first", "note"], map(_row, cell.sdks))
    _print_metrics(cell)
    if cell.first_bad_sdk:
        ending = f"First good SDK: {cell.first_good_sdk}." if cell.first_good_sdk else "No later SDK is good."
        say(f"First bad SDK: {cell.first_bad_sdk}. {ending}")
    say("")


def _print_metrics(cell: "CellHistory") -> None:
    """Prints each metric's course under each SDK, since a metric can creep while the verdict stays."""
    from hexrig.values.figures import spell_figure
    from hexrig_cli.output.terminal import print_table, say

    rows = [
        [name, sdk.sdk, ", ".join(spell_figure(run.metrics.get(name)) for run in sdk.runs)]
        for name in dict.fromkeys(name for sdk in cell.sdks for run in sdk.runs for name in run.metrics)
        for sdk in cell.sdks
    ]
    if rows:
        say("")
        print_table(["metric", "SDK", "the program's figure, newest first"], rows)


def _row(sdk: "SdkHistory") -> list[str]:
    from itertools import groupby

    from hexrig.result import other_db

    stretches = [list(runs) for _, runs in groupby(sdk.runs, key=lambda run: run.verdict)]
    runs = ", ".join(f"{len(each)} {each[0].verdict} since {each[-1].finished_at:%Y-%m-%d}" for each in stretches)
    notes = [
        "flaky" if sdk.flaky else "",
        f"known issue: {sdk.known_issue.reason}" if sdk.known_issue else "",
        "an earlier definition of the case" if sdk.is_outdated else "",
        "run by a triage or a hunt" if sdk.is_experiment else "",
    ]
    sqnr = "" if sdk.sqnr_db is None else f"{sdk.sqnr_db:.1f} dB {other_db(sdk.sqnr_db, sdk.sqnr_float_db, None)}"
    return [sdk.sdk, sdk.verdict, sqnr, sdk.executor, str(sdk.result), runs, "; ".join(filter(None, notes))]
