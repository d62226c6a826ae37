"""The client's calls for results, comparisons, history and known issues."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence

from hexrig.attempt import Attempt
from hexrig.changes import Change
from hexrig.client.listing import Listing
from hexrig.client.tensors import Tensors
from hexrig.comparison import Comparison
from hexrig.history import CellHistory
from hexrig.job import Page
from hexrig.known_issue import IssueNote, IssueStatus, KnownIssue, KnownIssues, StoredIssue
from hexrig.result import Result
from hexrig.result_filter import ResultFilter


class ResultCalls(Listing):
    """The part of `Client` that reads and compares results, and manages known issues."""

    def result(self, result_id: int) -> Result:
        """Fetches one result by its id."""
        return Result.read(self._request("GET", f"/results/{result_id}").content)

    def find_results(self, which: ResultFilter | None = None) -> Iterator[Result]:
        """Yields the results that meet a filter, across jobs, oldest first. They are fetched as they are needed."""
        return self._items(Result, "/results", (which or ResultFilter()).model_dump(mode="json", exclude_defaults=True))

    def tensors(self, result_id: int, samples: Iterable[int] = ()) -> Tensors:
        """Fetches a result's inputs and outputs as NumPy arrays, in one request: those of these samples, or of all."""
        with tempfile.TemporaryFile() as file:
            self._save(f"/results/{result_id}/tensors.npz", file, {"sample": list(samples)})
            return Tensors.load(file)

    def attempts(self, result_id: int) -> list[Attempt]:
        """Lists the attempts behind a result, with their observations."""
        return list(self._items(Attempt, f"/results/{result_id}/attempts"))

    def artifact(self, result_id: int, digest: str) -> bytes:
        """Downloads one of a result's artifacts, such as a log or a tensor, by its digest."""
        return self._request("GET", f"/results/{result_id}/artifacts/{digest}").content

    def compare(self, base: str, candidate: str, fail_on_drift: bool = False) -> list[Change]:
        """Compares the results of two selectors, such as `sdk:2.47.0` and `sdk:2.51.0`, cell by cell."""
        params = {"base": base, "candidate": candidate, "fail_on_drift": fail_on_drift}
        return list(self._items(Change, "/compare", params))

    def comparison(self, base: str, candidate: str, fail_on_drift: bool = False) -> Comparison:
        """Compares the results of two selectors in counts, with one entry for each cause."""
        params = {"base": base, "candidate": candidate, "fail_on_drift": fail_on_drift}
        return Comparison.read(self._request("GET", "/compare/summary", params=params).content)

    def history(
        self, case: str, select: str = "", precision: str | None = None, runs: int | None = None
    ) -> list[CellHistory]:
        """Fetches each cell of a case over SDKs, with its latest `runs` runs under each. `select` is a selector."""
        params = {"case": case, "select": select, "precision": precision, "runs": runs}
        return list(self._items(CellHistory, "/history", {k: v for k, v in params.items() if v is not None}))

    def known_issues(self) -> list[IssueStatus]:
        """Lists the service's known issues, each with how many cells it covers and those that now pass."""
        return list(self._items(IssueStatus, "/known-issues"))

    def add_known_issue(self, issue: KnownIssue) -> StoredIssue:
        """Adds a known issue, which holds for every job."""
        return StoredIssue.read(self._request("POST", "/known-issues", issue).content)

    def mark_as_known(self, result_id: int, note: IssueNote) -> StoredIssue:
        """Adds the narrowest known issue that covers a result's failure."""
        return StoredIssue.read(self._request("POST", f"/results/{result_id}/known-issue", note).content)

    def remove_known_issue(self, issue_id: int) -> None:
        """Removes a known issue by its id."""
        self._request("DELETE", f"/known-issues/{issue_id}", repeatable=False)

    def sync_known_issues(self, source: str, issues: Sequence[KnownIssue]) -> list[StoredIssue]:
        """Replaces the known issues that were last synced under `source`, and leaves all others."""
        response = self._request("PUT", "/known-issues", KnownIssues(known_issues=list(issues)), {"source": source})
        return Page[StoredIssue].read(response.content).items

    def check_known_issues(self, issues: Sequence[KnownIssue]) -> list[IssueStatus]:
        """Tells what these issues would cover among the latest results, without storing them."""
        response = self._request("POST", "/known-issues/check", KnownIssues(known_issues=list(issues)))
        return Page[IssueStatus].read(response.content).items
