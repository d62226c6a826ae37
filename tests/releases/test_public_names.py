"""Every name that a release made public is still there. The lists in `names/` are never edited."""

import inspect
import pkgutil
from pathlib import Path

import pytest

import hexrig.client
from hexrig import first_release, observation
from hexrig.record import UserRecord
from tests.releases.public_names import client_types, commands, python_parts, routes

LISTS = sorted(Path(__file__).with_name("names").glob("*.txt"))


def listed(path):
    lines = (line.partition(":") for line in path.read_text().splitlines())
    return {subject: parts.split() for subject, _, parts in lines}


@pytest.mark.parametrize("release", LISTS, ids=lambda path: path.stem)
def test_nothing_that_a_release_offered_is_gone(release):
    today, lost = commands() | routes(), []
    for subject, parts in listed(release).items():
        now = python_parts(subject) if subject.startswith("hexrig.") else today[subject]
        lost += [f"{subject} {part}" for part in parts if part not in now]
    assert lost == []


@pytest.mark.parametrize("release", LISTS, ids=lambda path: path.stem)
def test_functions_take_their_old_arguments_in_the_old_order_and_require_no_more(release):
    for subject, parts in listed(release).items():
        if subject.startswith("hexrig.") and inspect.isfunction(function := pkgutil.resolve_name(subject)):
            parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
            assert [each.name for each in parameters[: len(parts)]] == parts, subject
            assert all(each.default is not each.empty for each in parameters[len(parts) :]), subject


def test_client_exports_the_types_that_it_takes_and_gives():
    exported = {getattr(hexrig.client, name) for name in hexrig.client.__all__}
    # It shares its name with the comparison of results.
    assert client_types() - exported == {observation.Comparison}


def test_first_releases_definitions_are_listed_as_they_were():
    definitions = {
        subject.rpartition(".")[2]: [part for part in parts if part in kind.model_fields]
        for subject, parts in listed(LISTS[0]).items()
        if subject.startswith("hexrig.")
        and isinstance(kind := pkgutil.resolve_name(subject), type)
        and issubclass(kind, UserRecord)
    }
    assert "JobRequest" in definitions
    assert {name: frozenset(fields) for name, fields in definitions.items()}.items() <= first_release.FIELDS.items()
