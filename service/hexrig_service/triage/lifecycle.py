"""Starts triages, moves them on and ends them.

    queued ─▶ running ─▶ checking ─▶ finished     the study and all its jobs have ended, or the budget has
       └─────────┴──────────┴──────▶ cancelled

Invariants: a result has at most one open triage. Its budget runs only while it holds a lease. What was found is
kept however it ends.
"""

from pydantic import TypeAdapter
from sqlalchemy import exists, insert, select, update

from hexrig.case import ProgramCase, SourceCase
from hexrig.errors import InputError, NotFoundError
from hexrig.findings import TRIAGE_LABEL, Experiment, Outcome, TriageRequest, TriageState, Varied
from hexrig.observation import Stage
from hexrig.result import Verdict
from hexrig.study import Study
from hexrig.triage.conclusion import needs_front_end, what_matters
from hexrig.triage.front_ends import front_end_experiment
from hexrig.triage.likeness import is_only_models_fault
from hexrig.triage.trials import why_irreducible
from hexrig_service.queue import jobs, studies
from hexrig_service.queue.job_cases import check_files_kept
from hexrig_service.service import Service
from hexrig_service.store import schema
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema import labels, leases
from hexrig_service.store.schema.triage_tables import triages
from hexrig_service.store.states import ACTIVE_JOB_STATES, LeaseState, StepState
from hexrig_service.triage import dump_phones, experiments, remedies
from hexrig_service.triage.origin import Origin

EXPERIMENTS = TypeAdapter(list[Experiment])
IS_OPEN = triages.c.state.in_([state for state in TriageState if not state.has_ended])
# A longer silence of the schedulers is an outage, which is not charged.
MAX_TICK_S = 30.0
NO_WRONG_NUMBERS = "There are no wrong numbers to trace."
ONLY_LOCATE = "The triage was told to only locate."


def find(tx: Transaction, triage_id: int) -> AnyRow:
    """Gives a triage's row, or raises NotFoundError."""
    if (triage := tx.first(select(triages).filter_by(id=triage_id))) is None:
        raise NotFoundError(f"there is no triage {triage_id}")
    return triage


def newest_of(tx: Transaction, result_id: int) -> AnyRow | None:
    """Gives the row of a result's newest triage, if it has one. One that was cancelled hides no other."""
    order = (triages.c.state == TriageState.CANCELLED, triages.c.id.desc())
    return tx.first(select(triages).filter_by(cell_id=result_id).order_by(*order).limit(1))


def newest_finished_of(tx: Transaction, result_id: int) -> AnyRow | None:
    """Gives the row of the newest of a result's triages that have finished, if any has."""
    finished = select(triages).filter_by(cell_id=result_id, state=TriageState.FINISHED)
    return tx.first(finished.order_by(triages.c.id.desc()).limit(1))


def can_triage(verdict: Verdict) -> bool:
    """Tells whether a verdict points to a fault of the backend that a triage could trace."""
    return verdict.is_failure and verdict is not Verdict.UNSUPPORTED


def start_in(tx: Transaction, service: Service, result_id: int, request: TriageRequest, submitter: str) -> int:
    """Starts a result's triage and gives its id, or the id of the one that it has.

    A cancelled triage is replaced. So is a finished one if the request says `again`, or asks for more than it did.
    """
    origin = Origin.of(tx, result_id)
    if not can_triage(verdict := origin.result.verdict):
        raise InputError(f"the result {result_id} is `{verdict}`, so there is no fault of the backend to trace")
    earlier = newest_of(tx, result_id)
    if earlier and not _is_replaced(earlier, request):
        return int(earlier.id)
    check_files_kept(service.artifacts, origin.case)
    study = _study_at_start(origin)
    if request.only_locate:
        study = study.with_news(Study(portable=_no_portable(ONLY_LOCATE), reduced_note=ONLY_LOCATE, only_locate=True))
    else:
        seeks_remedies = request.remedies and not request.brief
        study = study.with_news(remedies.at_start(origin) if seeks_remedies else Study(without_remedies=True))
        study = study.with_news(Study(front_end=_front_end_at_start(origin), is_brief=request.brief or None))
    row = {
        "cell_id": result_id,
        "submitter": submitter,
        "state": TriageState.QUEUED,
        "budget_s": request.budget_s,
        "experiments": "[]",
        "study": study.model_dump_json(),
        "study_state": StepState.DONE if study.is_complete else StepState.QUEUED,
        "created_at": tx.now,
    }
    triage_id: int = tx.value(insert(triages).values(row).returning(triages.c.id))
    planned = []
    if not request.only_locate:
        planned = experiments.submit_all(tx, service, triage_id, submitter, origin, request.brief)
    _change(tx, triage_id, experiments=EXPERIMENTS.dump_json(planned).decode())
    return triage_id


def _is_replaced(earlier: AnyRow, request: TriageRequest) -> bool:
    study = studies.study_of(earlier)
    is_less = study.is_brief or (study.without_remedies and request.remedies)
    asks_for_more = not request.only_locate and bool(study.only_locate or (is_less and not request.brief))
    return earlier.state == TriageState.CANCELLED or (earlier.ended_at is not None and (request.again or asks_for_more))


def _no_portable(reason: str) -> Experiment:
    return Experiment(varied=Varied.KERNELS, value="portable", outcome=Outcome.SKIPPED, summary=reason)


def _front_end_at_start(origin: Origin) -> Experiment:
    if isinstance(origin.case, ProgramCase):
        return front_end_experiment(Outcome.SKIPPED, experiments.READY_PROGRAM)
    if not needs_front_end(origin.result, origin.thresholds.min_sqnr_float_db):
        return front_end_experiment(Outcome.SKIPPED, experiments.NEEDLESS)
    return front_end_experiment(Outcome.WAITING, "")


def _study_at_start(origin: Origin) -> Study:
    """Gives the study that a triage starts with, with a note for each part that does not apply to this failure."""
    result = origin.result
    if isinstance(origin.case, ProgramCase) or result.stage is Stage.EXPORT:
        note = "torch.export gave no graph." if result.stage is Stage.EXPORT else "A ready .pte holds no graph."
        return Study(portable=_no_portable(note), location_note=note, reduced_note=note)
    if result.methods:
        location_note = None if result.verdict is Verdict.MISMATCH else NO_WRONG_NUMBERS
        return Study(
            portable=_no_portable("They are not tried on a program with a script."), location_note=location_note
        )
    if result.verdict is Verdict.MISMATCH and result.accuracy:
        if is_only_models_fault(result):
            note = "The float module itself fails, so no node is at fault."
            return Study(portable=_no_portable(experiments.NEEDLESS), location_note=note, reduced_note=note)
        if result.failed_checks == ("metric",):
            return Study(portable=_no_portable("Only the metric fails."), reduced_note=why_irreducible(result))
        matters = what_matters(result, [], origin.thresholds.min_sqnr_float_db)
        return Study(portable=None if Varied.KERNELS in matters else _no_portable(experiments.NEEDLESS))
    says_nothing = result.verdict is not Verdict.RUN_ERROR
    note = "The CPU's kernels say nothing of a failure to lower."
    portable = _no_portable(note) if says_nothing else None
    return Study(portable=portable, location_note=NO_WRONG_NUMBERS)


def cancel(tx: Transaction, triage_id: int) -> None:
    """Cancels a triage with its jobs and its study, unless it has ended."""
    if (triage := find(tx, triage_id)).ended_at is None:
        _stop_work(tx, triage, "the triage was cancelled")
        _change(tx, triage.id, state=TriageState.CANCELLED, reason="It was cancelled.", ended_at=tx.now)


def mark_filed(tx: Transaction, triage_ids: list[int]) -> set[int]:
    """Notes that the register has taken these triages in, and gives those that it had not before."""
    unfiled = update(triages).where(triages.c.id.in_(triage_ids), ~triages.c.is_filed)
    return set(tx.run(unfiled.values(is_filed=True).returning(triages.c.id)).scalars())


def advance(service: Service) -> None:
    """Moves each open triage on. The scheduler calls this every second."""
    with service.database.read() as tx:
        if not (open_ones := tx.all(select(triages).where(IS_OPEN))):
            return
        needless = [job for triage in open_ones for job in _needless_jobs(tx, triage)]
    with service.database.write() as tx:
        for job in needless:
            jobs.cancel(tx, jobs.find(tx, job), experiments.NEEDLESS)
        seek_remedies(tx, service)
        for triage in tx.all(select(triages).where(IS_OPEN).order_by(triages.c.id)):
            _advance(tx, service, triage)


def seek_remedies(tx: Transaction, service: Service) -> None:
    """Submits the next recipe of each triage whose last one has run, or ends its search."""
    is_seeking = triages.c.state.in_((TriageState.QUEUED, TriageState.RUNNING))
    for triage in tx.all(select(triages).where(is_seeking).order_by(triages.c.id)):
        study, is_studied = studies.study_of(triage), triage.study_state == StepState.DONE
        if study.remedy_search != "open" or not (study.is_located or is_studied):
            continue
        others, runs = planned_of(triage)
        if runs and jobs.find(tx, runs[-1].job or "").state in ACTIVE_JOB_STATES:
            continue
        if run := remedies.submit_next(tx, service, triage, study, runs):
            _change(tx, triage.id, experiments=EXPERIMENTS.dump_json([*others, *runs, run]).decode())
        elif is_studied:
            # Until then, the ranking or the smallest case may yet point to a recipe.
            _change(tx, triage.id, study=study.with_news(Study(remedy_search="ended")).model_dump_json())


def planned_of(triage: AnyRow) -> tuple[list[Experiment], list[Experiment]]:
    """Gives a triage's experiments as they were planned, and then its tries at a remedy."""
    planned = EXPERIMENTS.validate_json(triage.experiments)
    runs = [each for each in planned if each.varied is Varied.RECIPE]
    return [each for each in planned if each not in runs], runs


def active_jobs(tx: Transaction, triage: AnyRow) -> list[JobRow]:
    """Lists a triage's jobs that have not ended.

    Anyone can give a job the label, so only those that the triage submitted count.
    """
    its_own = {each.job for each in EXPERIMENTS.validate_json(triage.experiments)}
    labelled = select(labels.c.job_id).filter_by(key=TRIAGE_LABEL, value=str(triage.id))
    is_active = schema.jobs.c.state.in_(ACTIVE_JOB_STATES)
    found = jobs.newest(tx, schema.jobs.c.id.in_(labelled), is_active)
    return [job for job in found if job.public_id in its_own or job.id == triage.check_job_id]


def _needless_jobs(tx: Transaction, triage: AnyRow) -> set[str]:
    planned, _ = planned_of(triage)
    return experiments.needless_jobs(tx, Origin.of(tx, triage.cell_id), planned) if active_jobs(tx, triage) else set()


def _advance(tx: Transaction, service: Service, triage: AnyRow) -> None:
    its_jobs = active_jobs(tx, triage)
    is_overdue = tx.now - triage.created_at >= service.settings.queue_timeout_s + triage.spent_s
    # A phone that is away gets the time for which the triage's own runs wait for it.
    is_unserved = triage.study_state == StepState.WAITING and triage.lease_id is None and not its_jobs
    if is_unserved and (why_not := dump_phones.choose(tx, Origin.of(tx, triage.cell_id), triage.submitter).why_not):
        studies.go_on_without_phone(tx, triage, why_not)
        return
    if triage.state == TriageState.CHECKING:
        if not its_jobs:
            _change(tx, triage.id, state=TriageState.FINISHED, ended_at=tx.now)
    elif not its_jobs and triage.study_state == StepState.DONE:
        _check(tx, service, triage, triage.reason)
    elif _charge(tx, triage, its_jobs) >= triage.budget_s:
        _stop_work(tx, triage, "the triage's budget was spent")
        _check(tx, service, triage, f"Its budget of {triage.budget_s:g} s was spent.")
    elif is_overdue:
        _stop_work(tx, triage, "the triage waited too long for its turn")
        _check(tx, service, triage, "It waited too long for its turn.")


def _charge(tx: Transaction, triage: AnyRow, its_jobs: list[JobRow]) -> float:
    """Adds the time since the last round to a triage that is at work, and gives all that it has spent.

    Time is taken from the database's clock, so two schedulers count it once.
    """
    held = exists().where(leases.c.state == LeaseState.HELD, leases.c.job_id.in_([job.id for job in its_jobs]))
    spent_s: float = triage.spent_s
    if triage.lease_id is not None or tx.value(select(held)):
        spent_s += min(max(tx.now - (triage.working_at or tx.now), 0), MAX_TICK_S)
        _change(tx, triage.id, state=TriageState.RUNNING, spent_s=spent_s, working_at=tx.now)
    elif triage.working_at is not None:
        _change(tx, triage.id, working_at=None)
    return spent_s


def _stop_work(tx: Transaction, triage: AnyRow, reason: str) -> None:
    for job in active_jobs(tx, triage):
        jobs.cancel(tx, job, reason)
    studies.stop(tx, triage)


def _check(tx: Transaction, service: Service, triage: AnyRow, reason: str | None) -> None:
    """Runs the reduced case as any user would, outside the budget. Without one, it finishes the triage."""
    study = studies.study_of(triage)
    if study.reduced:
        case = SourceCase(id=study.reduced.id, source=study.reduced.source)
        fields = Origin.of(tx, triage.cell_id).request(cases=[case], fresh=True)
        try:
            job = experiments.submit_for(tx, service, triage.id, triage.submitter, fields)
        except InputError as error:
            study = study.model_copy(update={"reduced": None, "reduced_note": f"It could not be checked: {error}"})
        else:
            _change(tx, triage.id, state=TriageState.CHECKING, reason=reason, check_job_id=job.id)
            return
    _change(tx, triage.id, state=TriageState.FINISHED, reason=reason, ended_at=tx.now, study=study.model_dump_json())


def _change(tx: Transaction, triage_id: int, **values: object) -> None:
    tx.run(update(triages).filter_by(id=triage_id).values(values))
