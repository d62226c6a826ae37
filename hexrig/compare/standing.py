"""Sums a result up in the few facts that comparisons need, and decides which result represents a cell."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hexrig.cell import CellKey
from hexrig.compare.grouping import by_cause
from hexrig.compare.traits import metrics_in, traits_of
from hexrig.inputs.search import Search
from hexrig.known_issue import StoredIssue
from hexrig.record import digest_of
from hexrig.result import Judgement, Result, Verdict, other_db, quoted_db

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
    rules_version: int = 0
    former_signature: str | None = None
    kept_traits: str | None = None
    """A judgement's `kept`, joined by commas."""
    failed_float_db: float | None = None
    sqnr_float_db: float | None = None
    """None in a row that release 0.1.0 stored."""
    known_issue: StoredIssue | None = None

    @property
    def key(self) -> CellKey:
        """Identifies its cell across jobs."""
        return CellKey.of(self)

    @property
    def precision(self) -> str:
        """Gives its recipe's precision, without the options."""
        return self.recipe.partition("[")[0]

    @property
    def quoted_db(self) -> float | None:
        """Gives the figure that its summary and its signature quote."""
        return quoted_db(self.sqnr_db, self.failed_float_db)

    @property
    def other_db(self) -> str:
        """Spells the SQNR that it does not quote."""
        return other_db(self.sqnr_db, self.sqnr_float_db, self.failed_float_db)

    @property
    def metrics(self) -> dict[str, float]:
        """Gives the program's figure for each metric."""
        return metrics_in(self.traits)

    @property
    def signatures(self) -> tuple[str, ...]:
        """Gives the names of its fault: today's, and that of release 0.1.0 if it differs."""
        return tuple(filter(None, (self.signature, self.former_signature)))

    def is_found_by(self, search: Search) -> bool:
        """Tells whether each word of a search is in its case's id, its verdict or its signature."""
        return not search or search.finds(self.case, self.verdict, self.signature)

    @classmethod
    def of(cls, result: Result) -> "Standing":
        """Takes the facts from a full result."""
        shared = {name: getattr(result, name) for name in cls._fields if name in Result.model_fields}
        return cls(**shared | judged_facts(result, result.phone_model))


def judged_facts(judgement: Judgement, phone_model: str | None) -> dict[str, Any]:
    """Gives those fields of a standing that come from its judgement."""
    accuracy = judgement.accuracy
    return {name: getattr(judgement, name) for name in Standing._fields if name in Judgement.model_fields} | {
        "sqnr_db": accuracy.sqnr_db if accuracy else None,
        "failed_float_db": accuracy.failed_float_db if accuracy else None,
        "sqnr_float_db": accuracy.sqnr_float_db if accuracy else None,
        "kept_traits": None if judgement.kept is None else ",".join(judgement.kept),
        "traits": traits_of(judgement, phone_model),
    }


class Earlier(NamedTuple):
    """The result that has represented a cell until now."""

    case_digest: str
    verdict: Verdict
    signature: str | None
    is_new: bool
    last_failure: str | None


class Marks(NamedTuple):
    """Whether a new result represents its cell, whether it is marked as new, and the cell's latest failure."""

    is_standing: bool
    is_new: bool
    last_failure: str | None


def marks_after(earlier: Earlier | None, case_digest: str, judgement: Judgement, confirms: bool = False) -> Marks:
    """Decides whether a new result represents its cell, and whether it is marked as new.

    An inconclusive result does not replace a conclusive one of the same definition. A rerun that confirms a failure
    keeps it marked as new.
    """
    verdict, signature = judgement.verdict, judgement.signature
    last_failure = signature if verdict.is_failure else earlier.last_failure if earlier else None
    if earlier is None:
        return Marks(True, True, last_failure)
    stands = verdict.is_conclusive or not earlier.verdict.is_conclusive or earlier.case_digest != case_digest
    differs = earlier.verdict != verdict or earlier.signature not in (
        signature,
        judgement.former_signature or signature,
    )
    return Marks(stands, differs or (confirms and earlier.is_new), last_failure)


def conditions_of(judgement: Judgement, case_digest: str, limits: object, build_content: str | None) -> str:
    """Gives a digest of what a run depends on. If two runs of a cell share it and disagree, the cell is flaky."""
    conditions = [case_digest, judgement.rules_version, judgement.sdk_build_id, limits, build_content]
    # A case keeps its digest while a package that it imports is edited.
    return digest_of([*conditions, *filter(None, [judgement.content_digest])])[:16]


@dataclass(frozen=True)
class FailureGroup:
    """The failing cells that have one signature and verdict."""

    signature: str
    verdict: Verdict
    cells: list[Standing]

    @property
    def untriaged(self) -> int:
        """Counts its cells that no known issue covers."""
        return sum(cell.known_issue is None for cell in self.cells)

    @property
    def new(self) -> int:
        """Counts its cells that did not fail in this way before."""
        return sum(cell.is_new for cell in self.cells)


def failure_groups(rows: Iterable[Standing]) -> list[FailureGroup]:
    """Groups the failing cells by cause, with the largest group first."""
    failures = by_cause(((row.signature, row.verdict), row) for row in rows if row.signature and row.verdict.is_failure)
    groups = [FailureGroup(*group.cause, sorted(group.cells, key=CellKey.of)) for group in failures]
    return sorted(groups, key=lambda group: (-len(group.cells), group.signature))
