"""The page of the matrix, and its exports."""

from typing import Annotated

from fastapi import Query, Response

from hexrig.errors import InputError
from hexrig_service.store.database import Transaction
from hexrig_web.complaints import complaint
from hexrig_web.matrix.exports import as_csv, as_markdown
from hexrig_web.matrix.support_matrix import SupportMatrix
from hexrig_web.matrix.view import MatrixQuery, MatrixView
from hexrig_web.rendering import Page, ThePage, download
from hexrig_web.routing import public_router
from hexrig_web.views import filters
from hexrig_web.views.filters import Choices

PATH = "/ui/matrix"

router = public_router()
TheQuery = Annotated[MatrixQuery, Query()]


def _matrix(tx: Transaction, query: MatrixQuery) -> SupportMatrix:
    return SupportMatrix.of(filters.picked(tx, query), query.across).only(query.keeps)


@router.get(PATH)
def matrix_page(page: ThePage, query: TheQuery) -> Response:
    """Shows the matrix of cases and targets that the query asks for."""
    with page.service.database.read() as tx:
        choices = Choices.load(tx)
        query = choices.settled(query)
        try:
            matrix, error = _matrix(tx, query), None
        except InputError as refusal:
            matrix, error = SupportMatrix.of([], query.across), complaint(refusal)
        elsewhere = filters.elsewhere(tx, query, (cell for row in matrix.rows.values() for cell in row if cell), PATH)
    view = MatrixView(matrix, query, PATH)
    return page.render(
        "matrix.html", 422 if error else 200, view=view, choices=choices, error=error, elsewhere=elsewhere
    )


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
