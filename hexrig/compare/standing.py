"""A result in a few facts, and the rules for what a cell's earlier results make of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from hexrig.cell import CellKey
from hexrig.compare.grouping import by_cause
from hexrig.compare.traits import traits_of
from hexrig.known_issue import StoredIssue
from hexrig.record import digest_of
from hexrig.result import Judgement, Result, Verdict

FLAKY_WINDOW = 10
"""How many of a cell's latest real runs must agree."""


class Standing(NamedTuple):
    """A result in the few facts that comparisons need. It is one flat tuple, as a page reads tens of thousands."""

    id: int
    """The result's."""
    case: str
    case_digest: str
    recipe: str
    soc: str
    build: str
    sdk: str
    runtime_sdk: str
    run_on: str
    executor: str
    verdict: Verdict
    signature: str | None
    sqnr_db: float | None
    program_bytes: int | None
    traits: str
    flaky: bool
    is_new: bool = False
    """Whether the cell's result before it had another verdict or signature, or there was none."""
    last_failure: str | None = None
    """The signature of the cell's latest failure so far."""
    known_issue: StoredIssue | None = None

    @property
    def key(self) -> CellKey:
        """Identifies its cell across jobs."""
        return CellKey.of(self)

    @property
    def precision(self) -> str:
        return self.recipe.partition("[")[0]

    @classmethod
    def of(cls, result: Result) -> "Standing":
        shared = {name: getattr(result, name) for name in cls._fields if name in Result.model_fields}
        return cls(**shared, sqnr_db=sqnr_of(result), traits=traits_of(result, result.phone_model))


def sqnr_of(judgement: Judgement) -> float | None:
    return judgement.accuracy.sqnr_db if judgement.accuracy else None


class Earlier(NamedTuple):
    """The result that stood for a cell until now."""

    case_digest: str
    verdict: Verdict
    signature: str | None
    is_new: bool
    last_failure: str | None


class Marks(NamedTuple):
    is_standing: bool
    is_new: bool
    last_failure: str | None


def marks_after(earlier: Earlier | None, case_digest: str, judgement: Judgement, confirms: bool = False) -> Marks:
    """A result that says nothing of the backend displaces none that does. A confirming run leaves news new."""
    verdict, signature = judgement.verdict, judgement.signature
    last_failure = signature if verdict.is_failure else earlier.last_failure if earlier else None
    if earlier is None:
        return Marks(True, True, last_failure)
    stands = verdict.is_conclusive or not earlier.verdict.is_conclusive or earlier.case_digest != case_digest
    differs = (earlier.verdict, earlier.signature) != (verdict, signature)
    return Marks(stands, differs or (confirms and earlier.is_new), last_failure)


def conditions_of(judgement: Judgement, case_digest: str, limits: object, build_content: str | None) -> str:
    """Equal for two runs of a cell that had no reason to disagree."""
    return digest_of([case_digest, judgement.rules_version, judgement.sdk_build_id, limits, build_content])[:16]


@dataclass(frozen=True)
class FailureGroup:
    signature: str
    verdict: Verdict
    cells: list[Standing]

    @property
    def untriaged(self) -> int:
        return sum(cell.known_issue is None for cell in self.cells)

    @property
    def new(self) -> int:
        return sum(cell.is_new for cell in self.cells)


def failure_groups(rows: Iterable[Standing]) -> list[FailureGroup]:
    """One for each cause, largest first."""
    failures = by_cause(((row.signature, row.verdict), row) for row in rows if row.signature and row.verdict.is_failure)
    groups = [FailureGroup(*group.cause, sorted(group.cells, key=CellKey.of)) for group in failures]
    return sorted(groups, key=lambda group: (-len(group.cells), group.signature))
