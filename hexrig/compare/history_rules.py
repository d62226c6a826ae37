"""Works out a cell's history over SDKs, with the first bad and the first good one."""

from collections.abc import Collection, Mapping, Sequence

from hexrig.compare.standing import Standing
from hexrig.history import CellHistory, Run, SdkHistory
from hexrig.result import Verdict
from hexrig.values.sdks import version_order


def history_of(
    standings: Sequence[Standing], runs: Mapping[str, list[Run]], experiments: Collection[int] = ()
) -> CellHistory:
    """Builds one cell's history from its standing and its runs under each SDK.

    `experiments` are the ids of the results that come from a triage or a hunt.
    """
    digest = max((runs[cell.sdk][0] for cell in standings), key=lambda run: (run.finished_at, run.result)).case_digest
    sdks = [
        SdkHistory.model_validate(
            cell._asdict()
            | {
                "result": cell.id,
                "metrics": cell.metrics,
                "is_outdated": cell.case_digest != digest,
                "is_experiment": cell.id in experiments,
                "runs": runs[cell.sdk],
            }
        )
        for cell in sorted(standings, key=lambda cell: version_order(cell.sdk))
    ]
    first_bad, first_good = turning_points([(each.sdk, each.verdict) for each in sdks if not each.is_outdated])
    found = {"sdks": sdks, "first_bad_sdk": first_bad, "first_good_sdk": first_good}
    return CellHistory.model_validate(standings[0]._asdict() | found | {"flaky": any(each.flaky for each in sdks)})


def turning_points(verdicts: Sequence[tuple[str, Verdict]]) -> tuple[str | None, str | None]:
    """Finds the SDK that began the latest stretch of failures, and the one that ended it.

    The verdicts are in version order.
    """
    first_bad = first_good = None
    for sdk, verdict in verdicts:
        if verdict.is_failure and (first_bad is None or first_good is not None):
            first_bad, first_good = sdk, None
        elif verdict.is_good and first_bad is not None and first_good is None:
            first_good = sdk
    return first_bad, first_good
