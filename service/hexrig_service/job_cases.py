"""The cases that a request names or defines, checked and stored."""

from sqlalchemy import insert, select

from hexrig.case_file import CheckedCase, check_case
from hexrig.errors import InputError
from hexrig.job import JobRequest
from hexrig_catalogue.catalogue import find_cases
from hexrig_service.database import Transaction
from hexrig_service.fields import in_field
from hexrig_service.schema import cases

# Well under every database's limit on the values in one statement.
LOOKUP_CHUNK = 5000


def requested_cases(request: JobRequest) -> list[CheckedCase]:
    by_id: dict[str, CheckedCase] = {}
    for index, entry in enumerate(request.cases):
        with in_field(f"cases[{index}]"):
            for case in find_cases(entry) if isinstance(entry, str) else [check_case(entry)]:
                if by_id.setdefault(case.definition.id, case).digest != case.digest:
                    raise InputError(f"two different cases have the id {case.definition.id!r}")
    return list(by_id.values())


def stored_case_ids(tx: Transaction, wanted: list[CheckedCase]) -> list[int]:
    def stored() -> dict[tuple[str, str], int]:
        digests = [case.digest for case in wanted]
        chunks = [digests[start : start + LOOKUP_CHUNK] for start in range(0, len(digests), LOOKUP_CHUNK)]
        query = select(cases.c.name, cases.c.digest, cases.c.id)
        return {
            (row.name, row.digest): row.id for chunk in chunks for row in tx.all(query.where(cases.c.digest.in_(chunk)))
        }

    ids = stored()
    new = [
        {
            "name": case.definition.id,
            "digest": case.digest,
            "program_digest": case.program_digest,
            "definition": case.definition.model_dump_json(),
        }
        for case in wanted
        if (case.definition.id, case.digest) not in ids
    ]
    if new:
        tx.run(insert(cases), new)
        ids = stored()
    return [ids[case.definition.id, case.digest] for case in wanted]
