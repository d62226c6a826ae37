"""Runs a program on the SDK's HTP emulator."""

from collections.abc import Callable, Iterable

from executorch.runtime import Runtime

from hexrig_pipeline.case.cases import Sample, copied
from hexrig_pipeline.messages.observations import ExecuteObservation, Scores
from hexrig_pipeline.messages.tensors import Tensor
from hexrig_pipeline.process.layouts import dim_order_of
from hexrig_pipeline.process.state import Batch, Target


def emulate(
    batch: Batch,
    target: Target,
    program: bytes,
    samples: Iterable[Sample],
    score: Callable[[list[list[Tensor]]], Scores] | None = None,
) -> None:
    """Runs the samples in order on one loaded method, and reports the outputs as the target's execute step."""
    batch.family.start_new_log()
    batch.family.enter("execute")
    # The method reads from the loaded program, so both must stay alive.
    loaded = Runtime.get().load_program(program)
    method = loaded.load_method("forward")
    outputs = [[batch.outbox.tensor(each, dim_order_of(each)) for each in method.execute(copied(s))] for s in samples]
    facts: ExecuteObservation = {"outputs": outputs}
    if score:
        batch.family.enter("case")
        facts["scores"] = score(outputs)
    batch.report_execute(target, facts)
