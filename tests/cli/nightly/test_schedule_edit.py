from hexrig_cli.jobs.case_arguments import case_arguments
from hexrig_cli.nightly.schedule_edit import ScheduleArguments


def edited(before, cases=(), own=None, job=None, run_on=None, latency=None):
    arguments = ScheduleArguments(list(cases), own or {}, job or {}, {}, run_on, latency)
    return arguments.definition(case_arguments(cases), before)


def test_edit_changes_only_what_is_given():
    own, job = {"cron": "@daily", "triage": True}, {"pool": "rack", "sdks": ["all"], "labels": {"branch": "main"}}
    first = edited(None, ["suite:smoke"], own, job, ["Emulator", "device"], latency=True)
    assert [(each.run_on, each.pool, each.priority, each.rerun_every) for each in first.jobs()] == [
        ("emulator", None, -50, 7),
        ("device", "rack", -50, 7),
    ]
    assert edited(first).model_dump() == first.model_dump()

    (only,) = (second := edited(first, own={"triage": False}, job={"priority": 0}, run_on=["emulator"])).jobs()
    assert (second.triage, only.priority, only.pool, only.latency) == (False, 0, None, None)
    assert (only.cases, only.sdks, only.labels) == (["suite:smoke"], ["all"], {"branch": "main"})
