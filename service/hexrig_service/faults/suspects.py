"""Takes a hunt's failures to the register. Each is merged with a known fault, or else confirmed and reduced first.

    waiting ─▶ triaged ─▶ confirmed ─▶ filed
       └──────────┴─▶ merged, once its key is known and the register has that
                  └─▶ doubtful

Before a failure is triaged or filed, the built-in cases of its ops run too, so that `new` is true of what it finds.
"""

from collections import defaultdict
from functools import cache
from math import prod

from sqlalchemy import select

from hexrig.findings import Culprit, Triage, TriageRequest, TriageState
from hexrig.hunting.identity import WITH_NEIGHBOURS, family_of, is_in_python
from hexrig.hunting.vetting import is_clear, is_confirmed, is_error_or_wrong
from hexrig.reports.matrix import op_of
from hexrig.result import Verdict
from hexrig_catalogue.catalogue import find_cases, is_built_in, op_cases
from hexrig_service import triage
from hexrig_service.faults import register
from hexrig_service.faults.hunt_progress import PRIORITY, Fate, Hunting, StoredHunt, Suspect
from hexrig_service.faults.register import Description
from hexrig_service.lab import presence
from hexrig_service.results import fault_cells, results
from hexrig_service.store.database import AnyRow
from hexrig_service.store.schema.change_tables import outcomes
from hexrig_service.store.schema.fault_tables import faults
from hexrig_service.triage import lifecycle

# One case for each kind of fault. It holds every exception in the backend's source that a built-in op case meets.
KNOWN_KINDS = "suite:op-faults"
BRIEF = TriageRequest(brief=True, budget_s=120)


def examine(hunting: Hunting, may_start: bool) -> None:
    """Moves each suspect on as far as it can go. Without `may_start`, only those that are triaged already."""
    progress = hunting.progress
    for suspect in [each for each in progress.suspects if each.triage and not each.is_confirmed]:
        _follow_triage(hunting, suspect)
    for suspect in sorted(progress.suspects, key=lambda each: (not each.is_confirmed, each.rank, each.result)):
        if suspect.is_confirmed:
            if _has_built_in_results(hunting, suspect):
                _file(hunting, suspect)
        elif not suspect.triage and not _merged(hunting, suspect) and may_start and _may_triage(hunting, suspect):
            suspect.triage = triage.start_in(hunting.tx, hunting.service, suspect.result, BRIEF, hunting.row.submitter)
    if may_start and all(suspect.triage for suspect in progress.suspects):
        _find_an_owner(hunting)


def open_triages(hunting: StoredHunt) -> list[AnyRow]:
    """Lists the hunt's triages that have not ended."""
    return [row for each in hunting.triages if (row := lifecycle.find(hunting.tx, each)).ended_at is None]


def _has_room(hunting: Hunting) -> bool:
    """Studies get half of the slots, and one more triage keeps those busy."""
    return len(open_triages(hunting)) <= max(1, presence.worker_slots(hunting.tx) // 2)


def _may_triage(hunting: Hunting, suspect: Suspect) -> bool:
    is_like_another = suspect.key and any(each.triage and each.key == suspect.key for each in hunting.progress.suspects)
    return not is_like_another and _has_room(hunting) and _has_built_in_results(hunting, suspect)


def _end(hunting: Hunting, suspect: Suspect, fate: Fate, fault_id: int | None = None) -> None:
    progress = hunting.progress
    progress.suspects.remove(suspect)
    progress.fates[fate] += 1
    if fault_id and fault_id not in progress.faults:
        progress.faults.append(fault_id)


def _key_in_register(hunting: Hunting, suspect: Suspect, key: str) -> str:
    """Sets a fault apart from its namesake, if that one also shows with the toolchain that lacks this one."""
    if suspect.good_toolchain and (known := register.known_as(hunting.tx, key)):
        cells = fault_cells.of_faults(hunting.tx, [known.id]).get(known.id)
        if cells and suspect.good_toolchain in {(cell.build, cell.runtime_sdk) for cell in cells.failing}:
            return f"{key.removesuffix(WITH_NEIGHBOURS)}:not with {'/'.join(suspect.good_toolchain)}"
    return key


def _merged(hunting: Hunting, suspect: Suspect) -> bool:
    """Files a suspect under the fault that has its key, if there is one."""
    tx = hunting.tx
    if not (suspect.key and (known := register.known_as(tx, _key_in_register(hunting, suspect, suspect.key)))):
        return False
    register.note(tx, register.symptom_of(tx, hunting.service.artifacts, suspect.result)[0], known.id)
    _end(hunting, suspect, Fate.MERGED, known.id)
    return True


def _follow_triage(hunting: Hunting, suspect: Suspect) -> None:
    assert suspect.triage
    tx, store = hunting.tx, hunting.service.artifacts
    if suspect.is_located and lifecycle.find(tx, suspect.triage).ended_at is None:
        return
    found = triage.read(tx, suspect.triage)
    if not found.state.has_ended:
        suspect.is_located = bool(suspect.key or found.location or found.location_note)
        # Locating takes a fraction of the time that reducing does.
        if not suspect.key and (op := register.bad_op_of(found)):
            suspect.key = register.symptom_of(tx, store, suspect.result)[0]._replace(bad_op=op).key
            if _merged(hunting, suspect):
                triage.cancel(tx, found.id)
    elif found.state is TriageState.CANCELLED:
        _end(hunting, suspect, Fate.UNEXAMINED)
    elif is_confirmed(found, results.by_id(tx, suspect.result).verdict):
        entry = _entry(hunting, found)
        suspect.is_confirmed, suspect.key = True, entry.key
        suspect.families = [family_of(op) for op in entry.description.ops]
    else:
        _end(hunting, suspect, Fate.DOUBTFUL)


def _entry(hunting: Hunting, found: Triage) -> register.Entry:
    reduced = results.by_id(hunting.tx, found.reduced.result) if found.reduced and found.reduced.result else None
    is_in_doubt = reduced is not None and is_error_or_wrong(reduced) and not is_clear(reduced, reduced.precision)
    return register.entry_of_triage(hunting.tx, hunting.service.artifacts, found, keeps_whole=is_in_doubt)


def _file(hunting: Hunting, suspect: Suspect) -> None:
    assert suspect.triage
    entry = _entry(hunting, triage.read(hunting.tx, suspect.triage))
    entry = entry._replace(key=_key_in_register(hunting, suspect, entry.key))
    lifecycle.mark_filed(hunting.tx, [suspect.triage])
    _end(hunting, suspect, Fate.FILED, register.file(hunting.tx, entry, hunting.row.id))


def _has_built_in_results(hunting: Hunting, suspect: Suspect) -> bool:
    """Tells whether the built-in cases that may show a suspect's fault have run, and submits those that have not."""
    progress = hunting.progress
    if not hunting.request.from_catalogue:
        return True
    families = [] if suspect.key and is_in_python(suspect.key) else suspect.families
    wanted = [*_known_kinds(), *(case for family in families for case in _built_in_by_family().get(family, ()))]
    missing = [case for case in dict.fromkeys(wanted) if f"{suspect.precision} {case}" not in progress.built_in_run]
    if missing and not progress.built_in_job:
        progress.built_in_job = hunting.submit(missing, suspect.precision, PRIORITY + 1)
    return not missing


def swept_already(hunting: StoredHunt) -> set[str]:
    """Lists the built-in op cases that have a standing result wherever the hunt runs, as `PRECISION ID`."""
    request = hunting.request
    axes = {outcomes.c.build: request.builds or [], outcomes.c.sdk: request.sdks, outcomes.c.soc: request.socs}
    rows = hunting.tx.all(
        select(outcomes.c.recipe, outcomes.c.case, outcomes.c.case_digest, outcomes.c.verdict, *axes).where(
            outcomes.c.is_standing,
            outcomes.c.recipe.in_(request.precisions),
            outcomes.c.run_on == request.run_on,
            *(column.in_(values) for column, values in axes.items()),
        )
    )
    places = defaultdict(set)
    for row in rows:
        if Verdict(row.verdict).is_conclusive and is_built_in(row.case, row.case_digest):
            places[f"{row.recipe} {row.case}"].add((row.build, row.sdk, row.soc))
    return {name for name, its in places.items() if len(its) == prod(len(set(each)) for each in axes.values())}


@cache
def _known_kinds() -> list[str]:
    return [case.definition.id for case in find_cases(KNOWN_KINDS)]


@cache
def _built_in_by_family() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for case in op_cases("suite:ops"):
        found.setdefault(family_of(op_of(case.id).removeprefix("op/")), []).append(case.id)
    return found


def _find_an_owner(hunting: Hunting) -> None:
    """Triages a known fault that the hunt's cases have shown, and that has no owner yet."""
    tx, progress = hunting.tx, hunting.progress
    untriaged = set(progress.faults) - progress.triages_of_known.keys()
    for fault in tx.all(
        select(faults).where(faults.c.id.in_(untriaged), faults.c.triage_id.is_(None)).order_by(faults.c.id)
    ):
        if Description.model_validate_json(fault.description).owner is Culprit.UNDECIDED and not open_triages(hunting):
            started = triage.start_in(tx, hunting.service, fault.cell_id, BRIEF, hunting.row.submitter)
            progress.triages_of_known[fault.id] = started
