"""The filter that picks results across jobs."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hexrig.case import CaseId
from hexrig.errors import InputError, unknown_value
from hexrig.job import Text
from hexrig.recipe import Precision
from hexrig.record import UserRecord, as_listed
from hexrig.result import Verdict

FAILING = "failing"
MAX_VALUES = 100


def _known_verdict(value: object) -> object:
    known = [*Verdict, FAILING]
    if isinstance(word := as_listed(value, known), str) and word not in known:
        raise InputError(unknown_value("verdict", word, known))
    return word


class ResultFilter(UserRecord):
    """Picks results across jobs. A result must meet every field that is set, and any one value of a list."""

    select: str = Field("", max_length=2000, description="A selector, such as sdk:2.51.0,label:branch=main.")
    case: list[CaseId] = Field([], max_length=MAX_VALUES, description="An id, a glob or suite:NAME.")
    op: list[CaseId] = Field([], max_length=MAX_VALUES, description="An op in the case, as conv2d or aten.mul.Tensor.")
    verdict: list[Annotated[Verdict | Literal["failing"], BeforeValidator(_known_verdict)]] = Field(
        [], max_length=MAX_VALUES, description="`failing` stands for every failure."
    )
    precision: list[Precision] = Field([], max_length=MAX_VALUES)
    search: Text = Field("", description="Words or globs, each in the case's id, the verdict or the signature.")
    all_runs: bool = Field(False, description="Every run, and not only the result that represents each cell.")

    @property
    def verdicts(self) -> list[Verdict]:
        """Gives the verdicts that it lets through."""
        wants_failures = FAILING in self.verdict
        return [
            each for each in Verdict if not self.verdict or each in self.verdict or (wants_failures and each.is_failure)
        ]
