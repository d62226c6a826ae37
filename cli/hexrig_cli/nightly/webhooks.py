"""`hexrig webhook`: where the news of sweeps is sent."""

import sys
from typing import Annotated

import typer

app = typer.Typer(help="Where the news of sweeps is sent. Changes need an admin token.", no_args_is_help=True)


@app.command()
def add(
    name: str,
    url: Annotated[str, typer.Argument(help="Its address, or - to read that from standard input.")],
    slack: Annotated[bool, typer.Option("--slack", help="It is one of Slack's incoming webhooks.")] = False,
    schedule: Annotated[list[str] | None, typer.Option(help="Only this schedule's news. It repeats.")] = None,
    secret: Annotated[
        str | None, typer.Option(envvar="HEXRIG_WEBHOOK_SECRET", help="Sign with this, not with a new one.")
    ] = None,
) -> None:
    """Add a webhook, or replace the one of this name. A new secret is printed, and cannot be shown again."""
    from hexrig.inputs.text import without_mark
    from hexrig.webhook import WebhookRequest
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import listed, validated

    fields = {
        "url": without_mark(sys.stdin.readline()) if url == "-" else url,
        "form": "slack" if slack else "generic",
        "schedules": listed(schedule),
        "secret": secret,
    }
    request = validated(WebhookRequest, fields)
    with connect() as connection:
        webhook = connection.client.put_webhook(name, request)
    if webhook.secret and not slack:
        print(webhook.secret)


@app.command("list")
def list_webhooks() -> None:
    """List the webhooks."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import print_table

    with connect() as connection:
        webhooks = connection.client.webhooks()
    rows = ([each.name, each.form, each.host, ", ".join(each.schedules) or "all"] for each in webhooks)
    print_table(["webhook", "form", "host", "schedules"], rows)


@app.command()
def remove(name: str) -> None:
    """Remove a webhook. What it has yet to deliver is not sent."""
    from hexrig_cli.embedded.connection import connect

    with connect() as connection:
        connection.client.remove_webhook(name)


@app.command("test")
def send_test(name: str) -> None:
    """Have the service send a test event. The exit status is 3 if it is not taken."""
    from hexrig.errors import LabError
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import say

    with connect() as connection:
        delivery = connection.client.test_webhook(name)
    attempt = delivery.attempts[-1]
    if attempt.error:
        raise LabError(f"the delivery {delivery.id} failed: {attempt.error}")
    say(f"Delivered {delivery.id}: HTTP {attempt.status}")


@app.command()
def deliveries(
    name: Annotated[str | None, typer.Argument(help="Only this webhook's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 20,
) -> None:
    """List deliveries, newest first."""
    from itertools import islice

    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.nightly.schedule_output import moment
    from hexrig_cli.output.terminal import print_table

    with connect() as connection:
        found = list(islice(connection.client.deliveries(name), limit))
    rows = (
        [
            each.id,
            each.webhook,
            str(each.sweep or "test"),
            moment(each.created_at),
            each.state,
            str(len(each.attempts)),
            (each.attempts[-1].error or "") if each.attempts else "",
            moment(each.next_attempt_at) if each.next_attempt_at else "",
        ]
        for each in found
    )
    print_table(["delivery", "webhook", "sweep", "made", "state", "attempts", "last error", "next attempt"], rows)
