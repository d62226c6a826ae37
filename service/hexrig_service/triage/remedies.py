"""Submits the recipes that a triage tries as remedies, one at a time and as ordinary jobs, and reads what came of them.

Each is stored among the triage's planned experiments, as one that varies the recipe.
"""

from collections.abc import Sequence
from typing import NamedTuple

from hexrig.case import ProgramCase
from hexrig.cell import RunOn
from hexrig.errors import InputError
from hexrig.findings import Experiment, Mask, Varied
from hexrig.judging.lab_faults import infra_error
from hexrig.remedy import Remedy
from hexrig.result import Result
from hexrig.study import Study
from hexrig.triage.remedies import advice
from hexrig.triage.remedies.plan import Plan, goal_db, needs_ranking, why_hopeless
from hexrig_service.queue import jobs
from hexrig_service.queue.studies import PRIORITY
from hexrig_service.results import results
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.triage.experiments import submit_for
from hexrig_service.triage.origin import Origin

# Once a remedy is proven, the search for cheaper ones keeps its precedence for only this share of the budget.
SHARE_OF_BUDGET = 2 / 3
NOT_SOUGHT = "No remedy was sought."


class Advice(NamedTuple):
    """What a triage has found of remedies so far."""

    proven: tuple[Remedy, ...]
    failed: tuple[Remedy, ...]
    masks: tuple[Mask, ...]
    note: str | None


def at_start(origin: Origin) -> Study:
    """Gives what a study must know for a search for remedies: that there is one, and whether it needs a ranking."""
    if _why_hopeless(origin):
        return Study(remedy_search="ended")
    note = None if needs_ranking(origin.result) else "Quantizing in another way could not mend it."
    return Study(remedy_search="open", ranking_note=note)


def _why_hopeless(origin: Origin) -> str | None:
    return why_hopeless(origin.result, isinstance(origin.case, ProgramCase))


def _result_of(tx: Transaction, run: Experiment) -> Result | None:
    return next(iter(results.of_job(tx, jobs.find(tx, run.job).id)), None) if run.job else None


def submit_next(
    tx: Transaction, service: Service, triage: AnyRow, study: Study, earlier: Sequence[Experiment]
) -> Experiment | None:
    """Submits the next recipe, given the earlier ones, which have all ended. Gives None if there is none to try."""
    origin = Origin.of(tx, triage.cell_id)
    runs = {each.value: _result_of(tx, each) or infra_error("it was not run") for each in earlier}
    if (recipe := Plan(origin.recipe, origin.result, origin.expect, study).next_recipe(runs)) is None:
        return None
    has_remedy = any(each.verdict.is_good for each in runs.values())
    goes_first = not has_remedy or triage.spent_s < SHARE_OF_BUDGET * triage.budget_s
    # A remedy must run, even where the failing cell was only compiled.
    fields = origin.request(recipes=[recipe], run_on=RunOn.DEVICE if origin.ran_on_phone else RunOn.EMULATOR)
    try:
        job = submit_for(tx, service, triage.id, triage.submitter, fields, PRIORITY + goes_first)
    except InputError:
        return None
    return Experiment(varied=Varied.RECIPE, value=recipe.key, job=job.public_id)


def read(
    tx: Transaction, origin: Origin, study: Study, runs: Sequence[Experiment], others: Sequence[Experiment], ended: bool
) -> Advice:
    """Gives the advice from the runs of other recipes, and from those of the other experiments that vary the SDK."""
    if study.remedy_search is None:
        return Advice((), (), (), NOT_SOUGHT)
    found = [result for run in runs if (result := _result_of(tx, run))]
    # Only a run where the failing one was shows that another SDK mends it.
    with_sdks = (results.by_id(tx, each.result) for each in others if each.varied is Varied.SDK and each.result)
    found += [each for each in with_sdks if each.verdict.is_good and bool(each.serial) == origin.ran_on_phone]
    tried = sorted((advice.remedy_of(origin.result, result) for result in found), key=advice.cost)
    proven = tuple(each for each in tried if each.is_proven)
    masks = advice.swamping(study.ranking, goal_db(origin.thresholds))
    outcome = None if proven else _why_hopeless(origin)
    if ended and not outcome:
        outcome = advice.outcome_sentence(tried, was_cut_short=study.remedy_search == "open")
    unranked = study.ranking_note if needs_ranking(origin.result) else None
    note = " ".join(filter(None, [outcome, unranked, *map(advice.mask_sentence, masks)]))
    return Advice(proven, tuple(each for each in tried if not each.is_proven), masks, note or None)
