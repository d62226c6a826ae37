"""Exports, quantizes, lowers and delivers a case that has several methods, or a script of calls."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from hexrig_pipeline.case.cases import CaseError, copied
from hexrig_pipeline.case.content import scripted_digest
from hexrig_pipeline.case.graphs import graph_data
from hexrig_pipeline.case.module_paths import RuleError
from hexrig_pipeline.case.scripted_cases import ScriptedCase, with_own_options
from hexrig_pipeline.case.structures import dataclass_sentence
from hexrig_pipeline.compile.stages import DROPPED_OUTPUTS, QUANTIZED_ON_TOP, Stages
from hexrig_pipeline.messages.observations import CompiledMethod, CompileObservation
from hexrig_pipeline.messages.requests import CaseTask
from hexrig_pipeline.messages.tensors import Blob
from hexrig_pipeline.process.memory import give_back_memory
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.bit_widths import bit_widths
from hexrig_pipeline.qnn.cpu_ops import check_cpu_ops
from hexrig_pipeline.qnn.emulate import emulate
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.program_io import QuantizedIoError
from hexrig_pipeline.qnn.program_scripts import ProgramScript, read_script
from hexrig_pipeline.qnn.quantize_methods import quantize_methods
from hexrig_pipeline.qnn.quantized_caches import with_tags
from hexrig_pipeline.qnn.quantized_models import has_quantizing_ops, is_converted
from hexrig_pipeline.qnn.weight_sizes import weight_bytes
from hexrig_pipeline.reference.float_methods import FloatMethods
from hexrig_pipeline.reference.references import TensorOutputs
from hexrig_pipeline.reference.script_references import ScriptReferences
from hexrig_pipeline.reference.script_scoring import ScriptScorer
from hexrig_pipeline.scripts import ScriptError

NODES_IN_ONE_TIME_LIMIT = 2000


class ScriptedSubject(Stages):
    """A scripted case that a batch compiles, exported, with its recipe and its float references.

    Each method of a stage, and each call of a script, gets the whole of the stage's time limit. ExecuTorch takes all
    methods through its passes in one call, so that limit grows with their nodes.
    """

    case: ScriptedCase

    def __init__(self, batch: Batch, task: CaseTask, case: ScriptedCase) -> None:
        super().__init__(batch, task)
        self.case = case
        batch.facts["methods"] = [{"name": name} for name in case.modules]
        self._floats = FloatMethods(case)
        self._float_samples, self._float_tokens = self._floats.stored(batch.outbox, self._begin_part)
        batch.facts["adjustments"] += map(dataclass_sentence, self._floats.dataclasses)
        self._scorer = ScriptScorer(case, self._floats.frames, batch.outbox) if case.metric or case.text else None
        if self._scorer:
            batch.facts["scores"] = self._scorer.of_float(self._float_samples, self._float_tokens)
        self.recipe = with_own_options(self.recipe, case)

        self._modules = dict(case.modules)
        self._examples = {name: self._floats.examples[name] for name in case.modules}
        for name in (name for name in case.modules if self._floats.frames[name].fixed):
            batch.note_adjustment(DROPPED_OUTPUTS)
            self._modules[name] = TensorOutputs(case.modules[name])
        self._exported = {name: self._export(name) for name in case.modules}
        graphs = {name: graph_data(program) for name, program in self._exported.items()}
        self.exported_graph = {"nodes": [node for graph in graphs.values() for node in graph["nodes"]]}
        batch.family.allow(math.ceil(len(self.exported_graph["nodes"]) / NODES_IN_ONE_TIME_LIMIT))
        self._exported_graphs = {name: batch.outbox.json_blob(graph) for name, graph in graphs.items()}
        batch.facts["exported_graph"] = next(iter(self._exported_graphs.values()))
        batch.facts["content_digest"] = scripted_digest(case, self._exported)
        with batch.family.in_stage("case"):
            for program in self._exported.values() if self.recipe["cpu_ops"] else ():
                check_cpu_ops(program.graph, self.recipe["cpu_ops"])
            self._comes_quantized = self._is_quantized_already()
        give_back_memory()

    def _export(self, name: str) -> ExportedProgram:
        self.batch.family.enter("export")
        return torch.export.export(self._modules[name], copied(self._examples[name]), strict=True)

    def _is_quantized_already(self) -> bool:
        converted = [name for name, program in self._exported.items() if is_converted(program)]
        if self.case.quantizer or not converted:
            return False
        if len(converted) < len(self._exported):
            raise CaseError(f"{converted[0]} is quantized already, so all the other methods must be too")
        if self.recipe["precision"] == "fp16" or self.recipe["module_precisions"]:
            raise CaseError(
                "the methods are quantized already; run them at their own precision, with no other for a module"
            )
        return True

    def _begin_part(self) -> None:
        self.batch.family.enter(self.batch.family.stage)

    @contextmanager
    def _blaming_the_case(self) -> Iterator[None]:
        try:
            yield
        except (RuleError, ScriptError, QuantizedIoError):
            self.batch.family.enter("case")
            raise

    def quantized(self, soc: str) -> dict[str, GraphModule] | None:
        """Quantizes the methods for a SoC, and follows the script with what the backend is held to."""
        batch, precision, graphs = self.batch, self.recipe["precision"], None
        if precision != "fp16" and not self._comes_quantized:
            batch.family.enter("quantize")
            if any(map(has_quantizing_ops, self._exported.values())):
                batch.note_adjustment(QUANTIZED_ON_TOP)
            with self._blaming_the_case():
                hooks = self.own_quantizer, batch.note_adjustment, self._begin_part
                graphs = quantize_methods(self.case, self._exported, self.recipe, soc, *hooks)
        given = graphs or {name: program.module() for name, program in self._exported.items()}
        if precision != "fp16":
            batch.facts["bits"] = bit_widths(next(iter(given.values())))
        self._weight_bytes, batch.facts["distinct_weight_bytes"] = weight_bytes(given)

        self._references = ScriptReferences(self.case.script, self._float_samples, batch.outbox, self._begin_part)
        held_to = {name: self.held_to(graph) for name, graph in given.items()}
        self._references.add(held_to, self._floats.names, precision, self._float_tokens)
        if self._scorer and precision != "fp16":
            with batch.family.in_stage("case"):
                scores = self._scorer.of_quantized(self._references.samples, self._references.tokens)
            batch.facts["scores"]["of_quantized"] = scores
        return graphs

    def lower(
        self,
        lowering: Lowering,
        quantized: dict[str, GraphModule] | None,
        spec: list[Any],
        before_partition: Callable[[ExportedProgram], None] | None = None,
    ) -> None:
        """Lowers what `quantized` gave, as one program."""
        family = self.batch.family
        counts = {name: (len(inputs), len(self._floats.names[name])) for name, inputs in self._examples.items()}
        options = with_tags(self.lowering_options(), self.case.script, counts)

        def begin_method(program: ExportedProgram) -> None:
            self._begin_part()
            give_back_memory()
            if before_partition:
                before_partition(program)

        modules = quantized or self._modules
        give_back_memory()
        lowering.run(modules, self._examples, spec, self.recipe, lambda: family.log, begin_method, options)
        give_back_memory()

    def wants_schematics(self, lowering: Lowering) -> bool:
        """Gives False: fusion is not read from a program with a script."""
        return False

    def deliver(self, target: Target, lowering: Lowering, program: bytes, schematics: list[Blob | None]) -> None:
        """Reports the compile step, then follows the script on the emulator if the cell asks for that."""
        batch, calls = self.batch, self.case.script.calls
        outputs = {name: lowering.placed(own, name) for name, own in self._references.outputs.items()}
        with self._blaming_the_case():
            script = ProgramScript(self.case.script, lowering, outputs, batch.outbox).message()
        samples = list(zip(calls, self._references.samples, strict=True))
        methods: list[CompiledMethod] = [
            {
                "name": name,
                "exported_graph": self._exported_graphs[name],
                "lowering": self._lowerings[name],
                "program_outputs": lowering.program_outputs(name),
                "outputs": outputs[name],
                "samples": [sample for call, sample in samples if call.method == name],
                "weight_bytes": self._weight_bytes[name],
            }
            for name in outputs
        ]
        facts: CompileObservation = {"program": batch.outbox.blob(program), "script": script, "methods": methods}
        batch.report_compile(target, facts)
        if target.emulate:
            score = partial(self._scorer.of_program, outputs) if self._scorer else None
            emulate(batch, target, program, read_script(script, batch.outbox), score)
