"""Cuts the API's lists into pages, each with the address of the next."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

from fastapi import Path, Query, Request

from hexrig.job import Page

MAX_ID = 2**31 - 1
DEFAULT_LIMIT = 1000
MAX_LIMIT = 10_000

Id = Annotated[int, Path(ge=0, le=MAX_ID)]
Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]
Cursor = Annotated[int, Query(ge=0, le=MAX_ID, description="Set in the previous page's `next`.")]

T = TypeVar("T")


def page(request: Request, items: Sequence[T], next_cursor: int | None) -> Page[T]:
    """Makes a page of these items. It links to the next page if there is a cursor for one."""
    following = None if next_cursor is None else str(request.url.include_query_params(cursor=next_cursor))
    return Page(items=list(items), next=following)


def slice_of(request: Request, items: Sequence[T], cursor: int, limit: int) -> Page[T]:
    """Cuts a page out of a whole list, with the cursor as its offset."""
    end = cursor + limit
    return page(request, items[cursor:end], end if end < len(items) else None)
