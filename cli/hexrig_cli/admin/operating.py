"""The commands of those who run a service: its data, its readiness and its audit log."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from hexrig.errors import InputError, LabError

app = typer.Typer()
data = typer.Typer(
    help="Migrate, back up, restore, move and prune. They take the settings of `serve`.", no_args_is_help=True
)
app.add_typer(data, name="data")

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", file_okay=False)]


@data.command()
def migrate() -> None:
    """Bring the database up to this version of hexrig."""
    from hexrig.runtime.settings import load_settings
    from hexrig_service.service import Service

    Service.open(load_settings()).close()
    print("The database is up to date.")


@data.command()
def backup(folder: Folder) -> None:
    """Copy the database and the artifacts, also while the service runs."""
    from hexrig.runtime.settings import load_settings
    from hexrig_service.ops.backups import back_up

    try:
        copied = back_up(load_settings(), folder)
    except OSError as error:
        raise LabError(f"the backup is not whole: {error}") from error
    print(f"Copied {copied.rows:,} rows and {copied.artifacts:,} new artifacts.")


@data.command()
def restore(folder: Folder) -> None:
    """Fill a new home or database from a backup. Stop the service first."""
    from hexrig.runtime.settings import load_settings
    from hexrig_service.ops import backups

    try:
        copied = backups.restore(load_settings(), folder)
    except OSError as error:
        raise LabError(f"nothing was restored: {error}") from error
    print(f"Restored {copied.rows:,} rows and {copied.artifacts:,} artifacts.")


@data.command()
def move(
    to_folder: Annotated[bool, typer.Option("--to-folder", help="From the bucket back into the home.")] = False,
) -> None:
    """Move the home's artifacts into the bucket at HEXRIG_S3_URL. Stop the service first; repeat it if it is cut."""
    from humanize import naturalsize

    from hexrig.runtime.settings import load_settings
    from hexrig_service.ops.moving import move_artifacts

    try:
        moved = move_artifacts(load_settings(), to_folder)
    except OSError as error:
        raise LabError(f"the move is not complete, and nothing is lost: {error}") from error
    print(f"Moved {moved.artifacts:,} artifacts, {naturalsize(moved.size)}, to {moved.place}.")


@data.command()
def prune(
    days: Annotated[float | None, typer.Option(min=1, max=1e6, help="By default, HEXRIG_KEEP_ARTIFACTS_DAYS.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
) -> None:
    """Free the artifacts that nothing has used for so long, and nothing needs. Verdicts are kept."""
    from humanize import naturalsize

    from hexrig.runtime.settings import load_settings
    from hexrig_service.ops.retention import free_old_artifacts
    from hexrig_service.service import Service

    settings = load_settings()
    if not (days := days or settings.keep_artifacts_days):
        raise InputError("is needed, since HEXRIG_KEEP_ARTIFACTS_DAYS is 0", "--days")
    with closing(Service.open(settings)) as service:
        freed = free_old_artifacts(service, days, dry_run)
    print(f"{'Would free' if dry_run else 'Freed'} {freed.artifacts:,} artifacts, {naturalsize(freed.size)}.")


@app.command()
def ready() -> None:
    """Ask the service at HEXRIG_URL whether it can take work. The exit status is 3 if not."""
    from hexrig_cli.embedded.connection import connect

    with connect() as connection:
        connection.client.check_ready()
    print("ready")


@app.command()
def audit(last: Annotated[int, typer.Option(min=1, help="How many entries.")] = 50) -> None:
    """List who changed the lab, or tried to. It needs an admin token."""
    from itertools import islice

    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import print_table

    with connect() as connection:
        entries = list(islice(connection.client.audit_log(), last))
    rows = (
        [f"{each.at:%Y-%m-%d %H:%M:%S}", each.who, f"{each.method} {each.path}", str(each.status), each.detail or ""]
        for each in entries
    )
    print_table(["UTC", "token", "request", "answer", ""], rows)
