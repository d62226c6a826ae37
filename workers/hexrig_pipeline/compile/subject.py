"""Loads and exports the case of a batch, and holds the stages that the plain and the fast path share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule

from hexrig_pipeline.case.cases import CaseError, copied, load_case
from hexrig_pipeline.case.exported_cases import load_exported
from hexrig_pipeline.case.graphs import graph_data
from hexrig_pipeline.case.self_contained import is_self_contained, probe_case
from hexrig_pipeline.messages.observations import CompileObservation
from hexrig_pipeline.messages.requests import CaseTask
from hexrig_pipeline.messages.tensors import Blob
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.emulate import emulate
from hexrig_pipeline.qnn.lower import Lowering, checked_options, disable_passes
from hexrig_pipeline.qnn.quantize import quantize
from hexrig_pipeline.qnn.schematics import has_fusion_candidate
from hexrig_pipeline.qnn.targets import load_sdk
from hexrig_pipeline.reference.float_module import FloatReference, TwoAnswersError
from hexrig_pipeline.reference.references import TensorOutputs, reference_facts, reference_graph


class Subject:
    """The case that a batch compiles, loaded and exported, with its recipe and its float references."""

    def __init__(self, batch: Batch, task: CaseTask) -> None:
        self.batch = batch
        self.recipe = task["recipe"]
        self._fusion_rules = task["fusion_rules"]
        definition = task["case"]
        assert "pte" not in definition, "a ready program has no module"

        batch.family.enter("case")
        disable_passes(self.recipe["disabled_passes"])
        probe = probe_case(definition, batch.family)
        case = load_exported(definition, batch.exchange) if "pt2" in definition else load_case(definition)
        batch.facts["self_contained"] = is_self_contained(definition, case, probe)
        try:
            self._floats = FloatReference(case, batch.outbox)
        except TwoAnswersError:
            batch.facts["kept"].append("two_answers")
            raise
        if case.dynamic_shapes and not self._floats.has_only_tensors:
            raise CaseError("with dynamic_shapes(), the module must return only tensors")
        self.case = case if self._floats.has_only_tensors else replace(case, module=TensorOutputs(case.module))

        batch.family.enter("export")
        self.exported = torch.export.export(
            self.case.module, copied(case.samples[0]), dynamic_shapes=case.dynamic_shapes, strict=True
        )
        self.exported_graph = graph_data(self.exported)
        batch.facts["exported_graph"] = batch.outbox.json_blob(self.exported_graph)

    def quantized(self, soc: str) -> GraphModule | None:
        """Quantizes the case for a SoC, and adds its references to the batch's facts. At fp16 it gives None."""
        graph = None
        if self.recipe["precision"] != "fp16":
            self.batch.family.enter("quantize")
            graph = quantize(self.exported, self.case.calibration, self.recipe, soc, self._own_quantizer)
        precision, outbox = self.recipe["precision"], self.batch.outbox
        reference = reference_graph(self.exported.module() if graph is None else graph, precision)
        self.batch.facts |= reference_facts(self.case, self._floats, reference, graph is not None, precision, outbox)
        return graph

    def _own_quantizer(self, standard: Any) -> Any:
        if self.case.quantizer is None:
            return standard
        with self.batch.family.in_stage("case"):
            quantizer = self.case.quantizer(standard)
            if not hasattr(quantizer, "annotate"):
                raise CaseError(f"quantizer() must give a quantizer, not {type(quantizer).__name__}")
        return quantizer

    def lowering_options(self) -> dict[str, Any]:
        """Gives the case's own keywords for ExecuTorch's lowering."""
        options = {"dynamic_shapes": self.case.dynamic_shapes} if self.case.dynamic_shapes else {}
        if self.case.lowering_options is None:
            return options
        with self.batch.family.in_stage("case"):
            return options | checked_options(self.case.lowering_options())

    def load_sdk(self, target: Target) -> None:
        """Loads the target's SDK into this process, and adds its build id to the batch's facts."""
        with self.batch.family.in_stage("setup"):
            build_id = load_sdk(target.sdk_root, self.batch.scratch)
        self.batch.facts["toolchain"]["sdk_build_id"] = build_id

    def wants_schematics(self, lowering: Lowering) -> bool:
        """Tells whether the lowered graph has ops that might fuse, which is worth a second, profiled compile."""
        return bool(lowering.program and lowering.graph and has_fusion_candidate(lowering.graph, self._fusion_rules))

    def note_lowering(self, lowering: Lowering, log_between: Callable[[int, int], bytes]) -> None:
        """Adds the lowered graph and the partitioner's refusals to the batch's facts."""
        self.note_graph(lowering)
        self.note_refusals(lowering, log_between)

    def note_graph(self, lowering: Lowering) -> None:
        """Adds the lowered graph, its partitions and its CPU nodes to the batch's facts."""
        self.batch.facts["lowering"] = {
            "graph": self.batch.outbox.json_blob(lowering.graph) if lowering.graph else None,
            "partitions": lowering.partitions,
            "cpu_nodes": lowering.cpu_nodes,
            "builders": self.batch.outbox.json_blob(lowering.builders()),
        }

    def note_refusals(self, lowering: Lowering, log_between: Callable[[int, int], bytes]) -> None:
        """Adds each refused node, with its part of the log, to the facts that `note_graph` began."""
        self.batch.facts["lowering"]["refusals"] = [
            {
                "node": refusal.node,
                "op": refusal.op,
                "has_builder": refusal.has_builder,
                "log": log_between(refusal.log_start, refusal.log_end).decode(errors="replace"),
            }
            for refusal in lowering.refusals.values()
        ]

    def deliver(self, target: Target, lowering: Lowering, program: bytes, schematics: list[Blob | None]) -> None:
        """Reports the compile step, then runs the program if the cell asks for the emulator."""
        batch = self.batch
        program_outputs = lowering.program_outputs()
        # Mutated inputs come before the module's own outputs.
        first = len(program_outputs) - len(batch.facts["outputs"])
        facts: CompileObservation = {
            "program": batch.outbox.blob(program),
            "program_outputs": program_outputs,
            "outputs": [output | {"position": first + output["position"]} for output in batch.facts["outputs"]],
            "lowering": batch.facts["lowering"] | {"schematics": schematics},
        }
        batch.report_compile(target, facts)
        if target.emulate:
            emulate(batch, target, program, self.case.samples)

    def schematics_from(self, collect: Callable[[], list[bytes | None]]) -> list[Blob | None]:
        """Runs a profiled compile in a child, and stores its schematics.

        It can fail where the ordinary compile works, and then gives none.
        """
        blob = self.batch.outbox.blob
        return self.batch.family.ask(lambda: [blob(data) if data else None for data in collect()]) or []
