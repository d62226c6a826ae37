"""Makes a sweep's news speak of faults: it names each failure's fault, and adds those that its hunt has found."""

from hexrig.fault import CASE_PREFIX, RegisteredFault
from hexrig.hunt import Hunt, HuntState
from hexrig.sweep import NewsCell, NewsItem, NewsKind, Sweep
from hexrig_service.faults import fault_view, hunts
from hexrig_service.results import results
from hexrig_service.store.database import Transaction


def hunt_problems(tx: Transaction, sweep: Sweep) -> list[str]:
    """Says why a sweep's hunt failed, if it did."""
    hunt = hunts.find(tx, sweep.hunt) if sweep.hunt else None
    return [f"The hunt failed: {hunt.reason}"] if hunt and hunt.state == HuntState.FAILED else []


def with_faults(tx: Transaction, sweep: Sweep, news: list[NewsItem]) -> list[NewsItem]:
    """Gives the news with its faults, in the order of its kinds."""
    news = [item for item in news if not _is_told_by_a_hunt(item)]
    firsts = [item.cells[0].result if item.kind.is_new_failure and item.cells else None for item in news]
    faults = fault_view.of_results(tx, filter(None, firsts))
    named = [
        _naming(item, faults[first]) if first in faults else item for item, first in zip(news, firsts, strict=True)
    ]
    found = _found_by(tx, hunts.read(tx, sweep.hunt)) if sweep.hunt else []
    return sorted([*named, *found], key=lambda item: list(NewsKind).index(item.kind))


def _is_told_by_a_hunt(item: NewsItem) -> bool:
    """Tells whether an item is only that faults' smallest cases fail, in the first sweep that has them."""
    are_faults = all(cell.case.startswith(CASE_PREFIX) and cell.base_result is None for cell in item.cells)
    return item.kind is NewsKind.FAILING and are_faults and item.count == len(item.cells)


def _naming(item: NewsItem, fault: RegisteredFault) -> NewsItem:
    return item.model_copy(update={"fault": fault.id, "owner": fault.owner})


def _found_by(tx: Transaction, hunt: Hunt) -> list[NewsItem]:
    items = []
    for fault in hunt.first_found:
        result = results.by_id(tx, fault.result)
        cell = NewsCell(**result.key._replace(case=fault.case)._asdict(), result=result.id, verdict=result.verdict)
        item = NewsItem(kind=NewsKind.NEW_FAULT, summary=fault.summary, count=1, cells=(cell,), triage=fault.triage)
        items.append(_naming(item, fault))
    return items
