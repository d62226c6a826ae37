"""Runs a program on the SDK's HTP emulator."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hexrig_pipeline.case.cases import Sample, copied
from hexrig_pipeline.messages.observations import ExecuteObservation, Scores
from hexrig_pipeline.messages.scripts import MAIN_METHOD
from hexrig_pipeline.messages.tensors import Tensor
from hexrig_pipeline.process.layouts import dim_order_of
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.shard_edges import register_kernel_of_shard_edges
from hexrig_pipeline.scripts import Script, follow


def emulate(
    batch: Batch,
    target: Target,
    program: bytes,
    calls: Iterable[Sample] | Script,
    score: Callable[[list[list[Tensor]]], Scores] | None = None,
    method: str = MAIN_METHOD,
) -> None:
    """Follows a script, or runs samples in order on one method, and reports that as the target's execute step."""
    batch.family.start_new_log()
    batch.family.enter("execute")
    register_kernel_of_shard_edges(program)
    # A method reads from the loaded program, so both must stay alive.
    loaded = backend.Runtime.get().load_program(program)
    answers = _of_script(batch, loaded, calls) if isinstance(calls, Script) else _of_samples(loaded, method, calls)
    outputs = [[batch.outbox.tensor(each, dim_order_of(each)) for each in answer] for answer in answers]
    facts: ExecuteObservation = {"outputs": outputs}
    if score:
        batch.family.enter("case")
        facts["scores"] = score(outputs)
    batch.report_execute(target, facts)


def _of_samples(loaded: Any, name: str, samples: Iterable[Sample]) -> Iterator[Sample]:
    method = loaded.load_method(name)
    return (method.execute(copied(sample)) for sample in samples)


def _of_script(batch: Batch, loaded: Any, script: Script) -> Iterator[Sample]:
    methods = {name: loaded.load_method(name) for name in dict.fromkeys(call.method for call in script.calls)}
    for step in follow(script, lambda number, inputs: methods[script.calls[number].method].execute(inputs)):
        batch.family.enter("execute")
        yield step.outputs
