"""Prints schedules and sweeps in a terminal."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypeVar
from zoneinfo import ZoneInfo

from pydantic_core import to_jsonable_python

from hexrig.reports.phrases import tally
from hexrig.schedule import Schedule
from hexrig.sweep import Sweep
from hexrig_cli.output.files import STDOUT, write_json
from hexrig_cli.output.terminal import print_table, say

SHOWN_CELLS = 5
SHOWN_CASES = 8

T = TypeVar("T")


def show_or_write(value: T, show: Callable[[T], None], json: Path | None) -> None:
    """Writes a value as JSON if that is asked for, and prints it for people unless the JSON goes to stdout."""
    if json:
        write_json(json, to_jsonable_python(value))
    if json != STDOUT:
        show(value)


def moment(time: datetime, timezone: str = "UTC") -> str:
    """Spells a time in a time zone, with its weekday."""
    return f"{time.astimezone(ZoneInfo(timezone)):%a %Y-%m-%d %H:%M %Z}"


def _next_times(schedule: Schedule) -> list[str]:
    return [moment(time, schedule.definition.timezone) for time in schedule.next_times] or ["paused"]


def print_schedules(schedules: Sequence[Schedule]) -> None:
    """Prints a table with a row for each schedule."""

    def row(each: Schedule) -> list[str]:
        running, last = each.running, each.last
        return [
            each.name,
            f"{each.definition.cron} {each.definition.timezone}",
            _next_times(each)[0],
            f"{running.id}: {running.state}" if running else "",
            f"{last.id}: {last.headline}" if last else "",
        ]

    print_table(["schedule", "cron", "next", "running", "last sweep"], map(row, schedules))


def print_schedule(schedule: Schedule) -> None:
    """Prints a schedule's definition, then its running and its last sweep."""
    definition, job = schedule.definition, schedule.definition.job
    cases = [case if isinstance(case, str) else case.id for case in job.cases]
    facts = {
        "cron": f"{definition.cron} {definition.timezone}",
        "next": "\n".join(_next_times(schedule)),
        "cases": ", ".join(cases[:SHOWN_CASES]) + (", …" if cases[SHOWN_CASES:] else ""),
        "recipes": ", ".join(recipe.key for recipe in job.all_recipes()),
        "SoCs": ", ".join(job.socs),
        "SDKs": ", ".join(job.sdks),
        "build": ", ".join(job.builds or ["the default"]),
        "runs on": " and ".join(each.run_on for each in definition.jobs()) + (f", pool {job.pool}" if job.pool else ""),
        "priority": str(job.priority),
        "afresh": f"each cell on one day in {job.rerun_every}" if job.rerun_every else "only what changed",
        "on a new toolchain": "yes" if definition.on_new_toolchain else "no",
        "triage": "yes" if definition.triage else "no",
        "hunt": f"for {definition.hunt_s:g} s" if definition.hunt_s else "no",
    }
    print_table(["schedule", schedule.name], facts.items())
    for sweep in filter(None, (schedule.running, schedule.last)):
        say("")
        print_sweep(sweep)


def print_sweeps(sweeps: Sequence[Sweep]) -> None:
    """Prints a table with a row for each sweep."""
    rows = (
        [str(each.id), each.schedule, moment(each.started_at), each.trigger, each.state, each.headline or ""]
        for each in sweeps
    )
    print_table(["sweep", "schedule", "started", "by", "state", "news"], rows)


def print_sweep(sweep: Sweep) -> None:
    """Prints a sweep's jobs, notes and news."""
    say(f"Sweep {sweep.id} of {sweep.schedule}, {moment(sweep.started_at)}: {sweep.headline or sweep.state}", "bold")
    for job in sweep.jobs:
        verdicts = tally({verdict.value: count for verdict, count in job.verdicts.items()})
        say(f"  Job {job.id}, {job.run_on}, SDK {', '.join(job.sdks)}: {verdicts or f'{job.cells:,} cells'}")
    if sweep.hunt:
        say(f"  Hunt {sweep.hunt}")
    for pair in sweep.between_sdks:
        changes = tally(pair.changes)
        say(f"  SDK {pair.base_sdk} → {pair.sdk}, {pair.run_on}: {changes}")
    told = {item.summary for item in sweep.news}
    for note in (sweep.reason, *sweep.waiting, *sweep.left_out.values(), *sweep.warnings):
        if note and note not in told:
            say(f"  {note}")
    for item in sweep.news:
        extras = [item.link, item.whose, item.triage and f"triage {item.triage}"]
        say(f"\n{item.kind.counted(item.count or 1)}: {item.summary}" + "".join(f" ({x})" for x in extras if x))
        for cell in item.cells[:SHOWN_CELLS]:
            say(f"  {cell}")
        if item.count > SHOWN_CELLS:
            say(f"  and {item.count - SHOWN_CELLS:,} more")
