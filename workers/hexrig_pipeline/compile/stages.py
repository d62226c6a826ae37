"""Loads the case of a batch, and holds the stages of compiling it that are the same for every kind of case."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from torch.export import ExportedProgram
from torch.fx import GraphModule

from hexrig_pipeline.case.cases import Case, CaseError, load_case
from hexrig_pipeline.case.exported_cases import load_exported
from hexrig_pipeline.case.scripted_cases import KEEPS_INPUTS, ScriptedCase
from hexrig_pipeline.case.self_contained import is_self_contained, probe_case
from hexrig_pipeline.case.slips import misspelt_hooks
from hexrig_pipeline.compile.traits import note_kept
from hexrig_pipeline.messages import observations
from hexrig_pipeline.messages.definitions import ModuleDefinition
from hexrig_pipeline.messages.graphs import Graph
from hexrig_pipeline.messages.requests import CaseTask
from hexrig_pipeline.messages.tensors import Blob
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.lower import Lowering, checked_options, disable_passes
from hexrig_pipeline.qnn.quantize import is_for_training
from hexrig_pipeline.qnn.sdk_at_load import noticing_use_of_sdk
from hexrig_pipeline.qnn.targets import load_sdk
from hexrig_pipeline.reference.references import reference_graph

DROPPED_OUTPUTS = (
    "The outputs that are not tensors were left out of the program, since a phone's runner aborts on them."
)
QUANTIZED_ON_TOP = "The model has quantize or dequantize ops of its own, and the quantizer was run on top of them."


def load_module_case(definition: ModuleDefinition, batch: Batch) -> Case | ScriptedCase:
    """Loads a case of any kind that has a module."""
    return load_exported(definition, batch.exchange) if "pt2" in definition else load_case(definition)


def load_for_compiling(batch: Batch, task: CaseTask) -> Case | ScriptedCase:
    """Loads a task's case, and adds what loading showed to the batch's facts."""
    definition = task["case"]
    assert "pte" not in definition, "a ready program has no module"
    batch.family.enter("case")
    disable_passes(task["recipe"]["disabled_passes"])
    if "source" in definition:
        batch.facts["warnings"] += misspelt_hooks(definition["source"])
    with noticing_use_of_sdk():
        probe = probe_case(definition, batch.family)
        case = load_module_case(definition, batch)
    batch.facts["adjustments"] += case.adjustments
    batch.facts["self_contained"] = isinstance(case, Case) and is_self_contained(definition, case, probe)
    return case


class Stages(ABC):
    """An exported case with its recipe, as the plain and the fast path take it from stage to stage."""

    case: Case | ScriptedCase
    exported_graph: Graph
    """Of all its methods."""

    def __init__(self, batch: Batch, task: CaseTask) -> None:
        self.batch = batch
        self.recipe = task["recipe"]

    @abstractmethod
    def quantized(self, soc: str) -> Any:
        """Quantizes the case for a SoC, and adds its references to the batch's facts.

        It gives None at fp16, and for a model that is quantized already.
        """

    @abstractmethod
    def lower(
        self,
        lowering: Lowering,
        quantized: Any,
        spec: list[Any],
        before_partition: Callable[[ExportedProgram], None] | None = None,
    ) -> None:
        """Lowers what `quantized` gave. Only the fast path, which lowers just once, gives `before_partition`."""

    @abstractmethod
    def deliver(self, target: Target, lowering: Lowering, program: bytes, schematics: list[Blob | None]) -> None:
        """Reports the compile step, then runs the program if the cell asks for the emulator."""

    @abstractmethod
    def wants_schematics(self, lowering: Lowering) -> bool:
        """Tells whether the lowered graph has ops that might fuse, which is worth a second, profiled compile."""

    def frame_of(self, lowering: Lowering) -> object:
        """Gives, as JSON, what `deliver` and `note_refusals` take from a lowering besides its program."""
        return [[repr(method.encodings), [*method.refusals]] for method in lowering.methods.values()]

    def held_to(self, graph: GraphModule) -> GraphModule:
        """Gives the reference for a graph that the backend is given."""
        hook = self.case.lowering_options
        # A case's own options can make an input arrive in integers, or keep its readers on the CPU.
        is_usual = not self.recipe["cpu_ops"] and (hook is None or getattr(hook, KEEPS_INPUTS, False))
        return reference_graph(graph, self.recipe["precision"], htp_takes_inputs=is_usual)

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
        if self.case.lowering_options is None:
            return {}
        with self.batch.family.in_stage("case"):
            return checked_options(self.case.lowering_options())

    def load_sdk(self, target: Target) -> None:
        """Loads the target's SDK into this process, and adds its build id to the batch's facts."""
        with self.batch.family.in_stage("setup"):
            build_id = load_sdk(target.sdk_root, self.batch.scratch)
        self.batch.facts["toolchain"]["sdk_build_id"] = build_id

    def note_lowering(self, lowering: Lowering, log_between: Callable[[int, int], bytes]) -> None:
        """Adds the lowered graphs and the partitioner's refusals to the batch's facts."""
        self.note_graph(lowering)
        self.note_refusals(lowering, log_between)

    def note_graph(self, lowering: Lowering) -> None:
        """Adds each method's lowered graph, its partitions and its CPU nodes to the batch's facts."""
        for sentence in lowering.adjustments:
            self.batch.note_adjustment(sentence)
        self.batch.facts["warnings"] += lowering.cpu_ops.warnings() + lowering.hooks.warnings()
        store = self.batch.outbox.json_blob
        self._lowerings: dict[str, observations.Lowering] = {
            name: {
                "graph": store(method.graph) if method.graph else None,
                "partitions": method.partitions,
                "cpu_nodes": method.cpu_nodes,
                "builders": store(lowering.builders()),
                "passes": sorted(lowering.changing_passes),
                "lost": sorted(lowering.hooks.lost),
            }
            for name, method in lowering.methods.items()
        }
        self.batch.facts["lowering"] = next(iter(self._lowerings.values()))

    def note_refusals(self, lowering: Lowering, log_between: Callable[[int, int], bytes]) -> None:
        """Adds each refused node, with its part of the log, to the facts that `note_graph` began."""
        for name, method in lowering.methods.items():
            self._lowerings[name]["refusals"] = [
                {
                    "node": refusal.node,
                    "op": refusal.op,
                    "has_builder": refusal.has_builder,
                    "log": log_between(refusal.log_start, refusal.log_end).decode(errors="replace"),
                    "is_asked": refusal.is_asked,
                }
                for refusal in method.refusals.values()
            ]

    def schematics_from(self, collect: Callable[[], list[bytes | None]]) -> list[Blob | None]:
        """Runs a profiled compile in a child, and stores its schematics.

        It can fail where the ordinary compile works, and then gives none.
        """
        blob = self.batch.outbox.blob
        return self.batch.family.ask(lambda: [blob(data) if data else None for data in collect()]) or []
