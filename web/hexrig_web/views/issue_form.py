"""The form that marks failures as a known issue, with the scope that the issue will have."""

from collections.abc import Sequence

from pydantic import BaseModel

from hexrig.compare.known_issue_rules import IssueMatcher, issue_for
from hexrig.compare.standing import Standing
from hexrig.errors import InputError
from hexrig.known_issue import KnownIssue, StoredIssue
from hexrig.values.counts import counted
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order
from hexrig_web.matrix.support_matrix import recipe_order

MAX_OFFERED_CASES = 200
"""Of more cases than this, the form offers no choice: the search narrows them."""


class IssueForm(BaseModel):
    """The fields of the form, as they were typed."""

    reason: str = ""
    ticket: str = ""
    expires: str = ""
    is_scoped: bool = False
    """Whether the fields below were sent. A browser leaves out a list in which nothing is ticked."""
    cases: list[str] = []
    socs: list[str] = []
    precisions: list[str] = []
    sdk_from: str = ""
    sdk_to: str = ""

    @classmethod
    def covering(cls, cells: Sequence[Standing], takes_later_sdks: bool) -> "IssueForm":
        """Fills in the narrowest scope that has all these cells."""
        sdks = sorted({cell.sdk for cell in cells}, key=version_order)
        cases = sorted({cell.case for cell in cells})
        return cls(
            is_scoped=True,
            cases=cases if len(cases) <= MAX_OFFERED_CASES else [],
            socs=sorted({cell.soc for cell in cells}, key=soc_order),
            precisions=sorted({cell.precision for cell in cells}, key=recipe_order),
            sdk_from=sdks[0],
            sdk_to="" if takes_later_sdks else sdks[-1],
        )

    def or_else(self, whole: "IssueForm") -> "IssueForm":
        """Takes the whole scope, where none was sent."""
        return (
            self
            if self.is_scoped
            else whole.model_copy(update=self.model_dump(include={"reason", "ticket", "expires"}))
        )

    def issue(self, cells: Sequence[Standing]) -> KnownIssue:
        """Builds the issue for those of these cells that are ticked, or raises what is wrong with the form."""
        takes_every_case = len({cell.case for cell in cells}) > MAX_OFFERED_CASES
        ticked = [
            cell
            for cell in cells
            if (takes_every_case or cell.case in self.cases)
            and cell.soc in self.socs
            and cell.precision in self.precisions
        ]
        if not ticked:
            raise InputError("no failure is left in this scope; tick a case, a SoC and a precision that has one")
        note = (self.reason.strip(), self.ticket.strip() or None, self.expires.strip() or None)
        issue = issue_for(ticked, *note, self.sdk_from or None, self.sdk_to or None)
        if not (within := [cell for cell in ticked if issue.has_sdk(cell.sdk)]):
            raise InputError("no failure is left in this scope; widen its SDKs")
        return issue_for(within, *note, issue.sdk_from, issue.sdk_to)

    def reach(self, listed: Sequence[Standing], others: Sequence[Standing]) -> str:
        """Says how many of the listed failures the issue would cover, and how many `others` that fail alike."""
        issue = self.model_copy(update={"reason": "?", "ticket": "", "expires": ""}).issue(listed)
        matcher = IssueMatcher([StoredIssue.model_validate(issue.model_dump())])
        keys = {cell.key for cell in listed}
        here = sum(matcher.covering(cell) is not None for cell in listed)
        beyond = sum(cell.key not in keys and matcher.covering(cell) is not None for cell in others)
        words = f"It covers {here:,} of the {counted(len(listed), 'cell')} listed here"
        words += f", and {counted(beyond, 'other')}." if beyond else "."
        return words + ("" if issue.sdk_to else " It also holds for every later SDK.")
