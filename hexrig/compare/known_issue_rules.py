"""Decides which known issue covers a failure, and which one a pass has outdated."""

import glob
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from fnmatch import translate
from functools import lru_cache
from itertools import chain
from math import floor

from pydantic import ValidationError

from hexrig.cell import CellKey
from hexrig.compare.standing import Standing
from hexrig.errors import InputError
from hexrig.known_issue import CellRef, IssueStatus, KnownIssue, StoredIssue
from hexrig.record import field_errors
from hexrig.result import EXACT_DB, Verdict
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order

FLOOR_MARGIN_DB = 3
NEEDS_A_RUN = (Verdict.MISMATCH, Verdict.RUN_ERROR)


@lru_cache(maxsize=8192)
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    # A name with brackets stands for itself too.
    return re.compile("|".join(f"{translate(each)}|{re.escape(each)}\\Z" for each in globs))


def _has_cell(issue: KnownIssue, cell: Standing) -> bool:
    return (
        _pattern(issue.cases).match(cell.case) is not None
        and issue.has_soc(cell.soc)
        and (not issue.precisions or cell.precision in issue.precisions)
        and issue.has_sdk(cell.sdk)
    )


class IssueMatcher:
    """Finds the known issues that concern a cell.

    They are indexed by signature and by case, since a sweep has thousands of cells.
    """

    def __init__(self, issues: Iterable[StoredIssue] = ()) -> None:
        self._issues = list(issues)
        self._by_signature: dict[str, list[StoredIssue]] = {}
        self._by_case: dict[str, list[StoredIssue]] = {}
        for issue in self._issues:
            for case in issue.cases:
                self._by_case.setdefault(case, []).append(issue)

    def covering(self, cell: Standing, cause: str | None = None) -> StoredIssue | None:
        """Finds the issue that covers the cell's failure, or with `cause`, the loss of that name."""
        signatures = (cause,) if cause else cell.signatures if cell.verdict.is_failure else ()
        for issue in chain.from_iterable(map(self._with_signature, signatures)):
            lowest = issue.min_sqnr_db
            if (lowest is None or (cell.sqnr_db is not None and cell.sqnr_db >= lowest)) and _has_cell(issue, cell):
                return issue
        return None

    def names(self, signature: str | None) -> bool:
        """Tells whether any issue matches this signature, in whatever cell."""
        return bool(self._with_signature(signature))

    def outdated_by(self, cell: Standing) -> StoredIssue | None:
        """Finds an issue that expects this good cell to fail.

        It must name the case in full, or the cell must once have failed in its way.
        """
        if not cell.verdict.is_good:
            return None
        for issue in [*self._by_case.get(cell.case, ()), *self._with_signature(cell.last_failure)]:
            if _has_cell(issue, cell) and all(_is_disproved(each, cell.verdict) for each in issue.signatures):
                return issue
        return None

    def _with_signature(self, signature: str | None) -> Sequence[StoredIssue]:
        if signature is None:
            return ()
        if signature not in self._by_signature:
            self._by_signature[signature] = [i for i in self._issues if _pattern(i.signatures).match(signature)]
        return self._by_signature[signature]


def _is_disproved(signature: str, good: Verdict) -> bool:
    """Tells whether a good verdict rules a failure out. Only a run rules out wrong numbers, and no verdict a loss."""
    kind = signature.partition(":")[0]
    if glob.has_magic(kind):
        return good is Verdict.PASS
    return kind in set(Verdict) and (good is Verdict.PASS or kind not in NEEDS_A_RUN)


def issue_for(
    failures: Sequence[Standing],
    reason: str,
    link: str | None = None,
    expires: date | str | None = None,
    sdk_from: str | None = None,
    sdk_to: str | None = None,
) -> KnownIssue:
    """Builds the narrowest issue that covers these failures, under the SDKs of a range.

    Without an end to the range, it announces the SDK that fixes them.
    """
    if others := [each for each in failures if not each.verdict.is_failure]:
        raise InputError(f"the result {others[0].id} is {others[0].verdict}, which is no failure of the backend")
    figures = [each.sqnr_db for each in failures if each.verdict is Verdict.MISMATCH and each.sqnr_db is not None]
    has_floor = figures and len(figures) == len(failures) and min(figures) < EXACT_DB
    fields = {
        "cases": sorted({glob.escape(each.case) for each in failures}),
        "signatures": sorted({glob.escape(each.signature or "") for each in failures}),
        "socs": sorted({each.soc for each in failures}, key=soc_order),
        "precisions": sorted({each.precision for each in failures}),
        "sdk_from": sdk_from,
        "sdk_to": sdk_to,
        "min_sqnr_db": floor(min(figures)) - FLOOR_MARGIN_DB if has_floor else None,
    }
    try:
        return KnownIssue.model_validate(fields | {"reason": reason, "link": link, "expires": expires})
    except ValidationError as error:
        raise field_errors(error.errors())[0] from error


def statuses_of(issues: Iterable[StoredIssue], cells: Iterable[Standing], today: date) -> list[IssueStatus]:
    """Tells for each issue whether it has expired, how many cells it covers, and which of its cells now pass."""
    by_case, by_failure = defaultdict(list), defaultdict(list)
    for cell in cells:
        by_case[cell.case].append(cell)
        for signature in (cell.last_failure or "", *filter(None, [cell.former_signature])):
            by_failure[signature].append(cell)
    statuses = []
    for issue in issues:
        groups = [by_failure[each] for each in filter(_pattern(issue.signatures).match, by_failure)]
        groups += [by_case[case] for case in issue.cases]
        statuses.append(_status(issue, {cell.id: cell for group in groups for cell in group}.values(), today))
    return statuses


def _status(issue: StoredIssue, cells: Collection[Standing], today: date) -> IssueStatus:
    matcher = IssueMatcher([issue])
    covered = [cell for cell in cells if matcher.covering(cell)]
    failing_cases, last_bad = {cell.case for cell in covered}, {}
    for cell in sorted(covered, key=lambda cell: version_order(cell.sdk)):
        last_bad[_over_sdks(cell)] = version_order(cell.sdk)

    def shows_a_fix(cell: Standing) -> bool:
        # Beside a case's failures, a cell that never failed says something only if it is theirs under a later SDK.
        bad = last_bad.get(_over_sdks(cell))
        return bool(cell.last_failure or cell.case not in failing_cases or (bad and version_order(cell.sdk) > bad))

    passing = [
        CellRef(**cell.key._asdict(), result=cell.id, flaky=cell.flaky, has_failed=cell.last_failure is not None)
        for cell in sorted(filter(matcher.outdated_by, cells), key=CellKey.of)
        if shows_a_fix(cell)
    ]
    return IssueStatus(issue=issue, expired=issue.has_expired(today), covers=len(covered), passing=passing)


def _over_sdks(cell: Standing) -> tuple[str, str, str]:
    return cell.case, cell.recipe, cell.soc
