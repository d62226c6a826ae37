"""The page of the matrix, and its exports."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query, Response

from hexrig.compare.selector import Selector
from hexrig.errors import InputError
from hexrig.recipe import parse_precision
from hexrig.values.sdks import version_order
from hexrig.values.socs import DEFAULT_SOC, soc_order
from hexrig_service.compare import comparisons
from hexrig_service.results import standings
from hexrig_service.store.database import Transaction
from hexrig_web.matrix.exports import as_csv, as_markdown
from hexrig_web.matrix.support_matrix import SupportMatrix, recipe_order
from hexrig_web.matrix.view import ALL, MatrixQuery, MatrixView
from hexrig_web.rendering import Page, ThePage, download
from hexrig_web.routing import public_router

PATH = "/ui/matrix"
MAX_PRECISIONS_AT_ONCE = 2
USUAL_PRECISION = "8a8w"

router = public_router()
TheQuery = Annotated[MatrixQuery, Query()]


@dataclass(frozen=True)
class Choices:
    """The SDKs, SoCs and precisions that the matrix's pickers offer: those that there are results for."""

    sdks: list[str]
    socs: list[str]
    precisions: list[str]

    @classmethod
    def load(cls, tx: Transaction) -> "Choices":
        """Reads the choices from the latest results."""
        found = standings.dimensions(tx)
        precisions = sorted({recipe.partition("[")[0] for recipe in found.recipes}, key=recipe_order)
        return cls(sorted(found.sdks, key=version_order), sorted(found.socs, key=soc_order), precisions)

    def settled(self, query: MatrixQuery) -> MatrixQuery:
        """Fills in a default for all that the address leaves open. Beside a selector, nothing narrows by default."""
        across = query.across or ("sdk" if len(self.socs) == 1 < len(self.sdks) else "soc")
        usual = dict.fromkeys(("sdk", "soc", "precision"), ALL)
        if self.sdks and not query.select:
            if across == "soc":
                usual["sdk"] = self.sdks[-1]
            else:
                usual["soc"] = DEFAULT_SOC if DEFAULT_SOC in self.socs else self.socs[-1]
            if len(self.precisions) > MAX_PRECISIONS_AT_ONCE:
                usual["precision"] = USUAL_PRECISION if USUAL_PRECISION in self.precisions else self.precisions[0]
        return query.model_copy(
            update={name: getattr(query, name) or usual[name] for name in usual} | {"across": across}
        )


def _matrix(tx: Transaction, query: MatrixQuery) -> SupportMatrix:
    terms = [
        f"{kind}:{value}" for kind in ("sdk", "soc", "executor") if (value := getattr(query, kind)) not in ("", ALL)
    ]
    text = ",".join(filter(None, [*terms, query.select.strip()]))
    precision = None if query.precision == ALL else parse_precision(query.precision)
    found = standings.picked(tx, comparisons.resolved(tx, text) if text else Selector(), precision=precision)
    return SupportMatrix.of(found, query.across).only(query.keeps)


@router.get(PATH)
def matrix_page(page: ThePage, query: TheQuery) -> Response:
    """Shows the matrix of cases and targets that the query asks for."""
    with page.service.database.read() as tx:
        choices = Choices.load(tx)
        query = choices.settled(query)
        try:
            matrix, error = _matrix(tx, query), None
        except InputError as refusal:
            matrix, error = SupportMatrix(query.across, [], {}), str(refusal)
    view = MatrixView(matrix, query, PATH)
    return page.render("matrix.html", 422 if error else 200, view=view, choices=choices, error=error)


def _exported(page: Page, query: MatrixQuery) -> SupportMatrix:
    with page.service.database.read() as tx:
        return _matrix(tx, Choices.load(tx).settled(query))


@router.get(f"{PATH}.csv")
def matrix_csv(page: ThePage, query: TheQuery) -> Response:
    """Gives the same view of the matrix as a CSV file."""
    return download(as_csv(_exported(page, query), page.origin), "hexrig-matrix.csv", "text/csv")


@router.get(f"{PATH}.md")
def matrix_markdown(page: ThePage, query: TheQuery) -> Response:
    """Gives the same view of the matrix as a Markdown file."""
    return download(as_markdown(_exported(page, query)), "hexrig-matrix.md", "text/markdown")
