"""The client's calls for results, comparisons, history and known issues."""

from collections.abc import Sequence

from hexrig.attempt import Attempt
from hexrig.changes import Change
from hexrig.client.listing import Listing
from hexrig.comparison import Comparison
from hexrig.history import CellHistory
from hexrig.job import Page
from hexrig.known_issue import IssueNote, IssueStatus, KnownIssue, KnownIssues, StoredIssue
from hexrig.result import Result


class ResultCalls(Listing):
    def result(self, result_id: int) -> Result:
        return Result.read(self._request("GET", f"/results/{result_id}").content)

    def attempts(self, result_id: int) -> list[Attempt]:
        return list(self._items(Attempt, f"/results/{result_id}/attempts"))

    def artifact(self, result_id: int, digest: str) -> bytes:
        return self._request("GET", f"/results/{result_id}/artifacts/{digest}").content

    def compare(self, base: str, candidate: str, fail_on_drift: bool = False) -> list[Change]:
        params = {"base": base, "candidate": candidate, "fail_on_drift": fail_on_drift}
        return list(self._items(Change, "/compare", params))

    def comparison(self, base: str, candidate: str, fail_on_drift: bool = False) -> Comparison:
        """The same in counts, with one entry for each cause."""
        params = {"base": base, "candidate": candidate, "fail_on_drift": fail_on_drift}
        return Comparison.read(self._request("GET", "/compare/summary", params=params).content)

    def history(
        self, case: str, select: str = "", precision: str | None = None, runs: int | None = None
    ) -> list[CellHistory]:
        """Each cell of a case over SDKs, with its latest `runs` runs under each."""
        params = {"case": case, "select": select, "precision": precision, "runs": runs}
        return list(self._items(CellHistory, "/history", {k: v for k, v in params.items() if v is not None}))

    def known_issues(self) -> list[IssueStatus]:
        return list(self._items(IssueStatus, "/known-issues"))

    def add_known_issue(self, issue: KnownIssue) -> StoredIssue:
        return StoredIssue.read(self._request("POST", "/known-issues", issue).content)

    def mark_as_known(self, result_id: int, note: IssueNote) -> StoredIssue:
        """Add the narrowest issue that covers this failure."""
        return StoredIssue.read(self._request("POST", f"/results/{result_id}/known-issue", note).content)

    def remove_known_issue(self, issue_id: int) -> None:
        self._request("DELETE", f"/known-issues/{issue_id}", repeatable=False)

    def sync_known_issues(self, source: str, issues: Sequence[KnownIssue]) -> list[StoredIssue]:
        """Replace the issues of one source, and leave all others."""
        response = self._request("PUT", "/known-issues", KnownIssues(known_issues=list(issues)), {"source": source})
        return Page[StoredIssue].read(response.content).items

    def check_known_issues(self, issues: Sequence[KnownIssue]) -> list[IssueStatus]:
        """What these would cover. Nothing is stored."""
        response = self._request("POST", "/known-issues/check", KnownIssues(known_issues=list(issues)))
        return Page[IssueStatus].read(response.content).items
