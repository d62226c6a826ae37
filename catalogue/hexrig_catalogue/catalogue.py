"""Finds built-in cases by id, glob, suite or op, without importing them.

A case comes from an entry of `ops/*.yaml`, from a case file under `files/`, whose path there is its id,
from ExecuTorch's own tests, or from PyTorch's OpInfo database.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from hexrig.case import Case, CaseSummary, LeftOut, OpCase, SourceCase
from hexrig.errors import InputError, unknown_value
from hexrig.graph import op_matches
from hexrig.inputs.case_file import CheckedCase, check_case
from hexrig.inputs.grid import expand
from hexrig.reach import Reach
from hexrig.record import as_listed
from hexrig_catalogue import opinfo, qnn_delegate, upstream

FOLDER = Path(__file__).parent
SUITE_PREFIX = "suite:"
_PREFIXED = re.compile(r"\s*suite\s*:", re.IGNORECASE)
REACH_FILE = FOLDER / "reach.json"
OP_NAME = re.compile(r"(torch\.ops\.)?aten(\.|::)(\w+(\.\w+)?)")


def _read_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def own_cases() -> list[Case]:
    """Reads the op cases and the case files that come with hexrig, without ExecuTorch's tests."""
    cases: list[Case] = [
        OpCase.model_validate(definition)
        for path in sorted(FOLDER.glob("ops/*.yaml"))
        for entry in _read_yaml(path)["cases"]
        for definition in expand(entry)
    ]
    for path in sorted(FOLDER.glob("files/**/*.py")):
        case_id = path.relative_to(FOLDER / "files").with_suffix("").as_posix().replace("_", "-")
        cases.append(SourceCase(id=case_id, source=path.read_text(encoding="utf-8")))
    return cases


# These are read from installed packages, and only if a name has their prefix.
_READERS: dict[str, Callable[[], Iterable[Case]]] = {
    upstream.PREFIX: lambda: upstream.upstream_cases(upstream.installed_tests_folder()),
    opinfo.PREFIX: opinfo.opinfo_cases,
    qnn_delegate.PREFIX: lambda: qnn_delegate.cases_of(qnn_delegate.installed_tests()),
}


def left_out(name: str) -> list[LeftOut]:
    """Lists the tests of ExecuTorch's own that an id, a glob or `suite:NAME` would name, but that have no case."""
    found = []
    for pattern in patterns_of(name.strip()):
        if _prefix_of(pattern) == qnn_delegate.PREFIX:
            tests = qnn_delegate.left_out_of(qnn_delegate.installed_tests())
        else:
            tests = upstream.left_out() if _prefix_of(pattern) == upstream.PREFIX else []
        found += [test for test in tests if fnmatchcase(test.id, pattern)]
    return found


@cache
def known_reach() -> Reach:
    """Gives the backend's code that the built-in cases reach, as `hexrig cases learn` found for the default build."""
    return Reach.read(REACH_FILE.read_bytes())


def _prefix_of(name: str) -> str | None:
    return next((prefix for prefix in _READERS if name.startswith(prefix)), None)


@cache
def _cases(prefix: str | None) -> dict[str, Case]:
    return {case.id: case for case in (_READERS[prefix] if prefix else own_cases)()}


def _cases_like(pattern: str) -> dict[str, Case]:
    """Gives the cases that a pattern could match, by id."""
    return _cases(_prefix_of(pattern))


@cache
def op_cases(pattern: str) -> list[OpCase]:
    """Gives the op cases among those that an id, a glob or `suite:NAME` names."""
    return [case for name in _matching(pattern) if isinstance(case := _cases_like(name)[name], OpCase)]


@cache
def _suites() -> dict[str, list[str]]:
    suites: dict[str, list[str]] = _read_yaml(FOLDER / "suites.yaml")
    return suites


@cache
def _checked(case_id: str) -> CheckedCase:
    return check_case(_cases_like(case_id)[case_id])


def suite_names() -> list[str]:
    """Lists the built-in suites."""
    return list(_suites())


def suite_named(name: str, *others: str) -> str | None:
    """Gives the suite that `suite:NAME` or a bare NAME means, among the built-in ones and `others`.

    After `suite:`, an unknown one is given as it was typed. Any other name gives None.
    """
    prefixed, known = _PREFIXED.match(name), [*_suites(), *others]
    if not prefixed and "/" in name:
        return None
    suite: str = as_listed(name[prefixed.end() if prefixed else 0 :].strip(), known)
    return suite if prefixed or suite in known else None


def patterns_of(name: str) -> list[str]:
    """Gives the ids and globs that a suite stands for. Any other name stands for itself."""
    if (suite := suite_named(name)) is None:
        return [name]
    if suite not in _suites():
        raise InputError(unknown_value("suite", suite, _suites()))
    return [pattern for entry in _suites()[suite] for pattern in patterns_of(entry)]


def _with_op(op: str) -> list[str]:
    """Gives the cases that call an op, or that are known to have it in their exported or lowered graphs."""
    reach, cases = known_reach(), _cases(None)
    called = {name: {call.op for call in case.calls} for name, case in cases.items() if isinstance(case, OpCase)}
    in_graphs = set(reach.cases_with([op]))
    found = [name for name in cases if name in in_graphs or any(op_matches(op, each) for each in called.get(name, ()))]
    if not found:
        raise InputError(
            f"no built-in case has that op: {unknown_value('op', op, set(reach.ops).union(*called.values()))}"
        )
    return found


def _matching(name: str) -> list[str]:
    if suite_named(name) is not None:
        return list(dict.fromkeys(case for pattern in patterns_of(name) for case in _matching(pattern)))
    if op := OP_NAME.fullmatch(name):
        return _with_op(f"aten.{op[3]}")
    if name in (cases := _cases_like(name)):
        return [name]
    broken = {test.id for test in upstream.left_out()}
    if not (found := [case for case in cases if fnmatchcase(case, name) and case not in broken]):
        if reason := next((test.reason for test in left_out(name)), None):
            raise InputError(f"{name} is left out: {reason}")
        raise InputError(unknown_value("case", name, [*cases, *_suites()]))
    return found


def find_cases(name: str) -> list[CheckedCase]:
    """Gives the built-in cases that an id, a glob or `suite:NAME` names. It is an error if there is none."""
    return [_checked(case_id) for case_id in _matching(name.strip())]


def read_ahead(case_ids: Iterable[str]) -> None:
    """Reads the built-in cases that have ids like these, which `is_built_in` would otherwise take long over."""
    for prefix in set(map(_prefix_of, case_ids)):
        with suppress(InputError):
            _cases(prefix)


def is_built_in(case_id: str, digest: str) -> bool:
    """Tells whether a case is the catalogue's own. It goes by the digest, as anyone may give theirs a built-in id."""
    try:
        return case_id in _cases_like(case_id) and _checked(case_id).digest == digest
    except InputError:
        return False


def borrows_built_in_id(case_id: str, digest: str) -> bool:
    """Tells whether a case has the id of a built-in one, but another definition."""
    try:
        return case_id in _cases_like(case_id) and not is_built_in(case_id, digest)
    except InputError:
        return False


def summaries(name: str = "*") -> list[CaseSummary]:
    """Lists the built-in cases that an id, a glob or `suite:NAME` names, each with the suites that it is in."""
    found = _matching(name.strip())
    suites = [suite for suite, entries in _suites().items() if _prefix_of(entries[0]) == _prefix_of(found[0])]
    members = {suite: set(_matching(SUITE_PREFIX + suite)) for suite in suites}
    return [
        CaseSummary(id=case, suites=tuple(s for s in members if case in members[s]), definition=_cases_like(case)[case])
        for case in found
    ]
