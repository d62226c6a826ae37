"""A cell's results over SDKs and time."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from hexrig.known_issue import StoredIssue
from hexrig.observation import Executor
from hexrig.record import Record
from hexrig.result import RunOn, Verdict
from hexrig.sdks import version_order
from hexrig.standing import Standing


class Run(Record):
    result: int
    job: str
    case_digest: str
    verdict: Verdict
    signature: str | None
    sqnr_db: float | None
    executor: Executor
    reused: bool
    flaky: bool
    finished_at: datetime


class SdkHistory(Record):
    """The result that stands for one SDK, and the runs behind it."""

    sdk: str
    result: int
    verdict: Verdict
    signature: str | None
    sqnr_db: float | None
    executor: Executor
    flaky: bool
    known_issue: StoredIssue | None
    is_outdated: bool
    """Whether it is of an earlier definition of the case. It then names no first bad or good SDK."""
    runs: list[Run]
    """Newest first."""


class CellHistory(Record):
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


def history_of(standings: Sequence[Standing], runs: Mapping[str, list[Run]]) -> CellHistory:
    """From one cell's standing and runs under each SDK."""
    digest = max((each[0] for each in runs.values()), key=lambda run: (run.finished_at, run.result)).case_digest
    sdks = [
        SdkHistory.model_validate(
            cell._asdict() | {"result": cell.id, "is_outdated": cell.case_digest != digest, "runs": runs[cell.sdk]}
        )
        for cell in sorted(standings, key=lambda cell: version_order(cell.sdk))
    ]
    first_bad, first_good = turning_points([(each.sdk, each.verdict) for each in sdks if not each.is_outdated])
    found = {"sdks": sdks, "first_bad_sdk": first_bad, "first_good_sdk": first_good}
    return CellHistory.model_validate(standings[0]._asdict() | found | {"flaky": any(each.flaky for each in sdks)})


def turning_points(verdicts: Sequence[tuple[str, Verdict]]) -> tuple[str | None, str | None]:
    """The first bad and first good SDK, from verdicts in version order."""
    first_bad = first_good = None
    for sdk, verdict in verdicts:
        if verdict.is_failure and (first_bad is None or first_good is not None):
            first_bad, first_good = sdk, None
        elif verdict.is_good and first_bad is not None and first_good is None:
            first_good = sdk
    return first_bad, first_good
