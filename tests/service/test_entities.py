"""Each table is written by its own module alone, and whatever makes work wakes the workers."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

import hexrig_service
from hexrig_service.store.schema import metadata
from tests.evidence import SIGNAL

SOURCE = Path(hexrig_service.__file__).parent
# A new job's cells are only inserted by the first, and a triage's row also holds its study, as a hunt's its draw.
SHARED = {"cells": {"job_creation", "steps"}, "triages": {"lifecycle", "studies"}, "hunts": {"hunts", "draws"}}


def writers():
    found = defaultdict(set)
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("insert", "update", "delete"):
                found[ast.unparse(node.args[0]).rpartition(".")[2]].add(path.stem)
    return found


def test_each_table_has_one_module_that_writes_it():
    found = writers()
    # A restore copies every table, through a variable.
    assert found.pop("target") == {"backups"}
    # Deleting a job takes rows from the tables of many entities, some through a variable.
    assert found.pop("table") == {"deletion"}
    found = {table: modules - {"deletion"} for table, modules in found.items()}
    assert found.keys() == metadata.tables.keys()
    assert {table: modules for table, modules in found.items() if len(modules) > 1} == SHARED


@pytest.fixture
def nudges(bench, monkeypatch):
    told = []
    monkeypatch.setattr(bench.service.dispatcher, "nudge", lambda: told.append(True))
    return told


def test_commits_that_make_work_wake_the_workers_and_an_empty_claim_does_not(bench, nudges):
    def wakes(action):
        nudges.clear()
        action()
        return bool(nudges)

    assert wakes(bench.submit)
    lease = bench.claim()
    assert not wakes(bench.claim)
    assert not wakes(lambda: bench.post(f"/leases/{lease.id}/heartbeat", {"token": lease.token}))
    assert wakes(lambda: bench.release(lease))
    bench.work(lambda _: -SIGNAL)
    assert wakes(lambda: bench.post("/results/1/triage"))
    assert wakes(lambda: bench.post("/toolchains", {}))
