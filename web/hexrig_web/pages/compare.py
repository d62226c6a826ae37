"""The page that compares two selectors."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from fastapi import Query, Response

from hexrig.changes import ChangeKind
from hexrig.compare.change_rules import Pair
from hexrig.compare.selector import Selector
from hexrig.errors import InputError
from hexrig.values.socs import soc_order
from hexrig_service.compare import sql_prefilter
from hexrig_service.lab import builds_and_sdks, toolchains
from hexrig_service.queue import job_view
from hexrig_service.queue.jobs import labels_of, plan_of
from hexrig_service.results import standings
from hexrig_service.store.database import Transaction
from hexrig_web.drawing import charts
from hexrig_web.rendering import ThePage
from hexrig_web.routing import public_router
from hexrig_web.views.change_list import change_list

SUGGESTED_JOBS = 20

router = public_router()
SelectorText = Annotated[str, Query(max_length=2000)]


@router.get("/ui/compare")
def compare_page(page: ThePage, base: SelectorText = "", candidate: SelectorText = "") -> Response:
    """Shows the pickers for two selectors and, once they are chosen, what changed between them."""
    with page.service.database.read() as tx:
        sdks = [sdk for sdk in builds_and_sdks.all_sdks(tx) if standings.has_any(tx, Selector({"sdk": sdk}))]
        values: dict[str, Any] = {"base": base, "candidate": candidate, "sdks": sdks, "options": _options(tx, sdks)}
        if not (base or candidate):
            return page.render("compare.html", changes=None, error=None, **values)
        try:
            found = sql_prefilter.between(tx, page.service.artifacts, base, candidate)
        except InputError as refusal:
            return page.render("compare.html", 422, changes=None, error=str(refusal), **values)
        warnings = [text for build, text in toolchains.runner_warnings(tx).items() if build in found.builds]
    changes, scatter = change_list(found.comparison, found.pairs), _scatter(found.pairs, found.set_aside_db)
    return page.render("compare.html", changes=changes, error=None, scatter=scatter, warnings=warnings, **values)


def _options(tx: Transaction, sdks: list[str]) -> dict[str, str]:
    """Gives the selectors that the pickers offer, with the words beside each."""
    jobs = job_view.recent_rows(tx, SUGGESTED_JOBS)
    socs = {soc for job in jobs for soc in plan_of(job).socs}
    labels = [label for job in jobs for label in labels_of(tx, job.id).items()]
    return {
        **{f"sdk:{sdk}": "QNN SDK" for sdk in reversed(sdks)},
        **{f"build:{build}": "ExecuTorch build" for build in builds_and_sdks.all_builds(tx)},
        **{f"soc:{soc}": "SoC" for soc in sorted(socs, key=soc_order)},
        **{f"executor:{executor}": "Where it ran" for executor in ("emulator", "device")},
        **{f"job:{job.public_id}": job.name or "Job" for job in jobs},
        **{f"label:{key}={value}": "Label" for key, value in labels},
    }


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
