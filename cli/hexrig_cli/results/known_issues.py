"""`hexrig known-issues`: lists, adds, syncs and checks the failures that stay out of the gate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hexrig_cli.output import completion

if TYPE_CHECKING:
    from hexrig.known_issue import IssueStatus, KnownIssue, StoredIssue

LISTED_VALUES = 5

app = typer.Typer(help="Failures that are known, and stay out of the gate.", no_args_is_help=True)

Reason = Annotated[str, typer.Option(help="Why the failure is accepted.")]
Link = Annotated[str | None, typer.Option(help="Where it is tracked.")]
Expires = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day on which it holds.")]
File = Annotated[Path, typer.Argument(help="Known issues in YAML or JSON.")]


@app.command("list")
def list_issues(json: Annotated[Path | None, typer.Option(help="Write them here.")] = None) -> None:
    """List the service's known issues, with the cells that have started to pass."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.files import STDOUT, write_json
    from hexrig_cli.output.terminal import say

    with connect() as connection:
        statuses = connection.client.known_issues()
    if json:
        write_json(json, {"items": [each.model_dump(mode="json") for each in statuses], "next": None})
    if json == STDOUT:
        return
    _print_statuses(statuses)
    if not statuses:
        say("There are no known issues. `hexrig known-issues mark RESULT --reason TEXT` adds one.")


@app.command()
def add(
    cases: Annotated[list[str], typer.Argument(metavar="CASE...", help="Ids or globs.")],
    signature: Annotated[list[str], typer.Option(help="A result's signature, or a glob such as 'mismatch:*'.")],
    reason: Reason,
    soc: Annotated[list[str] | None, typer.Option(help="Only these SoCs.", autocompletion=completion.socs)] = None,
    arch: Annotated[list[str] | None, typer.Option(help="Only these HTP architectures, such as v68.")] = None,
    precision: Annotated[
        list[str] | None, typer.Option(help="Only these precisions.", autocompletion=completion.precisions)
    ] = None,
    sdk_from: Annotated[str | None, typer.Option(help="The first SDK that has it.")] = None,
    sdk_to: Annotated[str | None, typer.Option(help="The last SDK that has it.")] = None,
    min_sqnr_db: Annotated[float | None, typer.Option(help="A result under this is another failure.")] = None,
    link: Link = None,
    expires: Expires = None,
) -> None:
    """Add a known issue."""
    from hexrig.known_issue import KnownIssue
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import listed, validated

    where = {"cases": cases, "socs": listed(soc), "archs": listed(arch), "precisions": listed(precision)}
    which = {"signatures": signature, "sdk_from": sdk_from, "sdk_to": sdk_to, "min_sqnr_db": min_sqnr_db}
    issue = validated(KnownIssue, where | which | {"reason": reason, "link": link, "expires": expires})
    with connect() as connection:
        _print_added(connection.client.add_known_issue(issue))


@app.command()
def mark(
    result: Annotated[int, typer.Argument(help="The id of a failing result.")],
    reason: Reason,
    link: Link = None,
    expires: Expires = None,
    as_yaml: Annotated[
        bool, typer.Option("--yaml", help="Print it as an entry for a file, and store nothing.")
    ] = False,
) -> None:
    """Add the narrowest known issue that covers a result's failure."""
    import yaml

    from hexrig.compare.known_issue_rules import issue_for
    from hexrig.compare.standing import Standing
    from hexrig.known_issue import IssueNote
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import validated

    note = validated(IssueNote, {"reason": reason, "link": link, "expires": expires})
    with connect() as connection:
        if not as_yaml:
            _print_added(connection.client.mark_as_known(result, note))
            return
        issue = issue_for([Standing.of(connection.client.result(result))], note.reason, note.link, note.expires)
    entry = issue.model_dump(mode="json", exclude_defaults=True)
    print(yaml.safe_dump([entry], sort_keys=False, default_flow_style=None), end="")


@app.command()
def remove(issue_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """Remove a known issue."""
    from hexrig_cli.embedded.connection import connect

    with connect() as connection:
        connection.client.remove_known_issue(issue_id)
    print(f"Removed known issue {issue_id}.")


@app.command()
def sync(
    file: File,
    source: Annotated[str, typer.Option(help="A name for this file on the service, such as the repository's.")],
) -> None:
    """Make a file's issues hold for everyone. It replaces what was last synced under the same source."""
    from hexrig.inputs.known_issue_file import load_known_issues
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import say

    issues = load_known_issues(file)
    with connect() as connection:
        stored = connection.client.sync_known_issues(source, issues)
    say(f"{source} now has {len(stored)} known issue{'' if len(stored) == 1 else 's'}.")


@app.command()
def check(file: File) -> None:
    """Check a file against the latest results. The exit status is 1 if an issue has expired or a cell of one passes."""
    from hexrig.exit_status import ExitStatus
    from hexrig.inputs.known_issue_file import load_known_issues
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import say

    issues = load_known_issues(file)
    with connect() as connection:
        statuses = connection.client.check_known_issues(issues)
    _print_statuses(statuses)
    outdated = sum(each.expired or bool(each.passing) for each in statuses)
    say(f"{outdated} of {len(statuses)} out of date.")
    raise typer.Exit(ExitStatus.FAILURE if outdated else ExitStatus.OK)


def _print_added(issue: "StoredIssue") -> None:
    from hexrig_cli.output.terminal import say

    say(f"Known issue {issue.id}: {_scope(issue)}")


def _print_statuses(statuses: list["IssueStatus"]) -> None:
    from hexrig_cli.output.terminal import say

    for place, status in enumerate(statuses, 1):
        issue = status.issue
        say(f"{issue.id or place}. {issue.reason}", "bold")
        say(f"   {_scope(issue)}")
        expiry = f"expires after {issue.expires}" if issue.expires and not status.expired else None
        origin = f"from {issue.source}" if issue.source else issue.author and f"by {issue.author}"
        say(f"   {'; '.join(filter(None, [f'failing cells that fit: {status.covers}', expiry, origin, issue.link]))}")
        if status.expired:
            say(f"   It expired after {issue.expires}, and covers nothing.", "red")
        passing = [f"{c.case} {c.recipe} {c.soc} SDK {c.sdk}{' (flaky)' if c.flaky else ''}" for c in status.passing]
        if passing:
            say(f"   It passes on {_some(passing)}. Narrow or remove the issue.", "green")


def _scope(issue: "KnownIssue") -> str:
    parts = [
        _some(list(issue.cases)),
        _some(list(issue.signatures)),
        _some([*issue.socs, *(f"v{arch}" for arch in issue.archs)]),
        _some(list(issue.precisions)),
        issue.sdk_from and f"from SDK {issue.sdk_from}",
        issue.sdk_to and f"to SDK {issue.sdk_to}",
        None if issue.min_sqnr_db is None else f"at least {issue.min_sqnr_db:g} dB",
    ]
    return "; ".join(filter(None, parts))


def _some(values: list[str]) -> str:
    more = f" and {len(values) - LISTED_VALUES} more" if len(values) > LISTED_VALUES else ""
    return ", ".join(values[:LISTED_VALUES]) + more
