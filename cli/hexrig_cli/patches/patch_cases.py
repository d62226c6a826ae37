"""Chooses the cases for a checkout's patch: those that reach its code, and the tests that it adds or changes."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hexrig.case import CaseEntry, SourceCase
from hexrig.errors import InputError
from hexrig.reach import BACKEND_FOLDER, Reach
from hexrig.reports.before_after import Choice, Pick
from hexrig_catalogue import qnn_delegate
from hexrig_catalogue.catalogue import find_cases, known_reach
from hexrig_cli.jobs.learning import learned_file
from hexrig_cli.patches import picking
from hexrig_cli.patches.builds import TESTS_FOLDER, Patch
from hexrig_cli.patches.changed_code import Edit, edits_of

FOR_ANY_CHANGE = "suite:smoke"


@dataclass(frozen=True)
class PatchCases:
    """The entries of a patch's job, why they were chosen, and the edits that they should reach."""

    entries: list[CaseEntry]
    choice: Choice
    edits: list[Edit]


def cases_for(patch: Patch, python: Path, limit: int) -> PatchCases:
    """Picks up to `limit` built-in cases, and each changed test, which it lists with the patched side's interpreter."""
    backend = {path: both for path, both in patch.items() if path.is_relative_to(BACKEND_FOLDER)}
    traced = {path: both for path, both in backend.items() if path.suffix == ".py" and TESTS_FOLDER not in path.parents}
    edits = [edit for path, both in traced.items() for edit in edits_of(str(path.relative_to(BACKEND_FOLDER)), *both)]
    lists = picking.candidates(edits, _reach())
    tests, left_out = _changed_tests(patch, python)
    others = [str(path) for path in patch if path not in traced and TESTS_FOLDER not in path.parents]
    if others or (edits and not lists):
        why = f"is a general check, as hexrig does not trace {others[0]}" if others else "is a general check"
        lists.append([Pick(case.definition.id, why) for case in find_cases(FOR_ANY_CHANGE)])
    reaching = picking.taken_in_turn(lists)
    if not (reaching or tests):
        cause = left_out[0] if left_out else "the patch changes no statement of the backend, and no test that can run"
        raise InputError(f"there is no case to pick: {cause}; name some", "--patched")
    picks = [*(Pick(case.id, "is a test that the patch adds or changes") for case in tests), *reaching[:limit]]
    choice = Choice(picks, len(reaching[limit:]), left_out)
    return PatchCases([*tests, *(pick.case for pick in reaching[:limit])], choice, edits)


def _reach() -> Reach:
    learned = learned_file()
    try:
        return Reach.read(learned.read_bytes()) if learned.exists() else known_reach()
    except ValueError as error:
        raise InputError(f"{learned} is damaged; remove it, or write it again with `hexrig cases learn`") from error


def _changed_tests(patch: Patch, python: Path) -> tuple[list[SourceCase], list[str]]:
    """Gives the cases of the tests that the patch adds or changes, and why any of them can't run."""
    before, after = patch.get(PurePosixPath(qnn_delegate.TESTS_FILE), (None, None))
    edited = [edit.scope for edit in edits_of(qnn_delegate.TESTS_FILE, before, after) if ".test" in edit.scope]
    tests = qnn_delegate.listed_tests(python, edited) if edited and after else []
    return qnn_delegate.cases_of(tests), [f"{test.name} is left out: {test.why_not}" for test in tests if test.why_not]
