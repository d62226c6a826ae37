"""Exports, quantizes, lowers and delivers a case that has one module and no script."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from hexrig_pipeline.case.cases import Case, CaseError, copied
from hexrig_pipeline.case.content import content_digest
from hexrig_pipeline.case.graphs import graph_data
from hexrig_pipeline.case.module_paths import RuleError
from hexrig_pipeline.case.scripted_cases import ScriptedCase, with_own_options
from hexrig_pipeline.case.structures import dataclass_sentence
from hexrig_pipeline.compile.stages import DROPPED_OUTPUTS, QUANTIZED_ON_TOP, Stages, load_for_compiling
from hexrig_pipeline.compile.traits import note_kept, note_traits
from hexrig_pipeline.messages.observations import CompileObservation
from hexrig_pipeline.messages.requests import CaseTask
from hexrig_pipeline.messages.tensors import Blob
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.bit_widths import bit_widths
from hexrig_pipeline.qnn.cpu_ops import check_cpu_ops
from hexrig_pipeline.qnn.emulate import emulate
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.program_io import stored_inputs
from hexrig_pipeline.qnn.quantize import quantize
from hexrig_pipeline.qnn.quantized_models import has_quantizing_ops, is_converted
from hexrig_pipeline.qnn.schematics import has_fusion_candidate
from hexrig_pipeline.reference.float_module import FloatReference, TwoAnswersError
from hexrig_pipeline.reference.one_method import one_method
from hexrig_pipeline.reference.references import TensorOutputs, reference_facts
from hexrig_pipeline.reference.scoring import Scorer


class Subject(Stages):
    """A case of one module that a batch compiles, exported, with its recipe and its float references."""

    case: Case

    def __init__(self, batch: Batch, task: CaseTask, loaded: Case | ScriptedCase | None = None) -> None:
        """Loads the task's case, unless it is given. Of a scripted case it takes the task's method alone."""
        super().__init__(batch, task)
        case = loaded or load_for_compiling(batch, task)
        if isinstance(case, ScriptedCase):
            self.recipe = with_own_options(self.recipe, case)
            case = one_method(case, task.get("method"))
        self._fusion_rules = task["fusion_rules"]
        definition = task["case"]
        try:
            self.floats = FloatReference(case, batch.outbox)
        except TwoAnswersError:
            note_kept(batch, "two_answers")
            raise
        batch.facts["adjustments"] += map(dataclass_sentence, self.floats.dataclasses)
        self.scorer = Scorer.of_case(case, case.metric, batch.outbox) if case.metric else None
        if self.scorer:
            batch.facts["scores"] = self.scorer.of_float(self.floats.samples)
        if not self.floats.has_only_tensors:
            if case.dynamic_shapes and "pt2" not in definition:
                raise CaseError("with dynamic_shapes(), the module must return only tensors")
            batch.note_adjustment(DROPPED_OUTPUTS)
            case = replace(case, module=TensorOutputs(case.module), program=None)
        self.case = case

        batch.family.enter("export")
        self._is_upload = "pt2" in definition
        self.exported = case.program or self._export(case)
        self.exported_graph = graph_data(self.exported)
        batch.facts["exported_graph"] = batch.outbox.json_blob(self.exported_graph)
        batch.facts["content_digest"] = content_digest(case, self.exported)
        # A case's own quantizer says that the rest of such a model is still to be quantized.
        self.comes_quantized = is_converted(self.exported) and case.quantizer is None
        note_traits(batch, case, self.exported, self.recipe, self.comes_quantized)
        if self.recipe["cpu_ops"]:
            with batch.family.in_stage("case"):
                check_cpu_ops(self.exported.graph, self.recipe["cpu_ops"])

    def _export(self, case: Case) -> ExportedProgram:
        # An upload's module takes all its tensors as one variadic parameter.
        dims = (case.dynamic_shapes,) if self._is_upload and case.dynamic_shapes else case.dynamic_shapes
        return torch.export.export(case.module, copied(case.example), dynamic_shapes=dims, strict=True)

    def _unquantized(self) -> torch.nn.Module | ExportedProgram:
        # Lowering edits a program, and the plain path may lower twice.
        return copy.deepcopy(self.exported) if self._is_upload else self.case.module

    def quantized(self, soc: str) -> GraphModule | None:
        """Quantizes the case for a SoC, and adds its references to the batch's facts.

        It gives None at fp16, and for a model that is quantized already.
        """
        graph, is_quantized = None, self.recipe["precision"] != "fp16"
        if is_quantized and not self.comes_quantized:
            self.batch.family.enter("quantize")
            note = self.batch.note_adjustment
            if has_quantizing_ops(self.exported):
                note(QUANTIZED_ON_TOP)
            try:
                graph = quantize(self.exported, self.case.calibration, self.recipe, soc, self.own_quantizer, note)
            except RuleError:
                self.batch.family.enter("case")
                raise
        elif self.recipe["module_precisions"]:
            self.batch.family.enter("case")
            raise RuleError("module_precisions can't change a model that is quantized already")
        if graph is not None or self.comes_quantized:
            self.batch.facts["bits"] = bit_widths(self.exported.graph_module if graph is None else graph)
        precision, outbox = self.recipe["precision"], self.batch.outbox
        reference = self.held_to(self.exported.module() if graph is None else graph)
        self.batch.facts |= reference_facts(self.case, self.floats, reference, is_quantized, precision, outbox)
        if self.scorer and is_quantized:
            with self.batch.family.in_stage("case"):
                self.batch.facts["scores"]["of_quantized"] = self.scorer.of_quantized(self.batch.facts["samples"])
        return graph

    def lowering_options(self) -> dict[str, Any]:
        """Gives the case's own keywords for ExecuTorch's lowering."""
        options = {"dynamic_shapes": self.case.dynamic_shapes} if self.case.dynamic_shapes else {}
        return options | super().lowering_options()

    def lower(
        self,
        lowering: Lowering,
        quantized: GraphModule | None,
        spec: list[Any],
        before_partition: Callable[[ExportedProgram], None] | None = None,
    ) -> None:
        """Lowers what `quantized` gave."""
        family = self.batch.family
        takes_export = before_partition is not None and backend.lowers_exported_programs()
        module = quantized if quantized is not None else self.exported if takes_export else self._unquantized()
        watch = before_partition or (lambda _: None)
        lowering.run(module, self.case.example, spec, self.recipe, lambda: family.log, watch, self.lowering_options())

    def wants_schematics(self, lowering: Lowering) -> bool:
        """Tells whether the lowered graph has ops that might fuse, which is worth a second, profiled compile."""
        graph = lowering.first.graph
        return bool(lowering.program and graph and has_fusion_candidate(graph, self._fusion_rules))

    def deliver(self, target: Target, lowering: Lowering, program: bytes, schematics: list[Blob | None]) -> None:
        """Reports the compile step, then runs the program if the cell asks for the emulator."""
        batch = self.batch
        inputs, outputs, encodings = lowering.program_inputs(), lowering.program_outputs(), lowering.first.encodings
        if any("dim_order" in each for each in (*inputs, *outputs)):
            note_kept(batch, "layout")
        if encodings.inputs or encodings.outputs:
            note_kept(batch, "quantized_io")
        facts: CompileObservation = {
            "program": batch.outbox.blob(program),
            "program_outputs": outputs,
            "outputs": lowering.placed(batch.facts["outputs"]),
            "lowering": batch.facts["lowering"] | {"schematics": schematics},
        }
        if encodings.inputs or any("dim_order" in each for each in inputs):
            facts["samples"] = [
                stored | {"inputs": stored_inputs(lowering.taken(sample), inputs, batch.outbox)}
                for stored, sample in zip(batch.facts["samples"], self.case.samples, strict=True)
            ]
        batch.report_compile(target, facts)
        if target.emulate:
            score = partial(self.scorer.of_program, facts["outputs"]) if self.scorer else None
            emulate(batch, target, program, map(lowering.taken, self.case.samples), score)
