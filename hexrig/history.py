"""The types of a cell's history: its results over SDKs and time. `compare.history_rules` fills them."""

from datetime import datetime

from hexrig.cell import RunOn
from hexrig.known_issue import StoredIssue
from hexrig.observation import Executor
from hexrig.record import Record
from hexrig.result import Verdict


class Run(Record):
    """One result in a cell's history."""

    result: int
    job: str
    case_digest: str
    verdict: Verdict
    signature: str | None
    sqnr_db: float | None
    sqnr_float_db: float | None = None
    """None for a result of release 0.1.0."""
    metrics: dict[str, float] = {}
    """The program's figures."""
    executor: Executor
    reused: bool
    flaky: bool
    finished_at: datetime


class SdkHistory(Record):
    """The result that represents a cell under one SDK, and the runs behind it."""

    sdk: str
    result: int
    verdict: Verdict
    signature: str | None
    sqnr_db: float | None
    sqnr_float_db: float | None = None
    metrics: dict[str, float] = {}
    executor: Executor
    flaky: bool
    known_issue: StoredIssue | None
    is_outdated: bool
    """Whether it is of an earlier definition of the case. It then names no first bad or good SDK."""
    is_experiment: bool = False
    """Whether only a triage or a hunt has run the cell under this SDK."""
    runs: list[Run]
    """Newest first."""


class CellHistory(Record):
    """One cell's results over SDKs, with the SDKs that broke and fixed it."""

    case: str
    recipe: str
    soc: str
    build: str
    run_on: RunOn
    sdks: list[SdkHistory]
    """In version order."""
    first_bad_sdk: str | None
    """Where its latest stretch of failures begins."""
    first_good_sdk: str | None
    """The SDK that ended that stretch, if one has."""
    flaky: bool
