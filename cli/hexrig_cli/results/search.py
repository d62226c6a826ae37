"""`hexrig results`: results across jobs."""

from typing import TYPE_CHECKING, Annotated

import typer

from hexrig_cli.output import completion
from hexrig_cli.output.report_options import Csv, Json, Repeated

if TYPE_CHECKING:
    from hexrig.result import Result

MAX_ROWS = 200


def results(
    selector: Annotated[str, typer.Argument(help="A selector, such as sdk:2.51.0,label:branch=main.")] = "",
    select: Annotated[Repeated, typer.Option("--select", "--selector", help="More terms of the selector.")] = None,
    case: Annotated[Repeated, typer.Option(help="An id, a glob or suite:NAME.")] = None,
    op: Annotated[Repeated, typer.Option(help="An op in the case, such as conv2d or aten.mul.Tensor.")] = None,
    verdict: Annotated[Repeated, typer.Option(help="A verdict, or failing.")] = None,
    precision: Annotated[
        Repeated, typer.Option(help="A precision, with any options.", autocompletion=completion.precisions)
    ] = None,
    search: Annotated[str, typer.Option(help="Words in the case, the verdict or the signature.")] = "",
    sdk: Annotated[str | None, typer.Option(help="Only this SDK.")] = None,
    soc: Annotated[str | None, typer.Option(help="Only this SoC.", autocompletion=completion.socs)] = None,
    build: Annotated[str | None, typer.Option(help="Only this build. One that is no release must be named.")] = None,
    job: Annotated[str | None, typer.Option(help="Only this job.")] = None,
    label: Annotated[Repeated, typer.Option(help="Only jobs with this KEY=VALUE.")] = None,
    all_runs: Annotated[bool, typer.Option("--all", help="Every run, not only each cell's latest.")] = False,
    json: Json = None,
    csv: Csv = None,
) -> None:
    """List results across jobs: for each cell, the latest that fits.

    Repeat --case, --op, --verdict or --precision to allow several.
    """
    from hexrig.reports.results_csv import results_csv
    from hexrig.result_filter import ResultFilter
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import listed, validated
    from hexrig_cli.output.files import STDOUT, asked_for, write_json, write_text

    named = {"sdk": sdk, "soc": soc, "build": build, "job": job}
    terms = [selector.strip(), *(select or ()), *(f"{kind}:{value}" for kind, value in named.items() if value)]
    terms += [f"label:{pair}" for pair in label or ()]
    fields = {"case": case, "op": listed(op), "verdict": listed(verdict), "precision": listed(precision)}
    which = validated(
        ResultFilter, fields | {"select": ",".join(filter(None, terms)), "all_runs": all_runs, "search": search}
    )
    files = asked_for({"json": json, "csv": csv})
    with connect() as connection:
        found = list(connection.client.find_results(which))
    if json:
        write_json(json, {"results": [each.model_dump(mode="json") for each in found]})
    if csv:
        write_text(csv, results_csv(found))
    if STDOUT not in files.values():
        _print(found)


def _print(found: list["Result"]) -> None:
    from hexrig.values.counts import counted
    from hexrig_cli.output.terminal import print_table, say

    if found:
        headers = ["result", "case", "recipe", "SoC", "SDK", "ran on", "verdict", "SQNR", "job", "judged"]
        rows = [_row(each) for each in found[-MAX_ROWS:]]
        has_metrics = any(row[-1] for row in rows)
        print_table(
            [*headers, "metrics"] if has_metrics else headers, (row if has_metrics else row[:-1] for row in rows)
        )
    more = f"; these are the newest {MAX_ROWS}, and --json or --csv writes all" if len(found) > MAX_ROWS else ""
    say(f"{counted(len(found), 'result')}{more}", "bold")


def _row(result: "Result") -> list[str]:
    from hexrig.values.figures import spell_figures

    accuracy = result.accuracy
    sqnr = f"{accuracy.quoted_db:.1f} dB {accuracy.other_db}" if accuracy and accuracy.quoted_db is not None else ""
    metrics = spell_figures(accuracy.figures) if accuracy else ""
    cell = [str(result.id), result.case, result.recipe, result.soc, result.sdk, result.executor, result.verdict]
    return [*cell, sqnr, result.job, f"{result.finished_at:%Y-%m-%d %H:%M}", metrics]
