"""`hexrig token`: bearer tokens for CI, workers and agents."""

from typing import Annotated

import typer

app = typer.Typer(help="Make and revoke tokens. It needs an admin token.", no_args_is_help=True)


@app.command()
def create(
    name: str,
    scope: Annotated[list[str], typer.Option(help="read, submit, submit_code, worker, agent or admin.")],
    expires_in: Annotated[str | None, typer.Option(help="Such as 12h or 90d. By default, never.")] = None,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from hexrig.access import TokenRequest
    from hexrig.values.durations import seconds_in
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import listed, validated

    lifetime_s = None if expires_in is None else seconds_in(expires_in, "--expires-in")
    request = validated(TokenRequest, {"name": name, "scopes": listed(scope), "expires_in_s": lifetime_s})
    with connect() as connection:
        print(connection.client.create_token(request).secret)


@app.command("list")
def list_tokens() -> None:
    """List the tokens."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import print_table

    with connect() as connection:
        tokens = connection.client.tokens()
    rows = (
        [
            *(str(each.id), each.name, ", ".join(each.scopes), f"{each.created_at:%Y-%m-%d}"),
            f"{each.expires_at:%Y-%m-%d %H:%M} UTC" if each.expires_at else "never",
        ]
        for each in tokens
    )
    print_table(["id", "name", "scopes", "made", "expires"], rows)


@app.command()
def revoke(token_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """Revoke a token."""
    from hexrig_cli.embedded.connection import connect

    with connect() as connection:
        connection.client.revoke_token(token_id)
