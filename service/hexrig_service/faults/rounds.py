"""Runs a hunt's rounds: a worker draws cases, the most novel run as an ordinary job, and their results steer the next.

Two rounds are open at a time, so that no slot idles. Each is drawn once the last but one has been taken in, and so
the same seed gives the same cases, whichever worker is quickest.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from random import Random
from typing import NamedTuple

from hexrig.case import OpCase
from hexrig.errors import InputError, LabError
from hexrig.findings import Outcome
from hexrig.hunt import HuntRequest
from hexrig.hunting.identity import family_of
from hexrig.hunting.steering import Steering
from hexrig.hunting.vetting import is_clear, is_error_or_wrong
from hexrig.judging.accuracy.thresholds import MIN_SQNR_FLOAT_DB
from hexrig.observation import Lowering
from hexrig.result import Result, Verdict
from hexrig.triage.likeness import outcome_of
from hexrig.work import Draw, Drawn
from hexrig_catalogue.catalogue import op_cases
from hexrig_service.faults import register
from hexrig_service.faults.hunt_progress import Fate, Hunting, Suspect
from hexrig_service.queue import draws, jobs
from hexrig_service.results import cell_facts, results
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction

OPEN_ROUNDS = 2
DRAWN_FOR_EACH_PICKED = 3
CATALOGUE = ("suite:ops", "suite:fusions")


class Parents(NamedTuple):
    """The cases that a hunt draws from."""

    catalogue: Sequence[OpCase]
    opinfo: Sequence[OpCase]
    note: str | None = None

    @classmethod
    def of(cls, request: HuntRequest) -> "Parents":
        """Reads them, which takes long the first time. Raises InputError if there are none."""
        catalogue = [case for suite in CATALOGUE if request.from_catalogue for case in op_cases(suite)]
        try:
            return cls(catalogue, op_cases("suite:opinfo"))
        except InputError as error:
            if not catalogue:
                raise
            return cls(catalogue, (), f"It draws from the catalogue alone: {error}.")


class Harvest(NamedTuple):
    """What a round's results come to. It is worked out before the writer's turn."""

    job: str
    steering: Steering
    tried: int
    fates: list[Fate]
    suspects: list[Suspect]
    problem: str | None
    """Why the round says nothing of the backend, if it does not."""


def precision_of_next(hunting: Hunting) -> str:
    """Gives the precision of the round that is to be submitted next."""
    return hunting.request.precisions[hunting.progress.rounds % len(hunting.request.precisions)]


def order_draw(hunting: Hunting, steering: Steering, parents: Parents) -> None:
    """Asks a worker to draw the next round's cases. Of two builds, it first has each surveyed."""
    seed = f"{hunting.request.seed}/{hunting.progress.rounds}"
    count, build = DRAWN_FOR_EACH_PICKED * hunting.progress.round_size, _to_survey(hunting, steering)
    chosen = [] if build else steering.parents(parents.catalogue, parents.opinfo, count, Random(seed))
    draw = Draw(parents=tuple(chosen), seed=seed, precision=precision_of_next(hunting), build=build)
    draws.order(hunting.tx, hunting.row.id, draw)


def _to_survey(hunting: Hunting, steering: Steering) -> str | None:
    builds = list(dict.fromkeys(hunting.request.builds or ()))
    return next(iter(builds[len(steering.surveys) :]), None) if len(builds) > 1 else None


def submit_drawn(hunting: Hunting, steering: Steering) -> Steering:
    """Submits the most novel of the cases that a worker has drawn, or takes in its survey."""
    progress, precision = hunting.progress, precision_of_next(hunting)
    drawn = Drawn.model_validate_json(hunting.row.drawn)
    draws.drop(hunting.tx, hunting.row)
    if _to_survey(hunting, steering):
        return steering.model_copy(update={"surveys": (*steering.surveys, drawn.survey)})
    picked, steering = steering.picked(drawn.cases, progress.round_size, precision)
    stem = f"hunt/{hunting.row.id}/{progress.rounds}"
    if cases := [case.model_copy(update={"id": f"{stem}-{at}"}) for at, case in enumerate(picked)]:
        progress.open_rounds.append(hunting.submit(cases, precision))
    progress.rounds += 1
    return steering


def harvest(tx: Transaction, store: ArtifactStore, job_id: str, steering: Steering) -> Harvest:
    """Reads a round's results."""
    job = jobs.find(tx, job_id)
    found = results.of_job(tx, job.id)
    by_case = defaultdict(list)
    for result in found:
        if result.verdict.is_conclusive and result.verdict is not Verdict.UNSUPPORTED:
            by_case[result.case].append(result)
    firsts = [each[0].id for each in by_case.values()]
    cells, compiled = cell_facts.cells_by_id(tx, firsts), cell_facts.compile_observations(tx, firsts)
    fates, suspects = [], []
    for its in by_case.values():
        case, lowering = cells[its[0].id].case, compiled[its[0].id].lowering or Lowering()
        assert isinstance(case, OpCase)
        match _examined(its, compares=len(jobs.plan_of(job).pairs) > 1):
            case Fate() as fate:
                fates.append(fate)
            case (failed, good):
                suspects.append(_suspect(tx, store, failed, good, case, steering))
        steering = steering.after(case, its[0], _builders(store, lowering), lowering.passes)
    problem = job.reason or (found[0].summary if found and not by_case else None)
    return Harvest(job_id, steering, len(by_case), fates, suspects, problem)


def _examined(its: list[Result], compares: bool) -> tuple[Result, Result | None] | Fate | None:
    """Picks the failure to follow among one case's results, with the other toolchain's result that lacks it."""
    failing = [result for result in its if is_error_or_wrong(result)]
    clear = [result for result in failing if is_clear(result, result.precision)]
    # An op on the CPU is a find only where the other toolchain has it on the HTP.
    suspect = [*clear, *(result for result in its if result.verdict is Verdict.FALLBACK)] if compares else []
    for failed, other in product(suspect, its):
        if other.soc == failed.soc and outcome_of(failed, other, MIN_SQNR_FLOAT_DB) is Outcome.GONE:
            return failed, other
    if clear:
        return Fate.ON_BOTH_SIDES if compares else (clear[0], None)
    return Fate.DOUBTFUL if failing else None


def _suspect(
    tx: Transaction, store: ArtifactStore, failed: Result, good: Result | None, case: OpCase, steering: Steering
) -> Suspect:
    symptom, _ = register.symptom_of(tx, store, failed.id)
    is_single = len(symptom.calls) <= 1
    # An op that often fails has most likely failed this case too, in a way that is known.
    least_health = min(steering.health(call.op.split(".")[1]) for call in case.calls)
    return Suspect(
        result=failed.id,
        key=symptom.key if is_single or not symptom.has_key_of_an_op else None,
        families=[family_of(case.op)] if is_single else [],
        precision=failed.precision,
        rank=len(case.calls) + (0 if is_single else 10 * (1 - least_health)),
        good_toolchain=(good.build, good.runtime_sdk) if good else None,
    )


def _builders(store: ArtifactStore, lowering: Lowering) -> dict[str, bool]:
    with suppress(LabError):
        if lowering.builders:
            return dict(json.loads(store.read(lowering.builders)))
    return {}
