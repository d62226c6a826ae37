"""The gate's answer for a job or a comparison: an exit status, and what a reader should know, by topic and cause."""

from collections import Counter

from hexrig.cell import CellMention
from hexrig.changes import ChangeKind
from hexrig.exit_status import ExitStatus
from hexrig.known_issue import StoredIssue
from hexrig.record import OpenEnum, Record
from hexrig.result import EXACT_DB, Verdict, other_db, quoted_db
from hexrig.values.figures import spell_figures


class Topic(OpenEnum):
    """A heading under which the gate reports cells, in the report's order.

    Only the first three decide the exit status.
    """

    INVALID = "invalid"
    FAILING = "failing"
    UNANSWERED = "unanswered"
    FLAKY = "flaky"
    RESOLVED = "resolved"
    FIXED = "fixed"
    DRIFTED = "drifted"
    KNOWN = "known"
    OTHER = "other"
    ONE_SIDED = "one_sided"


TITLES = {
    Topic.INVALID: "Invalid cases",
    Topic.FAILING: "Fails the gate",
    Topic.UNANSWERED: "No answer",
    Topic.FLAKY: "Flaky",
    Topic.RESOLVED: "Known issues that now pass",
    Topic.FIXED: "Fixed",
    Topic.DRIFTED: "Drifted",
    Topic.KNOWN: "Known issues",
    Topic.OTHER: "Other changes",
    Topic.ONE_SIDED: "On one side only",
}
NOTICES_TITLE = "Adjustments and warnings"
METRICS_TITLE = "Metrics"


class Side(Record):
    """A cell's result on one side of a comparison, in brief."""

    result: int
    verdict: Verdict
    sqnr_db: float | None
    failed_float_db: float | None = None
    """The SQNR against float, where that alone fails."""
    sqnr_float_db: float | None = None
    metrics: dict[str, float] = {}
    """The program's figures."""

    def __str__(self) -> str:
        return ", ".join(filter(None, [self._verdict_with_sqnr(), spell_figures(self.metrics)]))

    def _verdict_with_sqnr(self) -> str:
        figure = quoted_db(self.sqnr_db, self.failed_float_db)
        if figure is None or self.verdict not in (Verdict.PASS, Verdict.MISMATCH):
            return self.verdict.value
        other = other_db(self.sqnr_db, self.sqnr_float_db, self.failed_float_db)
        if figure == EXACT_DB:
            return f"{'pass (exact)' if self.verdict is Verdict.PASS else self.verdict} {other}".rstrip()
        return f"{self.verdict} {figure:.1f} dB {other}".rstrip()


class ToldCell(CellMention):
    """A cell that a finding lists, with its result on each side."""

    base: Side | None
    candidate: Side | None
    first_run: Side | None = None
    """Where `candidate` is the run that was to confirm this one."""
    details: tuple[str, ...] = ()
    """What differs beside the verdict."""
    flaky: bool = False

    @property
    def outcome(self) -> str:
        """Spells the candidate's result, together with its first run if it was run again."""
        if self.first_run and self.candidate:
            is_alike = str(self.first_run) == str(self.candidate)
            return f"{self.candidate}, twice" if is_alike else f"{self.first_run}, then {self.candidate}"
        return f"{self.candidate or '-'}{' (flaky)' if self.flaky else ''}"


class Finding(Record):
    """The cells of a topic that have one cause."""

    topic: Topic
    change: ChangeKind
    cause: str | None
    reason: str
    """In the words of its first cell."""
    count: int
    one_sided: int
    """How many of them the other side lacks."""
    known_issue: StoredIssue | None
    cells: list[ToldCell]
    """The first few, with every case once before any comes twice."""


class ToldMetric(CellMention):
    """One metric of a cell, with the program's figure on each side."""

    name: str
    lower_is_better: bool
    of_float: float | None
    """The candidate's float module's. None for a figure of the task that has no limits."""
    base: float | None
    candidate: float
    has_fallen: bool
    """Whether the candidate's is worse than the base's by more than its tolerance."""


class Gate(Record):
    """Whether a job or a comparison passes, and why."""

    exit_status: ExitStatus
    headline: str
    base: str | None
    """None for a job without a baseline, whose cells are all `added`."""
    candidate: str
    problem: str | None = None
    """Why the job as a whole has no answer."""
    warnings: list[str] = []
    notices: list[str] = []
    """The candidate's adjustments, and the slips seen in its cases, each after the cases that it concerns."""
    counts: dict[ChangeKind, int]
    verdicts: dict[Verdict, int]
    """The candidate's, as are `executors`."""
    executors: dict[str, int]
    only_in_base: int
    only_in_candidate: int
    failing_as_before: int
    findings: list[Finding]
    metrics: list[ToldMetric] = []
    """The candidate's first hundred, whatever their verdicts: those that fell, then those that moved, then the rest."""

    def about(self, topic: Topic) -> list[Finding]:
        """Gives the findings of one topic."""
        return [finding for finding in self.findings if finding.topic is topic]

    @property
    def cells_by_topic(self) -> Counter[Topic]:
        """Counts the cells under each topic that has any, in the report's order."""
        topics = [*Topic, *(finding.topic for finding in self.findings)]
        return Counter({topic: n for topic in topics if (n := sum(each.count for each in self.about(topic)))})

    def toolchain_fields(self) -> list[str]:
        """Picks those of `sdk`, `build` and `run_on` in which the listed cells differ."""
        cells = [cell for finding in self.findings for cell in finding.cells]
        return [name for name in ("sdk", "build", "run_on") if len({getattr(cell, name) for cell in cells}) > 1]
