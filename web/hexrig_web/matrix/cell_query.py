"""The filters that the matrix and the failures share, as an address gives them."""

import re
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from hexrig.inputs.search import Search
from hexrig.job import Text
from hexrig.observation import Executor
from hexrig_web.rendering import link

ALL = "all"
Typed = Annotated[Text, BeforeValidator(lambda text: re.sub(r"[\t\r\n]", " ", text))]
"""A search as it was pasted, which may be from a table or span lines."""


class CellQuery(BaseModel):
    """The pickers, the selector and the search of a page of results, and where in its list the page starts."""

    sdk: Text = ""
    soc: Text = ""
    precision: Text = ""
    build: Text = ""
    """Empty for every release."""
    select: str = Field("", max_length=2000)
    executor: Executor | Literal[""] = ""
    q: Typed = ""
    cursor: int = Field(0, ge=0)

    @cached_property
    def search(self) -> Search:
        """Gives the search that was typed."""
        return Search(self.q)

    @property
    def selector(self) -> str:
        """Joins the pickers and `select` into one selector. The precision is no part of a selector."""
        picked = {kind: getattr(self, kind) for kind in ("sdk", "soc", "build", "executor")}
        terms = [f"{kind}:{value}" for kind, value in picked.items() if value not in ("", ALL)]
        return ",".join(filter(None, [*terms, self.select.strip()]))

    def address(self, path: str, **changes: object) -> str:
        """Gives the address of this view with some of its fields changed. It starts at the top, unless told."""
        values = self.model_dump(mode="json", exclude_defaults=True, exclude={"cursor"}) | changes
        return link(path, **{name: 1 if value is True else value for name, value in values.items()})
