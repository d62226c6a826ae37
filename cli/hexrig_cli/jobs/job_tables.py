"""Prints jobs in a terminal."""

from collections.abc import Sequence
from datetime import datetime

from hexrig.job import Job
from hexrig.reports.phrases import tally
from hexrig_cli.output.terminal import print_table, say


def print_jobs(jobs: Sequence[Job], has_more: bool) -> None:
    """Prints a table with a row for each job."""
    if not jobs:
        say("No job matches.")
        return
    print_table(
        ["job", "state", "submitted (UTC)", "by", "name", "cells", "verdicts", "labels"],
        (
            [job.id, job.state, _time(job.created_at), job.submitter or "", job.name or "", *_contents(job)]
            for job in jobs
        ),
    )
    if has_more:
        say("There are more; see --limit.", "dim")


def print_job(job: Job) -> None:
    """Prints one job's facts, a line for each."""
    facts = [
        ("job", job.id),
        ("name", job.name),
        ("state", job.state),
        ("reason", job.reason),
        *(("waiting", reason) for reason in job.waiting),
        ("submitted", f"{_time(job.created_at)} UTC by {job.submitter}"),
        ("ended", job.ended_at and f"{_time(job.ended_at)} UTC"),
        ("cancelled by", job.cancelled_by),
        ("cases", job.asked and job.asked.cases_in_words),
        ("recipes", job.asked and ", ".join(job.asked.recipes)),
        ("labels", _labels(job)),
        ("group", job.concurrency_group),
        ("rerun of", job.rerun_of),
        ("reruns", ", ".join(job.reruns)),
        ("follow-up of", job.follow_up_of),
        ("baseline", job.baseline),
        ("run on", job.run_on),
        *(("toolchain", f"{each.build} with SDK {each.sdk}: {each.state}") for each in job.toolchains),
        *(("warning", warning) for warning in dict.fromkeys(each.warning for each in job.toolchains)),
        ("cells", _progress(job)),
        ("verdicts", _verdicts(job)),
        *(("follow-up", f"{each.id}, {each.purpose}: {each.judged}/{each.cells}") for each in job.follow_ups),
    ]
    for name, value in facts:
        if value:
            say(f"{name:<14}{value}")


def _contents(job: Job) -> list[str]:
    return [_progress(job), _verdicts(job), _labels(job)]


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def _progress(job: Job) -> str:
    return f"{sum(job.verdicts.values())}/{job.cells}"


def _verdicts(job: Job) -> str:
    return tally({verdict.value: count for verdict, count in job.verdicts.items()})


def _labels(job: Job) -> str:
    return " ".join(f"{key}={value}" for key, value in job.labels.items())
