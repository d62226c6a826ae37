"""Reads triages as the API shows them. A conclusion is drawn on reading, from the results of the triage's jobs."""

from sqlalchemy import select

from hexrig.findings import Experiment, Location, Outcome, ReducedCase, Triage, TriageState, Varied
from hexrig.job import JobState
from hexrig.study import Study
from hexrig.triage.conclusion import conclude
from hexrig.triage.front_ends import front_end_experiment
from hexrig.triage.likeness import is_same_fault
from hexrig_service.lab import presence
from hexrig_service.lab.toolchains import NO_WORKER
from hexrig_service.queue import jobs, leases, studies
from hexrig_service.results import results
from hexrig_service.store.database import AnyRow, Transaction, as_datetime
from hexrig_service.store.schema.triage_tables import triages
from hexrig_service.store.states import StepState
from hexrig_service.triage import lifecycle, remedies
from hexrig_service.triage.experiments import as_run
from hexrig_service.triage.origin import Origin

MAX_SHOWN_KEY = 120


def read(tx: Transaction, triage_id: int) -> Triage:
    """Gives a triage with all that it has found so far, or raises NotFoundError."""
    return _view(tx, lifecycle.find(tx, triage_id))


def of_result(tx: Transaction, result_id: int) -> Triage | None:
    """Gives a result's newest triage, if it has one. One that was cancelled hides no other."""
    triage = lifecycle.newest_of(tx, result_id)
    return None if triage is None else _view(tx, triage)


def fullest_of(tx: Transaction, result_id: int) -> Triage | None:
    """Gives a result's newest finished triage, even while another runs, or else what an unfinished one has found."""
    triage = lifecycle.newest_finished_of(tx, result_id) or lifecycle.newest_of(tx, result_id)
    return None if triage is None else _view(tx, triage)


def newest(tx: Transaction, limit: int, offset: int = 0) -> list[Triage]:
    """Lists the triages, newest first."""
    return [_view(tx, row) for row in tx.all(select(triages).order_by(triages.c.id.desc()).limit(limit).offset(offset))]


def _view(tx: Transaction, triage: AnyRow) -> Triage:
    origin, study = Origin.of(tx, triage.cell_id), studies.study_of(triage)
    unfinished = triage.reason if triage.study_state == StepState.DONE else None
    portable = study.portable or Experiment(
        varied=Varied.KERNELS,
        value="portable",
        outcome=Outcome.NO_ANSWER if unfinished else Outcome.WAITING,
        summary=unfinished or "",
    )
    planned, runs = lifecycle.planned_of(triage)
    experiments = [portable, *(as_run(tx, origin, each) for each in planned)]
    if front_end := study.front_end:
        is_left = study.awaits_front_end and unfinished
        experiments.append(front_end_experiment(Outcome.NO_ANSWER, unfinished or "") if is_left else front_end)
    advice = remedies.read(tx, origin, study, runs, experiments, ended=triage.ended_at is not None)
    reduced, reduced_note = _checked(tx, triage, origin, study)
    location, location_note = _located(study, unfinished)
    return Triage(
        id=triage.id,
        result=triage.cell_id,
        state=triage.state,
        reason=triage.reason,
        budget_s=triage.budget_s,
        spent_s=round(triage.spent_s, 1),
        progress=_progress(tx, triage, experiments, runs),
        conclusion=conclude(origin.result, experiments, origin.thresholds.min_sqnr_float_db, study.location),
        experiments=tuple(each for each in experiments if each.varied is not Varied.FRONT_END),
        front_end=next((each for each in experiments if each.varied is Varied.FRONT_END), None),
        location=location,
        location_note=location_note,
        reduced=reduced,
        reduced_note=None if reduced else reduced_note or unfinished,
        created_at=as_datetime(triage.created_at),
        ended_at=triage.ended_at and as_datetime(triage.ended_at),
        only_locate=bool(study.only_locate),
        remedies=advice.proven,
        failed_remedies=advice.failed,
        remedies_note=advice.note,
        masks=advice.masks,
        sensitivities=study.ranking.sensitivities if study.ranking else (),
    )


def _located(study: Study, unfinished: str | None) -> tuple[Location | None, str | None]:
    """Gives the location, or else a note on why there is none. Either says if it lacks the failing phone's tensors."""
    lack = ""
    if study.lacks_phones_figures:
        why = study.phone_note or unfinished
        lack = f" No phone's tensors were read. {why}" if why else " A phone's tensors are still to come."
    if study.location is None:
        return None, study.location_note + lack if study.location_note else unfinished
    lack = lack and f" The HTP's figures are the emulator's.{lack}"
    return study.location.model_copy(update={"summary": study.location.summary + lack}), None


def _checked(tx: Transaction, triage: AnyRow, origin: Origin, study: Study) -> tuple[ReducedCase | None, str | None]:
    """Gives the reduced case once its ordinary run has shown the fault, and otherwise a note on why there is none."""
    if study.reduced is None:
        return None, study.reduced_note
    checks = results.of_job(tx, triage.check_job_id) if triage.check_job_id else []
    if not checks:
        return None, "The reduced case was not checked by a run of its own." if triage.ended_at else None
    if is_same_fault(origin.result, checks[0], origin.thresholds.min_sqnr_float_db):
        return study.reduced.model_copy(update={"result": checks[0].id}), None
    return None, f"The reduced case did not show the fault in an ordinary run (result {checks[0].id})."


def _progress(tx: Transaction, triage: AnyRow, experiments: list[Experiment], runs: list[Experiment]) -> str | None:
    if triage.ended_at:
        return None
    if not presence.worker_slots(tx):
        return NO_WORKER
    if triage.state == TriageState.CHECKING:
        return "Checking the reduced case"
    if progress := leases.progress_of(tx, triage.lease_id):
        return progress.task
    if triage.study_state == StepState.WAITING:
        return "Dumping the tensors on a phone" if triage.lease_id else "Waiting for a phone to dump its tensors"
    if triage.working_at is None:
        return "Waiting for its turn"
    if runs and jobs.find(tx, runs[-1].job or "").state == JobState.RUNNING:
        return f"Remedies: running recipe {len(runs)}, {runs[-1].value[:MAX_SHOWN_KEY]}"
    wanted = [each for each in experiments if each.outcome is not Outcome.SKIPPED]
    return f"Experiments: {sum(each.outcome is not Outcome.WAITING for each in wanted)} of {len(wanted)} done"
