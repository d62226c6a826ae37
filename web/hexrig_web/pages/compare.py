"""The page that compares two selectors."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field

from hexrig.changes import ChangeKind
from hexrig.compare.change_rules import Pair
from hexrig.errors import InputError
from hexrig.reports.advice import Stance
from hexrig_service.compare import sql_prefilter
from hexrig_service.lab import toolchains
from hexrig_web.complaints import complaint
from hexrig_web.drawing import charts
from hexrig_web.rendering import ThePage, link, see
from hexrig_web.routing import public_router
from hexrig_web.views.change_list import ChangeList, ChangesQuery
from hexrig_web.views.filters import Choices
from hexrig_web.views.side_pickers import Side, pickers

PATH = "/ui/compare"
TONES = {Stance.HOLD: "bad", Stance.UNSURE: "idle", Stance.CAREFUL: "warn", Stance.GO: "good"}

router = public_router()
SelectorText = Annotated[str, Field(max_length=2000)]
Terms = Annotated[list[SelectorText], Query(default_factory=list, max_length=20)]


class SidesQuery(ChangesQuery):
    """Which part of the comparison of two selectors to list."""

    base: SelectorText
    candidate: SelectorText


@router.get(PATH)
def compare_page(page: ThePage, base: Terms, candidate: Terms, swap: bool = False) -> Response:
    """Shows the pickers for two selectors and, once they are chosen, the advice and what changed between them.

    The form sends a term for each picker. Those are joined, so that each comparison has one short address.
    """
    texts = [",".join(filter(None, map(str.strip, terms))) for terms in (base, candidate)]
    selectors = dict(zip(("base", "candidate"), texts[::-1] if swap else texts, strict=True))
    if swap or len(base) > 1 or len(candidate) > 1:
        return see(link(PATH, **selectors))
    with page.service.database.read() as tx:
        choices = Choices.load(tx)
        sides = {name: Side.of(text) for name, text in selectors.items()}
        values: dict[str, Any] = {"sides": sides, "sdks": choices.sdks, "pickers": pickers(tx, choices), **selectors}
        if not all(texts):
            return page.render("compare.html", changes=None, error=None, **values)
        try:
            found = sql_prefilter.between(tx, page.service.artifacts, selectors["base"], selectors["candidate"])
        except InputError as refusal:
            return page.render("compare.html", 422, changes=None, error=complaint(refusal), **values)
        warnings = [text for build, text in toolchains.runner_warnings(tx).items() if build in found.builds]
        advice = found.advice(tx)
    changes = ChangeList.of(found.comparison, found.pairs, f"{PATH}/changes", **selectors)
    values |= {"advice": advice, "tone": TONES[advice.stance], "scatter": _scatter(found.pairs, found.set_aside_db)}
    return page.render("compare.html", changes=changes, error=None, warnings=warnings, **values)


@router.get(f"{PATH}/changes")
def changes_page(page: ThePage, query: Annotated[SidesQuery, Query()]) -> Response:
    """Lists all cells of one cause of a comparison, or all its causes, a page at a time."""
    selectors = {"base": query.base, "candidate": query.candidate}
    with page.service.database.read() as tx:
        found = sql_prefilter.between(tx, page.service.artifacts, query.base, query.candidate)
    changes = ChangeList.of(found.comparison, found.pairs, f"{PATH}/changes", **selectors)
    return page.render("changes.html", 200, section="compare", back=link(PATH, **selectors), **changes.listing(query))


def _scatter(pairs: Sequence[Pair], plainly_same: Iterable[tuple[float, float]]) -> charts.Scatter | None:
    unchanged, changed = list(plainly_same), []
    for pair in pairs:
        before, after = pair.base, pair.candidate
        if before is None or after is None or before.sqnr_db is None or after.sqnr_db is None:
            continue
        if pair.change is ChangeKind.SAME:
            unchanged.append((before.sqnr_db, after.sqnr_db))
        else:
            label = f"{after.case}, {after.recipe}, {after.soc}"
            changed.append(charts.Sample(before.sqnr_db, after.sqnr_db, pair.change, after.id, label))
    return charts.scatter(unchanged, sorted(changed, key=lambda sample: sample.change != ChangeKind.REGRESSED))
