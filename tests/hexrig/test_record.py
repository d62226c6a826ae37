"""Input is strict, and answers from a newer service are read."""

import json

import pytest
from pydantic import ValidationError

from hexrig import recipe
from hexrig.abilities import USERS_CODE, needs_of
from hexrig.client import Build, Job, JobRequest, Result, Schedule, Verdict
from hexrig.record import reading_answers
from hexrig_cli.output.result_tables import print_results
from tests.made_results import result

NEWER_JOB = {
    "cases": [{"id": "a", "op": "aten.relu", "args": [{"shape": [1], "dtype": "float8", "sparse": True}]}],
    "recipes": [{"precision": "4a4w", "observer": "entropy", "polish": True}],
    "socs": ["SM9999"],
    "run_on": "cloud",
    "colour": "red",
}


def schedule_with(job):
    definition = {"cron": "0 2 * * *", "job": job}
    return json.dumps(
        {"name": "a", "definition": definition, "paused": False, "next_times": [], "running": None, "last": None}
    )


def test_answer_may_hold_fields_and_choices_of_a_newer_release():
    with reading_answers() as dropped:
        job = Schedule.read(schedule_with(NEWER_JOB)).definition.job
    assert (job.recipes[0].key, job.socs, job.run_on) == ("4a4w[observer=entropy]", ["SM9999"], "cloud")
    assert sorted(dropped) == ["colour", "polish", "sparse"]


@pytest.mark.parametrize("field", NEWER_JOB)
def test_input_with_the_same_is_refused_also_after_an_answer_was_read(field):
    Schedule.read(schedule_with(NEWER_JOB))
    with pytest.raises(ValidationError):
        JobRequest.model_validate({"cases": ["a"], field: NEWER_JOB[field]})


def test_new_verdict_is_read_and_shown_and_is_no_pass(capsys):
    diagnostic = {"kind": "k", "blame": "weather", "message": "m", "signature": "s", "severity": "hint"}
    newer = result("pass").model_dump(mode="json") | {"verdict": "slow", "diagnostics": [diagnostic], "speed": 1}
    found = Result.read(json.dumps(newer))
    assert (found.verdict, found.verdict.is_good, found.verdict in list(Verdict)) == ("slow", False, False)
    assert json.loads(found.model_dump_json())["verdict"] == "slow"
    print_results([found])
    assert "1 slow" in capsys.readouterr().out
    with pytest.raises(ValidationError):
        Result.model_validate(newer)


def test_counts_by_a_new_verdict_are_read():
    job = {
        "id": "a",
        "state": "finished",
        "labels": {},
        "run_on": "emulator",
        "cells": 3,
        "created_at": "2026-01-01T00:00:00Z",
    }
    empty = dict.fromkeys(("name", "baseline", "ended_at"))
    assert Job.read(json.dumps(job | empty | {"verdicts": {"pass": 1, "slow": 2}})).verdicts == {"pass": 1, "slow": 2}


def test_later_field_is_written_only_where_it_is_set_and_released_ones_always():
    class Recipe(recipe.Recipe):
        polish: bool = False

    plain, polished = Recipe(precision="fp16"), Recipe(precision="fp16", polish=True)
    assert ("polish" in plain.model_dump(), plain.model_dump()["dlbc"]) == (False, False)
    assert (polished.model_dump()["polish"], plain.with_defaults()["polish"]) == (True, False)


def test_what_the_first_release_knew_needs_no_ability_but_a_wheel_is_code():
    request = JobRequest(cases=[{"id": "a", "op": "aten.relu", "args": [{"shape": [1], "dtype": "int8"}]}])
    assert needs_of(*request.cases, recipe.Recipe(precision="16a8w", observer="minmax", dlbc=True)) == set()
    wheel = Build(name="pr", kind="wheel", source="x.whl", wheel={"digest": "0" * 64, "size": 0})
    assert needs_of(wheel) == {USERS_CODE}
