"""Reads the register's faults as the API shows them."""

from collections.abc import Collection, Iterable
from itertools import chain

from sqlalchemy import select

from hexrig.case import Case, OpCase, SourceCase
from hexrig.changes import ChangeKind
from hexrig.compare.change_rules import Pair
from hexrig.errors import NotFoundError
from hexrig.fault import CASE_PREFIX, FaultFilter, RegisteredFault
from hexrig.findings import Triage, TriageRequest
from hexrig.observation import Executor
from hexrig.reports.fault_report import FaultChanges
from hexrig.result import Result, Verdict
from hexrig.triage.op_case_text import op_case_text
from hexrig.values.sdks import resolve_sdk, version_order
from hexrig.values.socs import soc_order
from hexrig_service import triage
from hexrig_service.faults import register
from hexrig_service.faults.register import Description
from hexrig_service.lab import builds_and_sdks
from hexrig_service.results import cell_facts, fault_cells, standings
from hexrig_service.results.fault_cells import HAS_SYMPTOM, FaultCells
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction, as_datetime
from hexrig_service.store.fields import in_field
from hexrig_service.store.schema.change_tables import outcomes
from hexrig_service.store.schema.fault_tables import faults, symptoms

SHOWN_CASES = 20
# Nothing warns of a wrong answer, so it is the worst.
WORST_FIRST = (Verdict.MISMATCH, Verdict.RUN_ERROR, Verdict.COMPILE_ERROR, Verdict.FALLBACK, Verdict.UNFUSED)
_MOVES = (ChangeKind.REGRESSED, ChangeKind.CHANGED, ChangeKind.FIXED)
_FAULT_OF_RESULT = select(outcomes.c.result_id, symptoms.c.fault_id).join_from(outcomes, symptoms, HAS_SYMPTOM)


def listed(tx: Transaction, which: FaultFilter) -> list[RegisteredFault]:
    """Lists the faults that meet a filter, with silent wrong answers first."""
    return among(tx, with_ids(tx, None), which)


def among(tx: Transaction, found: Iterable[RegisteredFault], which: FaultFilter) -> list[RegisteredFault]:
    """Keeps the faults that meet a filter."""
    with in_field("sdk"):
        sdk = which.sdk and resolve_sdk(which.sdk, builds_and_sdks.all_sdks(tx))
    return [
        fault
        for fault in found
        if (not sdk or sdk in fault.sdks)
        and which.owner in (None, fault.owner)
        and which.verdict in (None, fault.verdict)
        and (fault.new or not which.new)
    ]


def with_ids(tx: Transaction, ids: Collection[int] | None) -> list[RegisteredFault]:
    """Lists these faults or all, the worst first, without those that no cell shows any more."""
    cells = fault_cells.of_faults(tx, ids)
    rows = [
        row for row in tx.all(select(faults).where(*([] if ids is None else [faults.c.id.in_(ids)]))) if row.id in cells
    ]
    examples = cell_facts.cells_by_id(tx, [row.cell_id for row in rows])
    found = [_view(row, cells[row.id], examples[row.cell_id].case) for row in rows]
    return sorted(found, key=_worst_first)


def read(tx: Transaction, fault_id: int) -> RegisteredFault:
    """Gives a fault, or raises NotFoundError."""
    if not (found := with_ids(tx, [fault_id])):
        raise NotFoundError(f"no cell shows a fault {fault_id}")
    return found[0]


def of_results(tx: Transaction, result_ids: Iterable[int]) -> dict[int, RegisteredFault]:
    """Gives the faults that these results show, by the result's id."""
    ids = {row.result_id: row.fault_id for row in standings.with_ids(tx, _FAULT_OF_RESULT, result_ids)}
    found = {fault.id: fault for fault in with_ids(tx, set(ids.values()))} if ids else {}
    return {result: found[fault] for result, fault in ids.items() if fault in found}


def changes_in(tx: Transaction, pairs: Iterable[Pair]) -> FaultChanges:
    """Gives the faults that the candidate's cells show and their bases did not, and the reverse."""
    sides = [
        (pair.base.id, pair.candidate.id) for pair in pairs if pair.base and pair.candidate and pair.change in _MOVES
    ]
    shown = of_results(tx, chain.from_iterable(sides))
    moves = [(shown.get(base), shown.get(candidate)) for base, candidate in sides]
    brought = {after.id: after for before, after in moves if after and after != before}
    mended = {before.id: before for before, after in moves if before and after is None}
    return FaultChanges(*(sorted(each.values(), key=_worst_first) for each in (brought, mended)))


def _worst_first(fault: RegisteredFault) -> tuple[int, bool, tuple[str, ...], int]:
    return WORST_FIRST.index(fault.verdict), not fault.models, fault.ops, fault.id


def triage_of(tx: Transaction, result: Result) -> Triage | None:
    """Gives the triage of an earlier run that failed as this result does, if there is one."""
    symptom = register.filed_as(tx, result)
    return triage.read(tx, symptom.triage_id) if symptom and symptom.triage_id else None


def triage_causes(service: Service, job_id: int, request: TriageRequest, submitter: str) -> list[int]:
    """Starts a triage for each of a job's faults that has none, and gives the ids of all their triages."""
    register.file_results(service, outcomes.c.job_id == job_id)
    register.catch_up(service)
    with service.database.read() as tx:
        rows = tx.all(_FAULT_OF_RESULT.where(outcomes.c.job_id == job_id).order_by(outcomes.c.result_id.desc()))
        shown = {row.fault_id: row.result_id for row in rows}
        stored = tx.all(select(faults).where(faults.c.id.in_(shown)).order_by(faults.c.id))
    own_results, started = {row.result_id for row in rows}, []
    for fault in stored:
        if fault.triage_id and not request.again:
            started.append(fault.triage_id)
            continue
        with service.database.write() as tx:
            example = fault.cell_id if fault.cell_id in own_results else shown[fault.id]
            started.append(triage.start_in(tx, service, example, request, submitter))
    return started


def _view(row: AnyRow, cells: FaultCells, case: Case) -> RegisteredFault:
    description, failing = Description.model_validate_json(row.description), cells.failing
    bad = sorted({cell.runtime_sdk for cell in failing}, key=version_order)
    good = sorted({cell.runtime_sdk for cell in cells.good}.difference(bad), key=version_order)
    built_in = cells.built_in_cases
    others = sorted({cell.case for cell in failing}, key=lambda name: (name.startswith((CASE_PREFIX, "hunt/")), name))
    cases = list(dict.fromkeys([*([case.id] if case.id in built_in else []), *built_in, *others]))
    return RegisteredFault(
        id=row.id,
        **description.model_dump(exclude={"size"}),
        new=not built_in,
        source=_source(case),
        result=row.cell_id,
        triage=row.triage_id,
        hunt=row.hunt_id,
        cells=len(failing),
        cases=tuple(cases[:SHOWN_CASES]),
        models=tuple(sorted(cells.models)),
        recipes=tuple(sorted({cell.recipe for cell in failing})),
        socs=tuple(sorted({cell.soc for cell in failing}, key=soc_order)),
        builds=tuple(sorted({cell.build for cell in failing})),
        executors=tuple(sorted({Executor(cell.executor) for cell in failing})),
        sdks=tuple(bad),
        good_sdks=tuple(good),
        first_bad_sdk=bad[0] if good and version_order(good[0]) < version_order(bad[0]) else None,
        first_good_sdk=next((sdk for sdk in good if version_order(sdk) > version_order(bad[-1])), None),
        known_issue=next((cell.known_issue for cell in failing if cell.known_issue), None),
        found_at=as_datetime(row.created_at),
    )


def _source(case: Case) -> str | None:
    if isinstance(case, OpCase):
        return op_case_text(case)
    return case.source if isinstance(case, SourceCase) and not case.files else None
