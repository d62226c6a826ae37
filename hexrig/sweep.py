"""A sweep: one run of a schedule, and its news."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from hexrig.cell import CellMention, RunOn
from hexrig.findings import Culprit
from hexrig.record import OpenEnum, Record
from hexrig.result import Verdict


class NewsKind(OpenEnum):
    """What happened to the cells of an item of news. The most pressing kind comes first."""

    PROBLEM = "problem"
    """The sweep could not run, tested nothing on a target, or left out an SDK."""
    REGRESSED = "regressed"
    FAILING = "failing"
    """A cell that is new and fails, fails in another way, or is no longer covered by a known issue."""
    NEW_FAULT = "new_fault"
    """The sweep's hunt found a fault that neither the register nor a built-in case had."""
    MISSING = "missing"
    FLAKY = "flaky"
    KNOWN_ISSUE_PASSES = "known_issue_passes"
    FIXED = "fixed"
    DRIFTED = "drifted"

    @property
    def is_new_failure(self) -> bool:
        """Tells whether cells of this kind have begun to fail, or fail in a new way."""
        return self in (NewsKind.REGRESSED, NewsKind.FAILING, NewsKind.NEW_FAULT)

    @property
    def words(self) -> str:
        """Gives the kind as a headline spells it."""
        longer = {NewsKind.FAILING: "newly failing", NewsKind.KNOWN_ISSUE_PASSES: "fixed (known issue)"}
        return longer.get(self, self.value.replace("_", " "))

    def counted(self, count: int) -> str:
        """Spells a count of this kind, such as `2 regressed`."""
        return f"{count:,} {self.words}{'s' if self in (NewsKind.PROBLEM, NewsKind.NEW_FAULT) and count > 1 else ''}"


class NewsCell(CellMention):
    """A cell that an item of news lists."""

    run_on: RunOn
    result: int | None = None
    """None for a cell that is no longer in the sweep."""
    verdict: Verdict | None = None
    base_result: int | None = None
    base_sdk: str | None = None
    """Another than `sdk` where the change is one between SDKs."""
    reason: str | None = None

    def __str__(self) -> str:
        sdk = f"{self.base_sdk} → {self.sdk}" if self.base_sdk not in (None, self.sdk) else self.sdk
        return f"{self.case} ({self.recipe}, {self.soc}, SDK {sdk}, {self.run_on})"


class NewsItem(Record):
    """The cells with one kind of news and one cause."""

    kind: NewsKind
    summary: str
    signature: str | None = None
    count: int = 0
    cells: tuple[NewsCell, ...] = ()
    """The first few of `count`."""
    link: str | None = None
    """The known issue's."""
    triage: int | None = None
    """The id of the triage that was started for it."""
    fault: int | None = None
    """The id of the register's fault that its first cell shows."""
    owner: Culprit | None = None
    """That fault's, as it was known when the sweep ended."""

    @property
    def whose(self) -> str | None:
        """Spells its fault and that one's owner."""
        return None if self.fault is None else f"fault {self.fault}, owner: {self.owner}"


def headline(news: Iterable[NewsItem], still_missing: int = 0) -> str:
    """Sums news up in a line, such as `2 regressed, 1 fixed` or `no news`.

    `still_missing` counts the cells that had no answer in the sweep before either, and so are no news.
    """
    counts: Counter[NewsKind] = Counter()
    for item in news:
        counts[item.kind] += item.count or 1
    line = ", ".join(kind.counted(counts[kind]) for kind in NewsKind if kind in counts) or "no news"
    return f"{line}, {still_missing:,} still without an answer" if still_missing else line


class SdkComparison(Record):
    """How two neighbouring SDKs of a sweep differ, whether or not that is news."""

    job: str
    run_on: RunOn
    base_sdk: str
    sdk: str
    changes: dict[str, int]
    """Cells by kind of change. `/compare` has them, for `job:JOB,sdk:BASE_SDK` and `job:JOB,sdk:SDK`."""


class SweepJob(Record):
    """One of a sweep's jobs, in brief."""

    id: str
    run_on: RunOn
    sdks: tuple[str, ...]
    cells: int
    verdicts: dict[Verdict, int] = {}
    """Filled in when the sweep ends."""


class SweepState(OpenEnum):
    """How far a sweep has come."""

    QUEUED = "queued"
    PROVING = "proving"
    RUNNING = "running"
    CONFIRMING = "confirming"
    FINISHED = "finished"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_starting(self) -> bool:
        """Tells whether the sweep has yet to submit its jobs."""
        return self in (SweepState.QUEUED, SweepState.PROVING)

    @property
    def has_ended(self) -> bool:
        """Tells whether the sweep has finished, failed or was cancelled."""
        return self in (SweepState.FINISHED, SweepState.FAILED, SweepState.CANCELLED)


class Trigger(OpenEnum):
    """What started a sweep: its schedule's time, a person, or a new toolchain."""

    CRON = "cron"
    MANUAL = "manual"
    TOOLCHAIN = "toolchain"


class Sweep(Record):
    """One run of a schedule, with its jobs and its news."""

    id: int
    schedule: str
    trigger: Trigger
    state: SweepState
    build: str
    due_at: datetime | None = None
    """The schedule's time that it stands for."""
    started_at: datetime
    ended_at: datetime | None = None
    reason: str | None = None
    """Why it failed or was cancelled."""
    jobs: tuple[SweepJob, ...] = ()
    """One for each place to run on."""
    confirmations: tuple[str, ...] = ()
    """The jobs that ran its new failures again."""
    hunt: int | None = None
    left_out: dict[str, str] = {}
    """The SDKs that it should have used, and why it could not."""
    headline: str | None = None
    """The news in a line, such as `2 regressed, 1 fixed` or `no news`."""
    news: tuple[NewsItem, ...] = ()
    between_sdks: tuple[SdkComparison, ...] = ()
    warnings: tuple[str, ...] = ()
    """About the build."""
    still_missing: int = 0
    """How many cells had no answer in the sweep before either."""
    waiting: tuple[str, ...] = ()
    """What holds it up at present."""

    @property
    def job_ids(self) -> list[str]:
        """Gives the ids of all its jobs, also those that confirm failures."""
        return [*(job.id for job in self.jobs), *self.confirmations]
