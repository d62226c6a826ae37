"""Finds the cells that show each of the register's faults, and gives the faults' smallest cases to jobs."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import and_, select

from hexrig.case import Case, CaseEntry
from hexrig.compare.standing import Standing
from hexrig.errors import InputError
from hexrig.fault import CASE_PREFIX, FOUND_SUITE
from hexrig.job import JobRequest
from hexrig_catalogue.catalogue import SUITE_PREFIX, is_built_in, suite_named
from hexrig_service.results import cell_facts, known_issues, standings
from hexrig_service.store.database import Transaction
from hexrig_service.store.fields import in_field
from hexrig_service.store.schema.change_tables import outcomes
from hexrig_service.store.schema.fault_tables import faults, symptoms

IS_CURRENT = outcomes.c.is_standing | outcomes.c.is_experiment
HAS_SYMPTOM = and_(*(symptoms.c[name] == outcomes.c[name] for name in ("case_digest", "recipe", "signature")))
MAX_ID_DIGITS = 9


@dataclass
class FaultCells:
    """The latest results of a fault's cases: those that show it, and the good ones that differ only in their SDK."""

    failing: list[Standing] = field(default_factory=list)
    good: list[Standing] = field(default_factory=list)
    models: set[str] = field(default_factory=set)

    @property
    def built_in_cases(self) -> list[str]:
        """Lists the built-in cases that show it."""
        return sorted({cell.case for cell in self.failing if is_built_in(cell.case, cell.case_digest)})


def of_faults(tx: Transaction, fault_ids: Collection[int] | None = None) -> dict[int, FaultCells]:
    """Gives the cells of these faults, or of all. A fault that no cell shows any more is left out."""
    which = [] if fault_ids is None else [symptoms.c.fault_id.in_(fault_ids)]
    shown = {(row.case_digest, row.recipe, row.signature): row for row in tx.all(select(symptoms).where(*which))}
    of_cases = outcomes.c.case_digest.in_(select(symptoms.c.case_digest).where(*which))
    rows = tx.all(select(*standings.COLUMNS).where(IS_CURRENT, of_cases).order_by(outcomes.c.result_id))
    cells = standings.from_rows(rows, known_issues.matchers(tx, {row.job_id for row in rows}))
    across_sdks: defaultdict[object, dict[str, Standing]] = defaultdict(dict)
    for cell in cells:
        if cell.verdict.is_conclusive:
            across_sdks[cell.case_digest, cell.key._replace(sdk="", runtime_sdk="")][cell.runtime_sdk] = cell
    found: defaultdict[int, FaultCells] = defaultdict(FaultCells)
    for by_sdk in across_sdks.values():
        for cell in by_sdk.values():
            if symptom := shown.get((cell.case_digest, cell.recipe, cell.signature)):
                its = found[symptom.fault_id]
                its.failing.append(cell)
                its.good += [other for other in by_sdk.values() if other.verdict.is_good and other.executor != "none"]
                its.models |= {cell.case} if symptom.is_model else set()
    return dict(found)


def with_smallest_cases(tx: Transaction, request: JobRequest) -> JobRequest:
    """Gives a request with the register's cases in the place of `fault/ID` and `suite:faults`."""
    cases: list[CaseEntry] = []
    found_suite = FOUND_SUITE.removeprefix(SUITE_PREFIX)
    for index, entry in enumerate(request.cases):
        name = entry.strip() if isinstance(entry, str) else ""
        with in_field(f"cases[{index}]"):
            if suite_named(name, found_suite) == found_suite:
                cases += found_cases(tx)
            else:
                cases.append(
                    smallest_case(tx, name.removeprefix(CASE_PREFIX)) if name.startswith(CASE_PREFIX) else entry
                )
    if not cases:
        raise InputError(f"{FOUND_SUITE} is empty, as no hunt has found a new fault yet", "cases")
    return request.model_copy(update={"cases": cases})


def smallest_case(tx: Transaction, fault_id: str) -> Case:
    """Gives a fault's smallest case, under the id `fault/ID`."""
    is_id = fault_id.isascii() and fault_id.isdigit() and len(fault_id) <= MAX_ID_DIGITS
    if not (cell_id := is_id and tx.value(select(faults.c.cell_id).filter_by(id=int(fault_id)))):
        raise InputError(f"there is no fault {fault_id!r}; `hexrig faults` lists them")
    return cell_facts.cell_by_id(tx, cell_id).case.model_copy(update={"id": f"{CASE_PREFIX}{int(fault_id)}"})


def found_cases(tx: Transaction) -> list[Case]:
    """Gives the smallest cases of the faults that hunts have found, also of those that have since been fixed."""
    ids = list(tx.run(select(faults.c.id).where(faults.c.hunt_id.is_not(None)).order_by(faults.c.id)).scalars())
    cells = of_faults(tx, ids)
    return [smallest_case(tx, str(each)) for each in ids if not (each in cells and cells[each].built_in_cases)]
