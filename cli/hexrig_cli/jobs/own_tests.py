"""Lists `suite:qnn-delegate` from a build's own file, where that build is an environment on this machine."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from hexrig.case import CaseEntry
from hexrig.client import Client
from hexrig.errors import InputError, unknown_value
from hexrig.job import JobRequest
from hexrig.values.counts import counted
from hexrig_cli.output.terminal import say

NAMES = re.compile(r"(suite:)?qnn[-_]?delegate(/|$)", re.IGNORECASE)


def names_own_tests(entry: CaseEntry) -> bool:
    """Tells whether one of a job's entries names some of the backend's own tests."""
    return isinstance(entry, str) and bool(NAMES.match(entry.replace(" ", "")))


def with_builds_own_tests(request: JobRequest, client: Client) -> JobRequest:
    """Lists the tests that a job names from its last build. The service lists them from the ExecuTorch beside it."""
    if not (request.builds and any(map(names_own_tests, request.cases))):
        return request
    build = next((each for each in client.inventory().builds if each.name == request.builds[-1]), None)
    if build and build.kind == "python" and Path(build.source).exists():
        return request.model_copy(update={"cases": listed_from(Path(build.source), request.cases)})
    return request


def listed_from(python: Path, entries: Sequence[CaseEntry]) -> list[CaseEntry]:
    """Replaces the entries that name the backend's own tests by the cases of an interpreter's ExecuTorch."""
    from hexrig_catalogue import qnn_delegate
    from hexrig_catalogue.catalogue import patterns_of

    if not any(map(names_own_tests, entries)):
        return list(entries)
    tests = qnn_delegate.listed_tests(python)
    cases = {case.id: case for case in qnn_delegate.cases_of(tests)}
    left_out = {test.id: test.reason for test in qnn_delegate.left_out_of(tests)}
    say(f"{len(tests) - len(left_out):,} of the build's {counted(len(tests), 'test')} can run.", stderr=True)

    def named(entry: str) -> list[CaseEntry]:
        if entry in left_out:
            raise InputError(f"{entry} is left out: {left_out[entry]}", "cases")
        patterns = patterns_of(entry)
        if not (found := [name for name in cases if any(fnmatchcase(name, each) for each in patterns)]):
            raise InputError(unknown_value("case", entry, cases), "cases")
        return [cases[name] for name in found]

    return [each for entry in entries for each in (named(str(entry).strip()) if names_own_tests(entry) else [entry])]
