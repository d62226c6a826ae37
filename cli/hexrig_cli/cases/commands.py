"""`hexrig cases`: lists and shows the built-in cases, and reports their coverage and support."""

from pathlib import Path
from typing import Annotated

import typer

from hexrig_cli.output import completion
from hexrig_cli.output.report_options import Repeated

app = typer.Typer(help="Look at the built-in cases.", no_args_is_help=True)

# They are cut down from `ops`, since lowering all of that takes most of an hour.
COVERING_SUITES = {"fp16": "suite:builders-fp16", "8a8w": "suite:builders-8a8w"}


@app.command("list")
def list_cases(which: Annotated[str, typer.Argument(help="An id, a glob, suite:NAME or an op.")] = "*") -> None:
    """List the cases, with their suites, and those of ExecuTorch's own tests that are left out."""
    from hexrig_catalogue.catalogue import left_out, summaries
    from hexrig_cli.output.terminal import print_table, say

    print_table(["case", "suites"], ([case.id, ", ".join(case.suites)] for case in summaries(which)))
    if tests := left_out(which):
        say("")
        print_table(["left out", "why"], ([test.id, test.reason] for test in tests))


@app.command()
def learn(
    cases: Annotated[
        list[str] | None, typer.Argument(help="Built-in cases. [default: ops, fusions, reports and blocks]")
    ] = None,
    sdk: Annotated[str, typer.Option(help="A QNN SDK's version.")] = "latest",
    build: Annotated[str | None, typer.Option(help="A build's name, or an ExecuTorch release's version.")] = None,
    precision: Annotated[Repeated, typer.Option(help="[default: 8a8w]", autocompletion=completion.precisions)] = None,
    output: Annotated[Path | None, typer.Option(help="Write it here, and not where `before-after` looks.")] = None,
) -> None:
    """Trace cases on a build, so that `hexrig before-after` knows which of them reach each line of its backend."""
    from hexrig.job import JobRequest
    from hexrig_cli.jobs.job_arguments import listed, validated
    from hexrig_cli.jobs.learning import LEARNED_SUITES, learn_reach

    what = {"cases": cases or LEARNED_SUITES, "precisions": listed(precision) or ["8a8w"], "sdks": [sdk]}
    how = {"name": "learn", "builds": build and [build], "run_on": "none", "trace": True}
    learn_reach(validated(JobRequest, {**what, **how}), output)


@app.command()
def show(which: Annotated[str, typer.Argument(help="An id, a glob or suite:NAME.")]) -> None:
    """Print a case as a file that `hexrig run` takes: Python for one case file, else YAML."""
    import yaml

    from hexrig.case import SourceCase
    from hexrig_catalogue.catalogue import summaries

    cases = [case.definition for case in summaries(which)]
    if len(cases) == 1 and isinstance(cases[0], SourceCase):
        typer.echo(cases[0].source, nl=False)
        return
    entries = [case.model_dump(mode="json", exclude_defaults=True) for case in cases]
    typer.echo(yaml.safe_dump(entries, sort_keys=False, default_flow_style=None, width=120), nl=False)


@app.command()
def coverage(
    cases: Annotated[
        list[str] | None, typer.Argument(help="Ids, globs or suite:NAME. [default: enough of ops]")
    ] = None,
    sdk: Annotated[str, typer.Option(help="A QNN SDK's version.")] = "latest",
    build: Annotated[str | None, typer.Option(help="A build's name, or an ExecuTorch release's version.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the covered and the missing ops here.")] = None,
) -> None:
    """Lower cases at fp16 and 8a8w, and count the toolchain's QNN op builders that their graphs contain."""
    from hexrig.job import JobRequest
    from hexrig_cli.cases.coverage import report_coverage
    from hexrig_cli.jobs.job_arguments import validated

    fields = {"name": "coverage", "sdks": [sdk], "builds": build and [build], "run_on": "none"}
    requests = [
        validated(JobRequest, fields | {"cases": cases or [suite], "precisions": [precision]})
        for precision, suite in COVERING_SUITES.items()
    ]
    report_coverage(requests, json)


@app.command()
def support(
    files: Annotated[list[Path], typer.Argument(help="Files that `hexrig run --json` wrote.")],
    failures: Annotated[bool, typer.Option("--failures", help="Name the cases that fail, in place of counts.")] = False,
) -> None:
    """Print a Markdown table of verdicts, op by op."""
    from hexrig_cli.cases.support_table import failure_table, read_results, support_table

    results = [result for path in files for result in read_results(path)]
    typer.echo((failure_table if failures else support_table)(results), nl=False)
