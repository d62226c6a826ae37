"""The tables. Times are seconds since 1970, by the database's clock. A change needs a migration."""

from hexrig_service.store.schema import change_tables, fault_tables, nightly_tables, session_tables, triage_tables
from hexrig_service.store.schema.artifact_tables import artifact_uses
from hexrig_service.store.schema.base import metadata
from hexrig_service.store.schema.cell_tables import batches, cases, cells, recipes
from hexrig_service.store.schema.job_tables import job_tallies, jobs, labels, turns
from hexrig_service.store.schema.lab_tables import (
    builds,
    known_good,
    phone_events,
    phones,
    presences,
    sdks,
    tokens,
    toolchains,
)
from hexrig_service.store.schema.work_tables import attempts, incidents, leases, observations, steps, unjudged_runs

__all__ = [
    "artifact_uses",
    "attempts",
    "batches",
    "builds",
    "cases",
    "cells",
    "change_tables",
    "fault_tables",
    "incidents",
    "job_tallies",
    "jobs",
    "known_good",
    "labels",
    "leases",
    "metadata",
    "nightly_tables",
    "observations",
    "phone_events",
    "phones",
    "presences",
    "recipes",
    "sdks",
    "session_tables",
    "steps",
    "tokens",
    "toolchains",
    "triage_tables",
    "turns",
    "unjudged_runs",
]
