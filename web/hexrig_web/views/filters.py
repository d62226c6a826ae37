"""Reads the results that a page's filters pick, what its pickers offer, and what its search finds beyond them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.job import Job, JobFilter
from hexrig.recipe import parse_precision
from hexrig.values.counts import counted
from hexrig.values.socs import DEFAULT_SOC
from hexrig_service.compare import comparisons
from hexrig_service.queue import job_view
from hexrig_service.results import standings
from hexrig_service.store.database import Transaction
from hexrig_web.matrix.cell_query import ALL, CellQuery
from hexrig_web.matrix.support_matrix import recipe_order
from hexrig_web.matrix.view import MatrixQuery

MAX_PRECISIONS_AT_ONCE = 2
USUAL_PRECISION = "8a8w"
MAX_JOBS_FOUND = 5


@dataclass(frozen=True)
class Choices:
    """The SDKs, SoCs, precisions and builds that pickers offer: those that there are results for."""

    sdks: list[str]
    socs: list[str]
    precisions: list[str]
    builds: list[str]

    @classmethod
    def load(cls, tx: Transaction) -> "Choices":
        """Reads the choices from the latest results."""
        found = standings.dimensions(tx)
        precisions = sorted({recipe.partition("[")[0] for recipe in found.recipes}, key=recipe_order)
        return cls(found.sdks, found.socs, precisions, found.builds)

    def settled(self, query: MatrixQuery) -> MatrixQuery:
        """Fills in a default for all that a matrix's address leaves open.

        Beside a selector or a build, nothing narrows by default.
        """
        across = query.across or ("sdk" if len(self.socs) == 1 < len(self.sdks) else "soc")
        usual = dict.fromkeys(("sdk", "soc", "precision"), ALL)
        if self.sdks and not (query.select or query.build):
            if across == "soc":
                usual["sdk"] = self.sdks[-1]
            else:
                usual["soc"] = DEFAULT_SOC if DEFAULT_SOC in self.socs else self.socs[-1]
            if len(self.precisions) > MAX_PRECISIONS_AT_ONCE:
                usual["precision"] = USUAL_PRECISION if USUAL_PRECISION in self.precisions else self.precisions[0]
        return query.model_copy(
            update={name: getattr(query, name) or usual[name] for name in usual} | {"across": across}
        )


def picked(tx: Transaction, query: CellQuery) -> list[Standing]:
    """Lists the results that a query's pickers and selector pick. Its search is not applied."""
    selector = comparisons.resolved(tx, query.selector) if query.selector else Selector()
    precision = None if query.precision in ("", ALL) else parse_precision(query.precision)
    return standings.picked(tx, selector, precision=precision)


class Elsewhere(NamedTuple):
    """What a search finds that a page does not show."""

    results: list[tuple[str, str]]
    """Each count in words, with the address that shows those results."""
    jobs: list[Job]


def elsewhere(
    tx: Transaction, query: CellQuery, shown: Iterable[Standing], path: str, only_failures: bool = False, **open_: str
) -> Elsewhere:
    """Looks beyond a page's filters for what its search finds. `open_` is what lifts the page's own filters."""
    if not query.search:
        return Elsewhere([], [])
    found = standings.found_by(tx, query.search, only_failures)
    matches = [cell for cell in shown if cell.is_found_by(query.search)]
    outside = found.copy()
    for cell in matches:
        outside[cell.build if cell.build in found else ""] -= 1
    unfiltered = CellQuery(q=query.q, sdk=ALL, soc=ALL, precision=ALL)
    kind = "failure" if only_failures else "result"
    results = [
        (
            counted(count, kind) + (f" of the build {build}" if build else ""),
            unfiltered.address(path, build=build, **open_),
        )
        for build, count in sorted(outside.items())
        if count > 0
    ]
    if only_failures and not found and (others := standings.found_by(tx, query.search)[""]):
        results.append((f"{counted(others, 'result')} that are no failures", unfiltered.address("/ui/matrix")))
    which = JobFilter(search=query.q)
    return Elsewhere(results, [] if matches or results else job_view.listed(tx, which, MAX_JOBS_FOUND)[0])
