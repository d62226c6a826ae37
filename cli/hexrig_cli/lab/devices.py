"""`hexrig devices`: the lab's phones."""

import time
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from hexrig.errors import InputError, LabError
from hexrig_cli.lab.agreement import agreement
from hexrig_cli.output import completion

if TYPE_CHECKING:
    from hexrig.devices import Device

POLL_INTERVAL_S = 0.5

app = typer.Typer(help="List, qualify, drain, reserve and release phones, and compare them with the emulator.")
app.command()(agreement)


@app.callback(invoke_without_command=True)
def list_by_default(context: typer.Context) -> None:
    """Lists the phones when no subcommand is given."""
    if context.invoked_subcommand is None:
        list_devices()


@app.command("list")
def list_devices() -> None:
    """List the phones, and why each is in its state."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import print_table, say

    with connect() as connection:
        devices = connection.client.devices()
    if not devices:
        say("No phone has been announced yet: run `hexrig agent` on a host that has one.")
        return
    headers = ["serial", "state", "SoC", "model", "Android", "vitals", "pool", "tags", "agent", "reason"]
    print_table(headers, map(_row, devices))


@app.command()
def history(
    serial: str, limit: Annotated[int, typer.Option(min=1, help="How many of the latest events.")] = 30
) -> None:
    """Show how a phone's state has changed."""
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.output.terminal import print_table

    with connect() as connection:
        events = list(islice(connection.client.device_history(serial), limit))
    print_table(["UTC", "state", "reason"], ([f"{e.at:%Y-%m-%d %H:%M:%S}", e.state, e.reason] for e in events[::-1]))


@app.command("set")
def set_device(
    serial: str,
    soc: Annotated[
        str | None, typer.Option(help="Its SoC; '' goes back to what the phone says.", autocompletion=completion.socs)
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Replaces its tags; '' leaves none.")] = None,
    pool: Annotated[str | None, typer.Option(help="Jobs get the pool named default, unless they ask.")] = None,
) -> None:
    """Set a phone's SoC, tags or pool."""
    from hexrig.devices import DeviceChanges
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import listed, validated

    if (soc, tag or None, pool) == (None, None, None):
        raise InputError("give --soc, --tag or --pool")
    changes = validated(DeviceChanges, {"soc": soc, "tags": listed(tag), "pool": pool})
    with connect() as connection:
        _show(connection.client.change_device(serial, changes))


@app.command()
def qualify(
    serial: str,
    build: Annotated[str | None, typer.Option(help="[default: the one it tried last]")] = None,
    sdk: Annotated[str | None, typer.Option(help="[default: the one it tried last]")] = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for the outcome.")] = 600,
) -> None:
    """Run the known-good program on a phone. Passing ends a quarantine; otherwise the exit status is 3."""
    from hexrig.devices import QualifyRequest
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import validated

    request, deadline = validated(QualifyRequest, {"build": build, "sdk": sdk}), time.monotonic() + wait
    with connect() as connection:
        device = connection.client.qualify_device(serial, request)
        while device.is_check_due and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_S)
            device = connection.client.device(serial)
    _show(device)
    if device.is_check_due:
        raise LabError(f"{serial} has not passed the known-good program within {wait:g} s; it stays asked for")
    if not device.is_qualified:
        raise LabError(f"{serial} did not pass the known-good program: see `hexrig devices history {serial}`")


@app.command()
def drain(serial: str, reason: Annotated[str | None, typer.Option(help="Shown with its state.")] = None) -> None:
    """Give a phone no more cells, until it is released."""
    from hexrig.devices import DrainRequest
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import validated

    request = validated(DrainRequest, {"reason": reason})
    with connect() as connection:
        _show(connection.client.drain_device(serial, request))


@app.command()
def reserve(serial: str, duration: Annotated[str, typer.Option("--for", help="Such as 90m, 2h or 1d.")] = "1h") -> None:
    """Keep a phone for your token's jobs, for a time."""
    from hexrig.devices import ReserveRequest
    from hexrig.values.durations import seconds_in
    from hexrig_cli.embedded.connection import connect
    from hexrig_cli.jobs.job_arguments import validated

    request = validated(ReserveRequest, {"duration_s": seconds_in(duration, "--for")})
    with connect() as connection:
        _show(connection.client.reserve_device(serial, request))


@app.command()
def release(serial: str) -> None:
    """End a phone's drain or reservation."""
    from hexrig_cli.embedded.connection import connect

    with connect() as connection:
        _show(connection.client.release_device(serial))


def _show(device: "Device") -> None:
    from hexrig_cli.output.terminal import say

    say(f"{device.serial} is {_state(device)}: {device.reason}")


def _state(device: "Device") -> str:
    return f"{device.state}, busy" if device.is_busy else device.state


def _row(device: "Device") -> list[str]:
    phone = device.phone
    variant = f" ({phone.soc_model})" if phone.soc_model not in ("", device.soc) else ""
    return [
        device.serial,
        _state(device),
        f"{device.soc} v{device.htp_arch}{variant}" if device.soc else "unknown",
        f"{phone.model} ({phone.executor})" if phone.model else "",
        phone.android_version or "",
        str(phone.vitals),
        device.pool,
        ", ".join(device.tags),
        device.agent,
        device.reason,
    ]
