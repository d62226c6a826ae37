"""Files failures under their faults. It alone changes the register.

A *symptom* is a case that fails with one recipe and signature, so a rerun that fails alike needs no filing. A symptom
is filed by its own key at first, and by that of its reduced case once a triage has finished.

Invariants: a symptom belongs to one fault. A fault keeps its id and its key for good, and is not shown while no cell
shows it.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import ColumnElement, exists, func, insert, select, update

from hexrig.errors import LabError
from hexrig.findings import Culprit, Triage, TriageState
from hexrig.graph import Graph
from hexrig.hunting.identity import Symptom, keys_to_merge_with
from hexrig.job import Purpose
from hexrig.record import Record
from hexrig.result import Result, Verdict
from hexrig.triage.conclusion import conclude
from hexrig.triage.likeness import is_only_quantizers_loss
from hexrig_service import triage
from hexrig_service.results import cell_facts
from hexrig_service.results.fault_cells import HAS_SYMPTOM
from hexrig_service.service import Service
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import jobs
from hexrig_service.store.schema.change_tables import outcomes
from hexrig_service.store.schema.fault_tables import faults, symptoms
from hexrig_service.store.schema.triage_tables import triages
from hexrig_service.triage import lifecycle
from hexrig_service.triage.origin import Origin

FILED_AT_ONCE = 100
# A whole model, or a case whose graph is not known.
MANY_OPS = 10**6
_IS_FILED = exists().where(HAS_SYMPTOM)
_HAS_FAULT = outcomes.c.verdict.in_([verdict for verdict in Verdict if triage.can_triage(verdict)])


class Description(Record):
    """What a fault's smallest case and its triage say of it."""

    verdict: Verdict
    summary: str
    ops: tuple[str, ...]
    conditions: tuple[str, ...]
    owner: Culprit
    owner_summary: str
    size: int
    """How many ops the case has."""


class Entry(NamedTuple):
    """All that filing a failure takes. It is worked out beforehand, since writers take turns."""

    key: str
    description: Description
    shown_by: list[Symptom]
    """Its smallest case comes first."""
    triage_id: int | None = None


def symptom_of(tx: Transaction, store: ArtifactStore, result_id: int) -> tuple[Symptom, Origin]:
    """Reads a failing result with its exported graph."""
    origin, graph = Origin.of(tx, result_id), None
    compiled = cell_facts.compile_observations(tx, [result_id]).get(result_id)
    if compiled and compiled.exported_graph:
        with suppress(LabError):
            graph = Graph.model_validate_json(store.read(compiled.exported_graph))
    is_quantizers = is_only_quantizers_loss(origin.result, origin.thresholds.min_sqnr_float_db)
    return Symptom(origin.result, graph, is_quantizers=is_quantizers), origin


def entry_of(tx: Transaction, store: ArtifactStore, result_id: int) -> Entry:
    """Prepares a failure that has no triage, with the owner that its one run shows."""
    symptom, origin = symptom_of(tx, store, result_id)
    conclusion = conclude(origin.result, [], origin.thresholds.min_sqnr_float_db)
    return Entry(symptom.key, _described(symptom, conclusion.culprit, conclusion.summary), [symptom])


def entry_of_triage(tx: Transaction, store: ArtifactStore, found: Triage, keeps_whole: bool = False) -> Entry:
    """Prepares a triaged failure. Its reduced case stands for it, unless `keeps_whole` says that that is in doubt."""
    whole, _ = symptom_of(tx, store, found.result)
    reduced = found.reduced and found.reduced.result and symptom_of(tx, store, found.reduced.result)[0]
    smallest = reduced if reduced and not keeps_whole else whole
    blamed = (reduced or whole)._replace(bad_op=bad_op_of(found))
    if blamed.is_whole_model and found.reduced and not blamed.bad_op and blamed.subject:
        blamed = blamed._replace(bad_op=blamed.subject.op)
    conclusion = found.conclusion
    # Of two faults, the one that a triage reduces is the HTP's.
    owner = conclusion.second_culprit if conclusion.second_culprit and not blamed.is_quantizers else conclusion.culprit
    description = _described(smallest._replace(bad_op=blamed.bad_op), owner, conclusion.summary)
    return Entry(blamed.key, description, [smallest] if smallest is whole else [smallest, whole], found.id)


def bad_op_of(found: Triage) -> str | None:
    """Names the op that a triage has located as wrong by itself, if it is in the reduced case too."""
    location = found.location
    if not location or location.kind != "own":
        return None
    op = next(node.op for node in location.nodes if node.name == location.first_bad)
    return op if "." in op and (not found.reduced or op in {node.op for node in found.reduced.nodes}) else None


def _described(symptom: Symptom, owner: Culprit, owner_summary: str) -> Description:
    return Description(
        verdict=symptom.result.verdict,
        summary=symptom.result.summary,
        ops=symptom.ops,
        conditions=symptom.conditions,
        owner=owner,
        owner_summary=owner_summary,
        size=len(symptom.calls) if symptom.graph else MANY_OPS,
    )


def known_as(tx: Transaction, key: str) -> AnyRow | None:
    """Gives the fault that a failure with this key would be merged with, if there is one."""
    rows = (tx.first(select(faults).filter_by(key=each)) for each in keys_to_merge_with(key))
    return next(filter(None, rows), None)


def file(tx: Transaction, entry: Entry, hunt_id: int | None = None) -> int:
    """Files a failure, and gives its fault's id. It becomes the fault's example if it is triaged or smaller."""
    smallest = entry.shown_by[0]
    example = {
        "cell_id": smallest.result.id,
        "triage_id": entry.triage_id,
        "description": entry.description.model_dump_json(),
    }
    fault = known_as(tx, entry.key)
    if entry.triage_id is None and (sibling := _with_own_key(tx, smallest)):
        # The same case with another SQNR or precision goes where its triage has put it.
        fault_id = sibling
    elif fault is None:
        row = example | {"key": entry.key, "hunt_id": hunt_id, "created_at": tx.now}
        fault_id = tx.value(insert(faults).values(row).returning(faults.c.id))
    else:
        fault_id, old = fault.id, Description.model_validate_json(fault.description)
        if _rank(entry.triage_id, entry.description) < _rank(fault.triage_id, old):
            tx.run(update(faults).filter_by(id=fault_id).values(example))
    for symptom in entry.shown_by:
        note(tx, symptom, fault_id, entry.triage_id)
    return fault_id


def _rank(triage_id: int | None, description: Description) -> tuple[bool, bool, int, int]:
    return triage_id is None, description.owner is Culprit.UNDECIDED, description.size, -(triage_id or 0)


def _with_own_key(tx: Transaction, symptom: Symptom) -> int | None:
    is_alike = (symptoms.c.case_digest == symptom.result.case_digest) & (symptoms.c.own_key == symptom.key)
    found: int | None = tx.value(
        select(func.max(symptoms.c.fault_id)).where(is_alike, symptoms.c.triage_id.is_not(None))
    )
    return found


def _is_symptom_of(result: Result) -> ColumnElement[bool]:
    return (
        (symptoms.c.case_digest == result.case_digest)
        & (symptoms.c.recipe == result.recipe)
        & (symptoms.c.signature == result.signature)
    )


def note(tx: Transaction, symptom: Symptom, fault_id: int, triage_id: int | None = None) -> None:
    """Notes that a result shows a fault. Only a triage moves a symptom that is filed, with its case's like ones."""
    result = symptom.result
    if triage_id:
        is_alike = (symptoms.c.case_digest == result.case_digest) & (symptoms.c.own_key == symptom.key)
        is_moved = _is_symptom_of(result) | (is_alike & symptoms.c.triage_id.is_(None))
        tx.run(update(symptoms).where(is_moved).values(fault_id=fault_id))
        tx.run(update(symptoms).where(_is_symptom_of(result)).values(triage_id=triage_id))
    if filed_as(tx, result) is None:
        row = {"case_digest": result.case_digest, "recipe": result.recipe, "signature": result.signature}
        is_model = symptom.is_whole_model and not result.case.startswith(("hunt/", "op/", "opinfo/", "fault/"))
        row_more = {"fault_id": fault_id, "own_key": symptom.key, "triage_id": triage_id, "is_model": is_model}
        tx.run(insert(symptoms), row | row_more)


def filed_as(tx: Transaction, result: Result) -> AnyRow | None:
    """Gives a result's row of `symptoms`, if it is filed."""
    return tx.first(select(symptoms).where(_is_symptom_of(result))) if result.signature else None


def catch_up(service: Service) -> None:
    """Files the standing failures and the finished triages that are not yet. Whoever reads the register calls this."""
    file_results(service, outcomes.c.is_standing)
    _file_triages(service)


def catch_up_on(service: Service, result_id: int) -> None:
    """Does the same for a page about one result, without reading the other failures."""
    file_results(service, outcomes.c.is_standing & (outcomes.c.result_id == result_id))
    _file_triages(service)


def _file_triages(service: Service) -> None:
    # A hunt vets its own cases, so their triages count only once it has filed them.
    is_drawn = exists().where(jobs.c.id == outcomes.c.job_id, jobs.c.purpose == Purpose.HUNT) & ~_IS_FILED
    is_due = (triages.c.state == TriageState.FINISHED) & ~triages.c.is_filed
    query = select(triages.c.id).join(outcomes, outcomes.c.result_id == triages.c.cell_id).where(is_due, ~is_drawn)
    with service.database.read() as tx:
        found = [triage.read(tx, each) for each in tx.run(query.order_by(triages.c.id)).scalars().all()]
        entries = [entry_of_triage(tx, service.artifacts, each) for each in found if not each.only_locate]
    if found:
        with service.database.write() as tx:
            unfiled = lifecycle.mark_filed(tx, [each.id for each in found])
            for entry in entries:
                if entry.triage_id in unfiled:
                    file(tx, entry)


def file_results(service: Service, which: ColumnElement[bool]) -> None:
    """Files the failures among these rows of `outcomes` that are not filed yet."""
    by_symptom = (outcomes.c.case_digest, outcomes.c.recipe, outcomes.c.signature)
    query = select(func.max(outcomes.c.result_id)).where(which, _HAS_FAULT, ~_IS_FILED).group_by(*by_symptom)
    with service.database.read() as tx:
        ids: Iterable[int] = sorted(tx.run(query).scalars())
        # Those of one op go first, so that the same op among others is merged with them.
        entries = sorted(
            (entry_of(tx, service.artifacts, each) for each in ids), key=lambda each: each.description.size
        )
    for start in range(0, len(entries), FILED_AT_ONCE):
        with service.database.write() as tx:
            for entry in entries[start : start + FILED_AT_ONCE]:
                file(tx, entry)
