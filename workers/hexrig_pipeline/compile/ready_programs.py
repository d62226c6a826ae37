"""Runs a case that is a ready .pte. Nothing is compiled, so its compile step only reads the program and arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from hexrig_pipeline.case.arrays import ArraysError, Port, read_samples
from hexrig_pipeline.case.cases import CaseError, Sample
from hexrig_pipeline.messages.definitions import ProgramCase, Recipe
from hexrig_pipeline.messages.observations import CompileObservation, Lowering
from hexrig_pipeline.messages.scripts import MAIN_METHOD
from hexrig_pipeline.messages.tensors import TensorType
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.emulate import emulate
from hexrig_pipeline.qnn.program_io import stored_inputs, tensor_types
from hexrig_pipeline.qnn.targets import load_sdk

QNN_BACKEND = "QnnBackend"


def run_ready_program(batch: Batch, definition: ProgramCase, recipe: Recipe) -> None:
    """Reports the program as each target's compile step, then runs it for those that ask for the emulator."""
    batch.family.enter("case")
    outbox, artifacts = batch.outbox, batch.exchange
    program = outbox.read(definition["pte"])
    plan = _chosen_plan(_plans(program), definition, artifacts)
    input_types, output_types = _types(plan, plan.inputs), _types(plan, plan.outputs)
    inputs, outputs = _samples(plan, definition, artifacts, batch.note_adjustment)
    if len(inputs) != len(outputs):
        raise CaseError(f"there are {len(inputs)} samples of inputs, but {len(outputs)} of outputs")
    facts: CompileObservation = {
        "program": definition["pte"],
        "method": plan.name,
        "program_outputs": output_types,
        "outputs": [{"name": f"output[{at}]", "op": "program", "position": at} for at in range(len(output_types))],
        "samples": [
            {
                "inputs": stored_inputs(given, input_types, outbox),
                "references": [{"float_value": outbox.tensor(tensor)} for tensor in expected],
            }
            for given, expected in zip(inputs, outputs, strict=True)
        ],
        "lowering": _lowering(plan),
        "self_contained": True,
        "kept": ["layout"] if any("dim_order" in each for each in (*input_types, *output_types)) else [],
    }

    def run(target: Target) -> None:
        _check_target(plan, target.soc, recipe["precision"])
        batch.family.enter("setup")
        batch.facts["toolchain"]["sdk_build_id"] = load_sdk(target.sdk_root, batch.scratch)
        batch.report_compile(target, facts)
        if target.emulate:
            emulate(batch, target, program, inputs, method=plan.name)

    for target in batch.targets:
        batch.isolated([target], partial(run, target))


def _plans(program: bytes) -> dict[str, Any]:
    try:
        return {plan.name: plan for plan in backend.deserialize_pte_binary(program).program.execution_plan}
    except Exception as error:
        raise CaseError(f"pte: this ExecuTorch can't read it; is it whole? {error}") from error


def _chosen_plan(plans: dict[str, Any], definition: ProgramCase, artifacts: Path) -> Any:
    """Picks the method that the case names, or `forward`, or the only one that the arrays fit."""
    name = definition["method"]
    if name is not None and name not in plans:
        raise CaseError(f"pte: it has no method {name}, only {', '.join(plans)}")
    if name is not None or MAIN_METHOD in plans:
        return plans[name or MAIN_METHOD]
    # A language model has many methods that only give a constant.
    working = [plan for plan in plans.values() if any(chain.instructions for chain in plan.chains)] or [*plans.values()]
    fitting = working if len(working) == 1 else [plan for plan in working if _fits(plan, definition, artifacts)]
    if len(fitting) != 1:
        raise CaseError(f"pte: it has the methods {', '.join(plan.name for plan in working)}; pick one with --method")
    return fitting[0]


def _fits(plan: Any, definition: ProgramCase, artifacts: Path) -> bool:
    try:
        _types(plan, [*plan.inputs, *plan.outputs])
        _samples(plan, definition, artifacts, lambda _: None)
    except (ArraysError, CaseError):
        return False
    return True


def _samples(
    plan: Any, definition: ProgramCase, artifacts: Path, note: Callable[[str], None]
) -> tuple[Sequence[Sample], Sequence[Sample]]:
    return (
        read_samples(artifacts / definition["inputs"]["digest"], _ports(plan, plan.inputs), "inputs", note),
        read_samples(artifacts / definition["outputs"]["digest"], _ports(plan, plan.outputs), "outputs", note),
    )


def _types(plan: Any, indices: list[int]) -> list[TensorType]:
    if not all(isinstance(plan.values[index].val, backend.Tensor) for index in indices):
        raise CaseError(f"pte: all inputs and outputs of {plan.name} must be tensors")
    return tensor_types(plan, indices)


def _ports(plan: Any, indices: list[int]) -> list[Port]:
    ports = []
    for index, each in zip(indices, tensor_types(plan, indices), strict=True):
        # A program holds only the largest sizes of a dynamic tensor, and not which of its dims may be smaller.
        is_dynamic = plan.values[index].val.shape_dynamism != backend.TensorShapeDynamism.STATIC
        shape = tuple(range(size + 1) if is_dynamic else size for size in each["shape"])
        ports.append(Port(None, getattr(torch, each["dtype"]), shape, each.get("dim_order")))
    return ports


def _lowering(plan: Any) -> Lowering:
    calls = [instruction.instr_args for chain in plan.chains for instruction in chain.instructions]
    kernels = [plan.operators[call.op_index] for call in calls if isinstance(call, backend.KernelCall)]
    backends = [plan.delegates[call.delegate_index].id for call in calls if isinstance(call, backend.DelegateCall)]
    ops = [f"{kernel.name.replace('::', '.')}.{kernel.overload or 'default'}" for kernel in kernels]
    ops += [backend for backend in backends if backend != QNN_BACKEND]
    return {"partitions": backends.count(QNN_BACKEND), "cpu_nodes": [{"node": "", "op": op} for op in ops]}


def _check_target(plan: Any, soc: str, precision: str) -> None:
    """Refuses a SoC or precision that the program was not compiled for, so that no result stands under it."""
    for delegate in plan.delegates:
        if delegate.id != QNN_BACKEND:
            continue
        options = backend.flatbuffer_to_option(delegate.compile_specs[0].value)
        if (own_soc := options.soc_info.soc_model.name) != soc:
            raise CaseError(f"pte: it was compiled for {own_soc}, not {soc}; run it with --soc {own_soc}")
        if (htp := options.backend_options.htp_options) is None:
            raise CaseError("pte: it was compiled for another QNN backend than the HTP")
        is_fp16 = htp.precision == backend.QnnExecuTorchHtpPrecision.kHtpFp16
        if is_fp16 != (precision == "fp16"):
            advice = "is fp16; run it with --precision fp16" if is_fp16 else "is quantized; give its --precision"
            raise CaseError(f"pte: it {advice}, not {precision}")
