"""Starts a sweep, waits for it, and reports its news."""

import time
from pathlib import Path

from hexrig.client import Client
from hexrig.errors import InputError
from hexrig.exit_status import ExitStatus
from hexrig.sweep import Sweep, SweepState
from hexrig_cli.embedded.connection import connect
from hexrig_cli.nightly.schedule_output import print_sweep, show_or_write
from hexrig_cli.output.files import check_writable
from hexrig_cli.output.progress import ProgressDisplay, polling_delays

DELIVERY_POLL_S = 0.3


def run_sweep(name: str, wait: bool, json: Path | None) -> ExitStatus:
    """Starts a sweep, waits for it if asked, prints it, and gives the exit status."""
    check_writable(json)
    with connect() as connection:
        if connection.is_transient and not wait:
            raise InputError("no service is up, and this command's own would end with it", "--no-wait")
        sweep = connection.client.run_schedule(name)
        if wait:
            sweep = _follow(connection.client, sweep)
        # This command's own service ends with it.
        while connection.is_transient and any(
            not each.attempts for each in connection.client.deliveries(sweep=sweep.id)
        ):
            time.sleep(DELIVERY_POLL_S)
    show_or_write(sweep, print_sweep, json)
    return _status(sweep) if wait else ExitStatus.OK


def _follow(client: Client, sweep: Sweep) -> Sweep:
    delays_s = polling_delays()
    with ProgressDisplay() as display:
        while not sweep.state.has_ended:
            time.sleep(next(delays_s))
            sweep = client.sweep(sweep.id)
            if sweep.state is SweepState.PROVING:
                display.show_toolchains([each for each in client.toolchains() if each.build == sweep.build])
            elif busy := [job for each in sweep.job_ids if not (job := client.job(each)).state.has_ended]:
                display.show_job(busy[0])
    return sweep


def _status(sweep: Sweep) -> ExitStatus:
    if any(item.kind.is_new_failure for item in sweep.news):
        return ExitStatus.FAILURE
    has_gaps = sweep.left_out or any(not verdict.is_conclusive for job in sweep.jobs for verdict in job.verdicts)
    return ExitStatus.LAB_FAILED if has_gaps or sweep.state is not SweepState.FINISHED else ExitStatus.OK
