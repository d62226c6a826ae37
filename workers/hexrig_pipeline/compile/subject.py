"""Loads and exports the case of a batch, and holds the stages that the plain and the fast path share."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from hexrig_pipeline.case.cases import Case, CaseError, copied, load_case
from hexrig_pipeline.case.content import content_digest
from hexrig_pipeline.case.exported_cases import load_exported
from hexrig_pipeline.case.graphs import graph_data
from hexrig_pipeline.case.module_paths import RuleError
from hexrig_pipeline.case.self_contained import is_self_contained, probe_case
from hexrig_pipeline.case.slips import misspelt_hooks
from hexrig_pipeline.case.structures import dataclass_sentence
from hexrig_pipeline.compile.traits import note_kept, note_traits
from hexrig_pipeline.messages.definitions import ModuleDefinition
from hexrig_pipeline.messages.observations import CompileObservation
from hexrig_pipeline.messages.requests import CaseTask
from hexrig_pipeline.messages.tensors import Blob
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.bit_widths import bit_widths
from hexrig_pipeline.qnn.cpu_ops import check_cpu_ops
from hexrig_pipeline.qnn.emulate import emulate
from hexrig_pipeline.qnn.lower import Lowering, checked_options, disable_passes
from hexrig_pipeline.qnn.program_io import stored_inputs
from hexrig_pipeline.qnn.quantize import is_for_training, quantize
from hexrig_pipeline.qnn.quantized_models import has_quantizing_ops, is_converted
from hexrig_pipeline.qnn.schematics import has_fusion_candidate
from hexrig_pipeline.qnn.sdk_at_load import noticing_use_of_sdk
from hexrig_pipeline.qnn.targets import load_sdk
from hexrig_pipeline.reference.float_module import FloatReference, TwoAnswersError
from hexrig_pipeline.reference.references import TensorOutputs, reference_facts, reference_graph
from hexrig_pipeline.reference.scoring import Scorer

DROPPED_OUTPUTS = (
    "The outputs that are not tensors were left out of the program, since a phone's runner aborts on them."
)
QUANTIZED_ON_TOP = "The model has quantize or dequantize ops of its own, and the quantizer was run on top of them."


def load_module_case(definition: ModuleDefinition, batch: Batch) -> Case:
    """Loads a case of any kind that has a module."""
    return load_exported(definition, batch.exchange) if "pt2" in definition else load_case(definition)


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
        if "source" in definition:
            batch.facts["warnings"] += misspelt_hooks(definition["source"])
        with noticing_use_of_sdk():
            probe = probe_case(definition, batch.family)
            case = load_module_case(definition, batch)
        batch.facts["adjustments"] += case.adjustments
        batch.facts["self_contained"] = is_self_contained(definition, case, probe)
        try:
            self.floats = FloatReference(case, batch.outbox)
        except TwoAnswersError:
            note_kept(batch, "two_answers")
            raise
        batch.facts["adjustments"] += map(dataclass_sentence, self.floats.dataclasses)
        self.scorer = Scorer(case, case.metric, batch.outbox) if case.metric else None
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

    def unquantized(self) -> torch.nn.Module | ExportedProgram:
        """Gives what to lower where `quantized` gives None: the module, or a copy of an uploaded program."""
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
        reference = reference_graph(self.exported.module() if graph is None else graph, precision)
        self.batch.facts |= reference_facts(self.case, self.floats, reference, is_quantized, precision, outbox)
        if self.scorer and is_quantized:
            with self.batch.family.in_stage("case"):
                self.batch.facts["scores"]["of_quantized"] = self.scorer.of_quantized(self.batch.facts["samples"])
        return graph

    def own_quantizer(self, standard: Any) -> Any:
        """Gives the quantizer to use: what the case's `quantizer()` makes of the recipe's, or else that one."""
        if self.case.quantizer is None:
            return standard
        with self.batch.family.in_stage("case"):
            quantizer = self.case.quantizer(standard)
            if not hasattr(quantizer, "annotate"):
                raise CaseError(f"quantizer() must give a quantizer, not {type(quantizer).__name__}")
        if is_for_training(quantizer):
            note_kept(self.batch, "quantization")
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
        for sentence in lowering.adjustments:
            self.batch.note_adjustment(sentence)
        self.batch.facts["warnings"] += lowering.cpu_ops.warnings()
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
                "is_asked": refusal.is_asked,
            }
            for refusal in lowering.refusals.values()
        ]

    def deliver(self, target: Target, lowering: Lowering, program: bytes, schematics: list[Blob | None]) -> None:
        """Reports the compile step, then runs the program if the cell asks for the emulator."""
        batch = self.batch
        inputs, outputs, encodings = lowering.program_inputs(), lowering.program_outputs(), lowering.encodings
        if any("dim_order" in each for each in (*inputs, *outputs)):
            note_kept(batch, "layout")
        if encodings.inputs or encodings.outputs:
            note_kept(batch, "quantized_io")
        facts: CompileObservation = {
            "program": batch.outbox.blob(program),
            "program_outputs": outputs,
            "outputs": [output.copy() for output in batch.facts["outputs"]],
            "lowering": batch.facts["lowering"] | {"schematics": schematics},
        }
        # Mutated inputs come before the module's own outputs.
        for from_the_end, output in enumerate(facts["outputs"], -len(facts["outputs"])):
            output["position"] = len(outputs) + from_the_end
            if encoding := encodings.outputs.get(from_the_end):
                output["stored_as"] = encoding
        if encodings.inputs or any("dim_order" in each for each in inputs):
            facts["samples"] = [
                stored | {"inputs": stored_inputs(lowering.taken(sample), inputs, batch.outbox)}
                for stored, sample in zip(batch.facts["samples"], self.case.samples, strict=True)
            ]
        batch.report_compile(target, facts)
        if target.emulate:
            score = partial(self.scorer.of_program, facts["outputs"]) if self.scorer else None
            emulate(batch, target, program, map(lowering.taken, self.case.samples), score)

    def schematics_from(self, collect: Callable[[], list[bytes | None]]) -> list[Blob | None]:
        """Runs a profiled compile in a child, and stores its schematics.

        It can fail where the ordinary compile works, and then gives none.
        """
        blob = self.batch.outbox.blob
        return self.batch.family.ask(lambda: [blob(data) if data else None for data in collect()]) or []
