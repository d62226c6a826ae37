"""Takes in what was reported of steps: `assess` judges each outside any transaction, and `commit` writes them."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from hexrig.attempt import AttemptOutcome
from hexrig.cell import RunOn
from hexrig.judging.lab_faults import Observed, diagnostics_of, lab_fault
from hexrig.observation import CompileObservation, ExecuteObservation, Executor, ScoreObservation
from hexrig.result import Diagnostic, Judgement
from hexrig_service.lab import phones, toolchains
from hexrig_service.queue import incidents, steps
from hexrig_service.results.cell_facts import CellRow, is_large, judge_readable
from hexrig_service.store.artifacts import ArtifactStore, UnreadableArtifactError
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow, StepKind, StepRow
from hexrig_service.work import lost_files, reuse


@dataclass
class Assessed:
    """A reported step, with its fault or its judgement."""

    cell: CellRow
    observation: Observed
    fault: str | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    judgement: Judgement | None = None
    """None, without a fault, where the cell goes on to its execute step. With one, it is for `incidents`."""
    needs_compile: bool = False
    """With a fault: the files of the cell's compile step are lost, so another run would be of no use."""


class Earlier(NamedTuple):
    """What the earlier steps of a report's cells observed, by the cell's id. Only score steps need `executed`."""

    compiled: dict[int, CompileObservation]
    executed: dict[int, ExecuteObservation]


def must_wait(cell_id: int, observation: Observed, earlier: Earlier) -> bool:
    """Tells whether judging an observation means reading a large run's outputs."""
    if isinstance(observation, ScoreObservation):
        return is_large(earlier.executed.get(cell_id))
    return isinstance(observation, ExecuteObservation) and is_large(observation)


def assess(store: ArtifactStore, lease: LeaseRow, cell: CellRow, observation: Observed, earlier: Earlier) -> Assessed:
    """Judges one observation. `earlier` gets it if it is of a compile step."""
    try:
        return _assess(store, lease, cell, observation, earlier)
    except UnreadableArtifactError as error:
        are_lost = observation.step != "compile" and lost_files.are_lost(
            store, earlier.compiled[cell.id], earlier.executed.get(cell.id)
        )
        return Assessed(cell, observation, str(error), needs_compile=are_lost)


def _assess(store: ArtifactStore, lease: LeaseRow, cell: CellRow, observation: Observed, earlier: Earlier) -> Assessed:
    if isinstance(observation, CompileObservation):
        earlier.compiled[cell.id] = observation
    compiled = earlier.compiled[cell.id]
    if isinstance(observation, ExecuteObservation):
        # What a lease was claimed for is what its evidence counts as, whatever the report says.
        timed_run = observation.timed_run if lease.executor is Executor.DEVICE else None
        scores = None if lease.serial else observation.scores
        facts = {"executor": lease.executor, "serial": lease.serial, "timed_run": timed_run, "scores": scores}
        observation = observation.model_copy(update=facts)
        if lease.serial and observation.lost_phone and observation.failure:
            if_guilty = judge_readable(store, cell, compiled, observation)
            return Assessed(cell, observation, observation.failure.message, judgement=if_guilty)
    if fault := lab_fault(observation, store.read):
        return Assessed(cell, observation, fault, diagnostics_of(observation, store.read))
    if fault := _incomplete(observation, compiled):
        return Assessed(cell, observation, fault)
    if isinstance(observation, ScoreObservation):
        scored = earlier.executed[cell.id].scored_by(observation)
        return Assessed(cell, observation, judgement=judge_readable(store, cell, compiled, scored))
    if isinstance(observation, ExecuteObservation):
        return Assessed(cell, observation, judgement=judge_readable(store, cell, compiled, observation))
    if observation.failure or cell.key.run_on is RunOn.NONE:
        return Assessed(cell, observation, judgement=judge_readable(store, cell, observation, None))
    return Assessed(cell, observation)


def _incomplete(observation: Observed, compiled: CompileObservation) -> str | None:
    if observation.failure:
        return None
    if isinstance(observation, CompileObservation):
        parts = observation.methods if observation.script else [observation]
        is_whole = (
            observation.program and parts and all(each.lowering and each.samples and each.outputs for each in parts)
        )
        if observation.script:
            calls = Counter(call.method for call in observation.script.calls)
            is_whole = is_whole and calls == {method.name: len(method.samples) for method in observation.methods}
        return None if is_whole else "the compile step reported neither a failure nor a program with its references"
    if isinstance(observation, ScoreObservation):
        return None if observation.scores else "the score step reported neither a failure nor scores"
    return observation.incompleteness(compiled)


def commit(tx: Transaction, lease: LeaseRow, assessed: list[Assessed], left: Container[int] = ()) -> None:
    """Writes the steps that the lease still holds. Compile steps go first, since they open execute steps.

    Those of the cells in `left` are queued, and do not join the lease.
    """
    for kind in get_args(StepKind):
        _commit(tx, lease, kind, assessed, left)


def _commit(tx: Transaction, lease: LeaseRow, kind: StepKind, assessed: list[Assessed], left: Container[int]) -> None:
    of_kind = [each for each in assessed if each.observation.step == kind]
    if not of_kind:
        return
    held = steps.held_by(tx, lease.id)
    observed, judgements, openings = {}, {}, []
    for each in of_kind:
        cell, step = each.cell, held.get(each.cell.id)
        if step is None or step.kind != kind:
            continue
        if isinstance(each.observation, CompileObservation) and each.observation.plain_check == "differed":
            why = f"The two paths gave different results for {cell.key.case} at {cell.key.recipe}."
            toolchains.bar_from_fast_path(tx, cell.key.build, why)
        key = step.reuse_key if not each.fault and reuse.is_reusable(each.observation) else None
        observation_id = steps.store_observation(tx, each.observation, key)
        if each.judgement and (lease.serial or each.judgement.serial):
            each.judgement = toolchains.flagged(tx, each.judgement, *cell.runtime_pair)
        if each.fault and each.needs_compile:
            steps.compile_again(tx, lease, step, each.fault, observation_id)
        elif each.fault:
            _commit_fault(tx, lease, step, observation_id, each.fault, each)
        elif lease.serial and each.judgement:
            incidents.take_verdict(tx, lease, cell, step, observation_id, each.judgement)
        elif each.judgement:
            observed[step], judgements[cell.id] = observation_id, each.judgement
        else:
            observed[step], is_emulated = observation_id, cell.key.run_on is RunOn.EMULATOR
            run_key = reuse.emulator_key(observation_id) if key and is_emulated else None
            openings.append(steps.Opening(cell, run_key, is_emulated and cell.id not in left))
    steps.complete(tx, lease, observed, AttemptOutcome.OBSERVED)
    steps.conclude(tx, lease, judgements)
    steps.open_execute_steps(tx, lease, openings)


def _commit_fault(tx: Transaction, lease: LeaseRow, step: StepRow, run: int, fault: str, each: Assessed) -> None:
    observed = each.observation
    is_beyond_runner = bool(lease.serial) and isinstance(observed, ExecuteObservation) and observed.beyond_runner
    if lease.serial and not is_beyond_runner:
        phones.change_health(tx, lease.serial, lambda health: health.after_fault(each.cell.runtime_pair, fault))
    if each.judgement:
        incidents.take_kill(tx, lease, step, run, fault, each.judgement)
    else:
        steps.fail(tx, lease, step, AttemptOutcome.LAB_FAULT, fault, run, each.diagnostics, is_final=is_beyond_runner)
