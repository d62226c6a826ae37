"""Finds built-in cases by id, glob or suite, without importing them.

A case is an entry of `ops/*.yaml`, or a case file under `files/`, whose path there is its id.
"""

from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from hexrig.case import Case, CaseSummary, OpCase, SourceCase
from hexrig.case_file import CheckedCase, check_case
from hexrig.errors import InputError, unknown_value

FOLDER = Path(__file__).parent
SUITE_PREFIX = "suite:"


def _read_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def _cases() -> dict[str, Case]:
    cases: list[Case] = [
        OpCase.model_validate({"id": f"op/{op}/{variant}", **definition})
        for path in sorted(FOLDER.glob("ops/*.yaml"))
        for op, variants in _read_yaml(path).items()
        for variant, definition in variants.items()
    ]
    for path in sorted(FOLDER.glob("files/**/*.py")):
        case_id = path.relative_to(FOLDER / "files").with_suffix("").as_posix().replace("_", "-")
        cases.append(SourceCase(id=case_id, source=path.read_text(encoding="utf-8")))
    return {case.id: case for case in cases}


@cache
def _suites() -> dict[str, list[str]]:
    suites = _read_yaml(FOLDER / "suites.yaml")
    return {name: [case for pattern in patterns for case in _matching(pattern)] for name, patterns in suites.items()}


@cache
def _checked(case_id: str) -> CheckedCase:
    return check_case(_cases()[case_id])


def _matching(pattern: str) -> list[str]:
    found = [pattern] if pattern in _cases() else [case for case in _cases() if fnmatchcase(case, pattern)]
    if not found:
        raise InputError(unknown_value("case", pattern, _cases()))
    return found


def find_cases(name: str) -> list[CheckedCase]:
    """`name` is an id, a glob or `suite:NAME`."""
    name = name.strip()
    if not name.startswith(SUITE_PREFIX):
        return [_checked(case_id) for case_id in _matching(name)]
    suite = name.removeprefix(SUITE_PREFIX).strip()
    if suite not in _suites():
        raise InputError(unknown_value("suite", suite, _suites()))
    return [_checked(case_id) for case_id in _suites()[suite]]


def summaries() -> list[CaseSummary]:
    members = {name: set(case_ids) for name, case_ids in _suites().items()}
    return [
        CaseSummary(id=case_id, suites=tuple(name for name in members if case_id in members[name]), definition=case)
        for case_id, case in _cases().items()
    ]
