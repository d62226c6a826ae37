"""Shows progress on stderr: bars on a terminal, and a line now and then in a log."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from hexrig.job import Job, Purpose, RunningCell
from hexrig.toolchain import Toolchain
from hexrig.values.durations import in_minutes
from hexrig_cli.output.terminal import console, printable, say

FIRST_POLL_S = 0.05
LAST_POLL_S = 0.5
LOG_INTERVAL_S = 10.0
SAME_STAGE_INTERVAL_S = 60.0
MAX_RUNNING = 8
# A worker that is just starting is not worth a warning.
WAITING_GRACE_S = 5.0
MB = 1_000_000
OWN_CELLS = "Cells"
FOLLOW_UP_CELLS = {Purpose.BASELINE: "Cells that the baseline lacks", Purpose.CONFIRMATION: "New failures, run again"}


def polling_delays() -> Iterator[float]:
    """Yields the seconds to wait between polls. They are short at first, so that a quick job is seen to end at once."""
    delay_s = FIRST_POLL_S
    while True:
        yield delay_s
        delay_s = min(1.02 * delay_s, LAST_POLL_S)


class ProgressDisplay:
    """Shows what the service is doing, for as long as its `with` block runs."""

    def __init__(self) -> None:
        terminal = console(stderr=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[count]}", markup=False),
        )
        self._bars = Progress(
            *columns,
            TimeElapsedColumn(),
            console=terminal,
            transient=True,
            refresh_per_second=4,
            disable=not terminal.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._running: dict[str, TaskID] = {}
        self._logged: dict[str, tuple[float, str]] = {}
        self._said: set[str] = set()
        self._started = time.monotonic()

    def __enter__(self) -> Self:
        if not self._bars.disable:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def show_job(self, job: Job) -> None:
        """Shows a job's downloads, what it waits for, and its cells and those of its follow-ups."""
        self.show_toolchains(job.toolchains)
        self.show_waiting(job.waiting)
        self.show_cells(sum(job.verdicts.values()), job.cells)
        for follow_up in job.follow_ups:
            self.show_cells(follow_up.judged, follow_up.cells, FOLLOW_UP_CELLS[follow_up.purpose])
        self._show_running(job.running)

    def _show_running(self, running: Sequence[RunningCell]) -> None:
        """Shows the cells that take long: a row each on a terminal, and in a log a line now and then."""
        current = {f"{each.case} at {each.recipe}": each for each in reversed(running[:MAX_RUNNING])}
        for name in self._running.keys() - current.keys():
            self._bars.remove_task(self._running.pop(name))
        for name, each in current.items():
            in_stage = "" if each.stage_s is None else f" for {in_minutes(each.stage_s)}"
            text = printable(f"{each.activity}{in_stage}, {in_minutes(each.elapsed_s)} in all")
            if not self._bars.disable:
                if name not in self._running:
                    self._running[name] = self._bars.add_task(printable(name), start=False, total=None, count=text)
                self._bars.update(self._running[name], count=text)
                continue
            logged_at, activity = self._logged.get(name, (-math.inf, None))
            interval_s = LOG_INTERVAL_S if activity != each.activity else SAME_STAGE_INTERVAL_S
            if each.elapsed_s >= LOG_INTERVAL_S and time.monotonic() - logged_at >= interval_s:
                self._logged[name] = (time.monotonic(), each.activity)
                say(f"{name}: {text}", stderr=True)

    def show_cells(self, done: int, total: int, task: str = OWN_CELLS) -> None:
        """Shows how many of a task's cells are done."""
        if done or task != OWN_CELLS or not self._bars.disable:
            self._show(task, done, total, f"{done}/{total}")

    def show_toolchains(self, toolchains: Iterable[Toolchain]) -> None:
        """Shows the installations that are under way, and removes the bars of those that are over."""
        current = {each.progress.task: each.progress for each in toolchains if each.progress}
        for task, progress in current.items():
            self._say_once(progress.notice)
            done, total = progress.done_bytes or 0, progress.total_bytes
            self._show(task, done, total, f"{done // MB}/{total // MB} MB" if total else "")
        for task in self._tasks.keys() - current.keys() - {OWN_CELLS, *FOLLOW_UP_CELLS.values()}:
            self._bars.remove_task(self._tasks.pop(task))

    def show_waiting(self, reasons: Iterable[str]) -> None:
        """Says once why cells are waiting, after a starting worker has had time to come."""
        if time.monotonic() - self._started > WAITING_GRACE_S:
            for reason in reasons:
                self._say_once(f"Waiting. {reason}")

    def _say_once(self, text: str | None) -> None:
        if text and text not in self._said:
            self._said.add(text)
            self._bars.console.print(printable(text), style="yellow", soft_wrap=True)

    def _show(self, task: str, done: int, total: int | None, count: str) -> None:
        if not self._bars.disable:
            if task not in self._tasks:
                self._tasks[task] = self._bars.add_task(printable(task), total=total, count=count)
            self._bars.update(self._tasks[task], completed=done, total=total, count=count)
            return
        logged_at, logged_count = self._logged.get(task, (-LOG_INTERVAL_S, None))
        if count != logged_count and time.monotonic() - logged_at >= LOG_INTERVAL_S:
            self._logged[task] = (time.monotonic(), count)
            say(f"{task} {count}".strip(), stderr=True)
