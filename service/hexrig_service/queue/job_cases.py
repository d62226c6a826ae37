"""Checks and stores the cases that a request names or defines."""

from typing import Any

from pydantic import ValidationError
from sqlalchemy import insert, select, update

from hexrig.abilities import USERS_CODE, needs_of
from hexrig.case import Case, CaseEntry, ExportedCase, GridCase, OpCase, ProgramCase, SourceCase
from hexrig.errors import InputError
from hexrig.inputs.case_file import CheckedCase, check_case
from hexrig.inputs.grid import expand, expanded_chars, grid_size
from hexrig.inputs.upload_checks import check_upload
from hexrig.job import MAX_CELLS, JobRequest
from hexrig.observation import Blob
from hexrig.record import field_errors
from hexrig_catalogue.catalogue import find_cases, is_built_in, read_ahead, suite_named
from hexrig_service.lab.ability_matching import needs_text
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.fields import in_field
from hexrig_service.store.schema import cases

# Well under every database's limit on the values in one statement.
LOOKUP_CHUNK = 5000
MAX_PATTERNS = 1000
MAX_EXPANDED_CHARS = 64 * 2**20
# Loading a .pt2 unpickles it, and a .pte holds code for the HTP.
CASES_WITH_CODE = (SourceCase, ExportedCase, ProgramCase)


def requested_cases(request: JobRequest) -> list[CheckedCase]:
    """Gives a request's cases, each once, with its suites, globs and grids expanded."""
    _check_grid_sizes(request)
    names = [entry for entry in request.cases if isinstance(entry, str)]
    if sum(suite_named(name) is not None or not set(name).isdisjoint("*?[") for name in names) > MAX_PATTERNS:
        raise InputError(f"a job may name {MAX_PATTERNS:,} globs and suites at most", "cases")
    by_id: dict[str, CheckedCase] = {}
    for index, entry in enumerate(request.cases):
        with in_field(f"cases[{index}]"):
            for case in _cases_of(entry):
                if by_id.setdefault(case.definition.id, case).digest != case.digest:
                    raise InputError(f"two different cases have the id {case.definition.id!r}")
    # Storing them asks for that, under the write lock.
    read_ahead(by_id)
    return list(by_id.values())


def _cases_of(entry: CaseEntry) -> list[CheckedCase]:
    if isinstance(entry, str):
        return find_cases(entry)
    if isinstance(entry, GridCase):
        return [_grid_point(definition) for definition in expand(entry.model_dump(mode="json"))]
    return [check_case(entry)]


def _grid_point(definition: dict[str, Any]) -> CheckedCase:
    try:
        return check_case(OpCase.model_validate(definition))
    except ValidationError as error:
        first = field_errors(error.errors())[0]
        raise InputError(f"{first.message} (in {definition['id']})", first.field) from error


def _check_grid_sizes(request: JobRequest) -> None:
    """Refuses grids that are too large, before any is expanded: a short request can stand for billions of cases."""
    grids = [entry for entry in request.cases if isinstance(entry, GridCase)]
    targets = len(request.all_recipes()) * len(set(request.socs)) * len(set(request.sdks))
    if (cells := targets * sum(grid_size(each.grid) for each in grids)) > MAX_CELLS:
        raise InputError(f"these grids have {cells:,} cells, and the limit is {MAX_CELLS:,}; split the job", "cases")
    if sum(expanded_chars(each.model_dump(mode="json")) for each in grids) > MAX_EXPANDED_CHARS:
        raise InputError(f"these grids expand to over {MAX_EXPANDED_CHARS // 2**20} MB; split the job", "cases")


def check_uploads(request: JobRequest, store: ArtifactStore) -> None:
    """Refuses a request whose cases name a file that has not been uploaded, or that is not valid."""
    for index, entry in enumerate(request.cases):
        with in_field(f"cases[{index}]"):
            for name, blob in entry if isinstance(entry, CASES_WITH_CODE) else ():
                if not isinstance(blob, Blob):
                    continue
                if not store.has_sound(blob):
                    raise InputError(f"store this file first, with PUT /uploads/{blob.digest}", name)
                if name == "files":
                    _check_case_files(store, blob)
                else:
                    with store.open(blob) as file:
                        check_upload(name, file)


def _check_case_files(store: ArtifactStore, manifest: Blob) -> None:
    with in_field("files"):
        files = store.manifest(manifest).files
        lacking = set(store.lacking(files.values()))
        for path, blob in files.items():
            if blob in lacking:
                raise InputError(f"store {path!r}, of {blob.size:,} bytes, first, with PUT /uploads/{blob.digest}")


def check_files_kept(store: ArtifactStore, case: Case) -> None:
    """Refuses to run a stored case again if its files have been freed as old."""
    if not store.has_files_of(case):
        raise InputError(f"the files of the case {case.id} have been freed as old; submit it again")


def stored_case_ids(tx: Transaction, wanted: list[CheckedCase]) -> list[int]:
    """Stores the cases that are new, and gives the ids of all."""

    def stored() -> dict[tuple[str, str], AnyRow]:
        digests = [case.digest for case in wanted]
        chunks = [digests[start : start + LOOKUP_CHUNK] for start in range(0, len(digests), LOOKUP_CHUNK)]
        query = select(cases.c.name, cases.c.digest, cases.c.id, cases.c.needs, cases.c.memory_mb)
        return {(row.name, row.digest): row for each in chunks for row in tx.all(query.where(cases.c.digest.in_(each)))}

    rows = stored()
    new: list[dict[str, object]] = []
    for case in wanted:
        row = rows.get((case.definition.id, case.digest))
        needs = {"needs": _needs_of(case), "memory_mb": case.memory_mb}
        if row is None:
            digests = {"digest": case.digest, "program_digest": case.program_digest}
            new.append(
                {"name": case.definition.id, "definition": case.definition.model_dump_json(), **needs, **digests}
            )
        elif (row.needs, row.memory_mb) != tuple(needs.values()):
            # Which cases are built in changes with the release.
            tx.run(update(cases).where(cases.c.id == row.id).values(needs))
    if new:
        tx.run(insert(cases), new)
        rows = stored()
    return [rows[case.definition.id, case.digest].id for case in wanted]


def _needs_of(case: CheckedCase) -> str:
    is_users_code = isinstance(case.definition, CASES_WITH_CODE) and not is_built_in(case.definition.id, case.digest)
    return needs_text(needs_of(case.definition) | ({USERS_CODE} if is_users_code else set()))
