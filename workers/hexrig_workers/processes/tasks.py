"""Builds the task of a batch's request from hexrig's records.

The pipeline knows no defaults, so a case and a recipe go to it with every field.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hexrig.case import Case
from hexrig.recipe import Recipe
from hexrig.record import Record, UserRecord
from hexrig.triage.trials import failed_method, failed_sample
from hexrig.work import Draw, Execution, Scoring, StudyBatch
from hexrig_workers.toolchains.fusion_rules import FUSION_RULES

if TYPE_CHECKING:
    from hexrig_pipeline.messages.requests import (
        CaseTask,
        CompileTask,
        DrawTask,
        ExecuteTask,
        FrontEndTask,
        RankTask,
        ScoreTask,
        StudyPart,
        StudyTask,
        TrialTask,
    )


def compile_task(
    case: Case,
    recipe: Recipe,
    why_plain: str | None = None,
    checked_cells: Iterable[int] = (),
    known_calls: Iterable[tuple[int, str]] = (),
    traces: bool = False,
) -> "CompileTask":
    """Asks for the case to be compiled for each target; with `why_plain`, never on the fast path."""
    return {
        "kind": "compile",
        "why_plain": why_plain,
        "checked_cells": list(checked_cells),
        "known_calls": list(known_calls),
        "traces": traces,
        **_case_task(case, recipe),
    }


def trial_task(case: Case, recipe: Recipe) -> "TrialTask":
    """Asks for a cut of a failing case to be compiled, for one target."""
    return {"kind": "trial", **_case_task(case, recipe)}


def front_end_task(case: Case, recipe: Recipe, packages: Path) -> "FrontEndTask":
    """Asks for a failing case to be run through both front ends. `packages` holds ONNX Runtime."""
    return {"kind": "front_end", "packages": str(packages), **_case_task(case, recipe)}


def study_task(batch: StudyBatch, parts: "list[StudyPart]", traces_loss: bool, keeps_program: bool) -> "StudyTask":
    """Asks for these parts of a study, on the sample that failed. It hands over a phone's tensors, if there are any."""
    program, dump = batch.known.dump_program, batch.known.phone_dump
    return {
        "kind": "study",
        "parts": parts,
        "sample": failed_sample(batch.failed),
        "method": failed_method(batch.failed),
        "traces_loss": traces_loss,
        "keeps_program": keeps_program,
        "phone_tensors": _json(dump.tensors) | {"legend": _json(program.legend)} if program and dump else None,
        **_case_task(batch.case, batch.recipe),
    }


def rank_task(batch: StudyBatch, sample: int, goal_db: float, time_s: float) -> "RankTask":
    """Asks for a failing model's modules to be ranked on this sample, and for recipes that reach the goal."""
    fields = _case_task(batch.case, batch.recipe)
    fields["method"] = failed_method(batch.failed)
    return {"kind": "rank", "sample": sample, "goal_db": goal_db, "time_s": time_s, **fields}


def draw_task(draw: Draw) -> "DrawTask":
    """Asks for cases to be drawn for a hunt."""
    return {
        "kind": "draw",
        "parents": [*map(_definition, draw.parents)],
        "seed": draw.seed,
        "precision": draw.precision,
    }


def execute_task(executions: Iterable[Execution]) -> "ExecuteTask":
    """Asks for compiled programs to be run on the emulator."""
    fields = {"program", "method", "samples", "script"}
    dumps: list[Any] = [each.model_dump(mode="json", include=fields) for each in executions]
    return {"kind": "execute", "executions": dumps}


def score_task(case: Case, scorings: Iterable[Scoring]) -> "ScoreTask":
    """Asks for the case's metric to be called on the outputs of runs."""
    dumps: list[Any] = [each.model_dump(mode="json", exclude={"cell", "soc"}) for each in scorings]
    return {"kind": "score", "case": _definition(case), "scorings": dumps}


def _definition(case: Case) -> Any:
    definition = _json(case)
    del definition["expect"]
    return definition


def _case_task(case: Case, recipe: Recipe) -> "CaseTask":
    return {"case": _definition(case), "recipe": _json(recipe), "fusion_rules": FUSION_RULES}


def _json(record: Record) -> Any:
    """Dumps a record. mypy can't follow a dump, so a test holds each record to its typed dict."""
    return record.with_defaults() if isinstance(record, UserRecord) else record.model_dump(mode="json")
