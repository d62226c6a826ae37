"""Compiles a cell on the plain path, where it does all its own quantizing and lowering.

It makes the calls that a user's script would, and only watches them.
"""

from collections.abc import Callable
from typing import Any

from hexrig_pipeline.compile.stages import Stages
from hexrig_pipeline.process.state import Target
from hexrig_pipeline.qnn.hooks import Hooks
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.program_io import QuantizedIoError
from hexrig_pipeline.qnn.schematics import take_schematic
from hexrig_pipeline.qnn.targets import compiler_spec


def compile_plainly(subject: Stages, target: Target) -> None:
    """Quantizes, lowers and runs the case for one target, in a child of its own."""
    subject.batch.isolated([target], lambda: _compile(subject, target))


def _compile(subject: Stages, target: Target) -> None:
    family = subject.batch.family
    subject.load_sdk(target)
    quantized = subject.quantized(target.soc)

    def lower_profiled() -> list[bytes | None]:
        schematics = []

        def compile_and_keep(compile_graphs: Callable[..., Any], *arguments: Any) -> Any:
            binary = compile_graphs(*arguments)
            schematics.append(take_schematic())
            return binary

        with Hooks().attached(schematics=compile_and_keep):
            subject.lower(Lowering(), quantized, compiler_spec(subject.recipe, target.soc, profiled=True))
        return schematics

    family.enter("lower")
    lowering = Lowering()
    try:
        with lowering.hooks.attached(schematics=lambda compile_graphs, *arguments: compile_graphs(*arguments)):
            subject.lower(lowering, quantized, compiler_spec(subject.recipe, target.soc))
        if lowering.first.partitions and subject.wants_schematics(lowering):
            lowering.hooks.expect("schematics")
    except QuantizedIoError:
        family.enter("case")
        raise
    finally:
        subject.note_lowering(lowering, family.log.read)
    schematics = subject.schematics_from(lower_profiled) if subject.wants_schematics(lowering) else []
    subject.deliver(target, lowering, lowering.program.buffer, schematics)
