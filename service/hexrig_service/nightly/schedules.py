"""Keeps schedules, and starts their sweeps when they are due.

Each of a schedule's times starts at most one sweep: the sweep is stored under that time, in the transaction that
moves `next_at` on. Times that pass while the service is down, or while the last sweep runs, become one sweep.
"""

from contextlib import suppress
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from sqlalchemy import delete, insert, select, update

from hexrig.compare.news import Memory
from hexrig.errors import InputError, NotFoundError, unknown_value
from hexrig.schedule import Schedule, ScheduleRequest
from hexrig.sweep import Sweep, Trigger
from hexrig.values.cron import latest_due, times_after
from hexrig_service.nightly import launching, sweep_view, sweeps
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.fields import in_field
from hexrig_service.store.schema.nightly_tables import schedules

SHOWN_TIMES = 5
_ROWS = select(*(column for column in schedules.c if column.name != "memory")).order_by(schedules.c.name)


def _find(tx: Transaction, name: str) -> AnyRow:
    rows = {row.name: row for row in tx.all(_ROWS)}
    if (row := rows.get(name.strip().lower())) is None:
        raise NotFoundError(unknown_value("schedule", name, rows))
    return row


def _definition(row: AnyRow) -> ScheduleRequest:
    return ScheduleRequest.model_validate_json(row.definition)


def _set(tx: Transaction, name: str, **values: object) -> None:
    tx.run(update(schedules).where(schedules.c.name == name).values(values))


def listed(tx: Transaction) -> list[Schedule]:
    """Lists the schedules as the API shows them, by name."""
    return _views(tx, list(tx.all(_ROWS)))


def view(tx: Transaction, name: str) -> Schedule:
    """Gives a schedule as the API shows it, or raises NotFoundError."""
    return _views(tx, [_find(tx, name)])[0]


def _views(tx: Transaction, rows: list[AnyRow]) -> list[Schedule]:
    running, last = sweeps.active(tx), {sweep.schedule: sweep for sweep in sweeps.last_ended(tx)}
    views = []
    for row in rows:
        definition = _definition(row)
        later = times_after(definition.cron, definition.timezone, max(row.next_at, tx.now))
        times = [] if row.paused else [row.next_at, *islice(later, SHOWN_TIMES - 1)]
        views.append(
            Schedule(
                name=row.name,
                definition=definition,
                paused=row.paused,
                next_times=tuple(datetime.fromtimestamp(time, ZoneInfo(definition.timezone)) for time in times),
                running=sweep_view.of(tx, running[row.name]) if row.name in running else None,
                last=last.get(row.name),
            )
        )
    return views


def _plan(tx: Transaction, name: str, definition: ScheduleRequest) -> dict[str, float]:
    times = times_after(definition.cron, definition.timezone, tx.now)
    return {"next_at": next(time for time in times if not sweeps.was_due(tx, name, time)), "planned_at": tx.now}


def put(service: Service, tx: Transaction, name: str, definition: ScheduleRequest) -> Schedule:
    """Adds a schedule, or changes it. It keeps its memory, and a sweep that runs goes on as it began."""
    with in_field("job"):
        launching.rehearse(service, tx, definition)
    row, text = tx.first(_ROWS.where(schedules.c.name == name)), definition.model_dump_json()
    if row is None:
        fresh = {"paused": False, "has_new_toolchain": False, "memory": "{}"}
        tx.run(insert(schedules).values(name=name, definition=text, **fresh, **_plan(tx, name, definition)))
    elif ((before := _definition(row)).cron, before.timezone) == (definition.cron, definition.timezone):
        _set(tx, name, definition=text)
    else:
        _set(tx, name, definition=text, **_plan(tx, name, definition))
    return view(tx, name)


def remove(tx: Transaction, name: str) -> None:
    """Removes a schedule with its memory, and cancels its running sweep. Its sweeps are kept."""
    row = _find(tx, name)
    if running := sweeps.active(tx).get(row.name):
        sweeps.cancel(tx, running.id, "The schedule was removed.")
    tx.run(delete(schedules).where(schedules.c.name == row.name))


def set_paused(tx: Transaction, name: str, paused: bool) -> Schedule:
    """Pauses or resumes a schedule. The times that pass in a pause are not made up for."""
    row = _find(tx, name)
    if paused != row.paused:
        _set(tx, row.name, paused=paused, has_new_toolchain=False, **_plan(tx, row.name, _definition(row)))
    return view(tx, name)


def run_now(service: Service, tx: Transaction, name: str) -> Sweep:
    """Starts a sweep at someone's request, or refuses if the schedule's last one is still running."""
    row = _find(tx, name)
    if running := sweeps.active(tx).get(row.name):
        raise InputError(f"the sweep {running.id} of {row.name} is still running; wait for it, or cancel it")
    return _start(service, tx, row, Trigger.MANUAL)


def _start(service: Service, tx: Transaction, row: AnyRow, trigger: Trigger, due_at: float | None = None) -> Sweep:
    definition = _definition(row)
    _set(tx, row.name, has_new_toolchain=False)
    return sweeps.start(tx, row.name, definition, launching.build_name(service, definition), trigger, due_at)


def memory_of(tx: Transaction, name: str) -> Memory:
    """Gives what a schedule's sweeps have seen and told."""
    return Memory.model_validate_json(tx.value(select(schedules.c.memory).where(schedules.c.name == name)))


def remember(tx: Transaction, name: str, memory: Memory) -> None:
    """Replaces a schedule's memory, as one of its sweeps ends."""
    _set(tx, name, memory=memory.model_dump_json())


def needing_attention(tx: Transaction) -> list[str]:
    """Names the schedules to fire: those that are due, have a new toolchain, or have seen the clock set back.

    A schedule that is paused, or whose sweep is running, is left out.
    """
    wanted = (schedules.c.next_at <= tx.now) | (schedules.c.planned_at > tx.now) | schedules.c.has_new_toolchain
    names = [row.name for row in tx.all(select(schedules.c.name).where(~schedules.c.paused, wanted))]
    busy = sweeps.active(tx) if names else {}
    return [name for name in names if name not in busy]


def fire(service: Service, tx: Transaction, name: str) -> None:
    """Starts a schedule's sweep if it is due or has a new toolchain, and works out its next time."""
    if name not in needing_attention(tx):
        return
    row = _find(tx, name)
    definition = _definition(row)
    due_at = latest_due(definition.cron, definition.timezone, row.next_at, tx.now) if row.next_at <= tx.now else None
    if due_at is not None and not sweeps.was_due(tx, name, due_at):
        _start(service, tx, row, Trigger.CRON, due_at)
    elif row.has_new_toolchain:
        _start(service, tx, row, Trigger.TOOLCHAIN)
    _set(tx, name, **_plan(tx, name, definition))


def notice_toolchain(service: Service, tx: Transaction, build: str, sdk: str) -> None:
    """Marks the schedules that want a sweep with a toolchain that has just passed its proof."""
    # A sweep that has yet to submit its jobs will take the pair, and may be what asked for the proof.
    starting = {name for name, sweep in sweeps.active(tx).items() if sweep.state.is_starting}
    for row in tx.all(_ROWS.where(~schedules.c.paused, schedules.c.name.not_in(starting))):
        # A schedule that no longer makes sense says so in its own sweep, and must not undo a proof.
        with suppress(ValueError):
            definition = _definition(row)
            if definition.on_new_toolchain and launching.would_use(service, tx, definition, build, sdk):
                _set(tx, row.name, has_new_toolchain=True)
