"""Lowers a module with ExecuTorch's `to_edge_transform_and_lower_to_qnn`, and records what the partitioner does.

It wraps internals of ExecuTorch to do so, through `hooks`, and `disable_passes` replaces passes for the rest of the
process.
"""

import difflib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from hexrig_pipeline.case.cases import CaseError, Sample, copied
from hexrig_pipeline.case.graphs import graph_data, op_name
from hexrig_pipeline.case.module_paths import module_path
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.messages.graphs import Graph
from hexrig_pipeline.messages.observations import CpuNode, Output
from hexrig_pipeline.messages.scripts import MAIN_METHOD
from hexrig_pipeline.messages.tensors import TensorType
from hexrig_pipeline.process.children import Log
from hexrig_pipeline.process.state import SetupError
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.cpu_ops import CpuOps
from hexrig_pipeline.qnn.hooks import Hooks
from hexrig_pipeline.qnn.program_io import Encodings, as_taken, is_tagged, quantized_io, tensor_types

DELEGATE_CALL = "executorch_call_delegate"
CASE_OPTIONS = {"passes_job", "dep_table", "skip_node_id_set", "skip_node_op_set", "skip_mutable_buffer"}

T = TypeVar("T")


@dataclass(frozen=True)
class Refusal:
    """A node that the partitioner left out, with the span of the log that was printed while it decided."""

    node: str
    op: str
    has_builder: bool
    log_start: int
    log_end: int
    is_asked: bool
    """Whether the recipe keeps it on the CPU."""


class _WatchedBuilders(dict[str, Any]):
    def __init__(self, builders: dict[str, Any], used: set[str]) -> None:
        super().__init__(builders)
        self._used = used

    def __getitem__(self, op: str) -> Any:
        self._used.add(op)
        return super().__getitem__(op)


@dataclass
class LoweredMethod:
    """What a lowering showed of one method."""

    graph: Graph | None = None
    refusals: dict[str, Refusal] = field(default_factory=dict)
    partitions: int = 0
    cpu_nodes: list[CpuNode] = field(default_factory=list)
    encodings: Encodings = field(default_factory=Encodings)

    def read(self, lowered: ExportedProgram) -> None:
        """Takes the partitions, the nodes on the CPU and the encodings from the method's lowered program."""
        graphs = [module.graph for module in lowered.graph_module.modules() if isinstance(module, GraphModule)]
        calls = [node for graph in graphs for node in graph.nodes if node.op == "call_function"]
        self.partitions = sum(op_name(node) == DELEGATE_CALL for node in calls)
        self.cpu_nodes = [
            {"node": node.name, "op": op_name(node), "module": module_path(node)}
            for node in calls
            if op_name(node) not in (DELEGATE_CALL, "getitem")
        ]
        self.encodings = quantized_io(lowered)


@dataclass
class Lowering:
    """One lowering and what it showed. It is filled as it goes, so that what was seen outlives an exception."""

    methods: dict[str, LoweredMethod] = field(default_factory=lambda: {MAIN_METHOD: LoweredMethod()})
    config: Any = None
    program: Any = None
    built_ops: set[str] = field(default_factory=set)
    """The backend adds some ops, such as quantize, only after partitioning."""
    changing_passes: set[str] = field(default_factory=set)
    adjustments: list[str] = field(default_factory=list)
    cpu_ops: CpuOps = field(default_factory=CpuOps)
    hooks: Hooks = field(default_factory=Hooks)

    def run(
        self,
        module: torch.nn.Module | ExportedProgram | Mapping[str, torch.nn.Module],
        inputs: Sample | Mapping[str, Sample],
        spec: list[Any],
        recipe: Recipe,
        current_log: Callable[[], Log],
        before_partition: Callable[[ExportedProgram], None] = lambda _: None,
        options: dict[str, Any] | None = None,
    ) -> None:
        """Lowers a module, or one for each method, to a program.

        `before_partition` is called with each graph that the partitioner gets.
        """
        if isinstance(module, Mapping):
            self.methods = {name: LoweredMethod() for name in module}
        # A buffer that the delegate owns starts as whatever its memory held.
        keywords = {
            "skip_mutable_buffer": not recipe["delegate_mutable_buffers"],
            "convert_linear_to_conv2d": recipe["linear_to_conv2d"],
            **(options or {}),
        }
        is_exported = isinstance(module, ExportedProgram)
        if is_exported:
            keywords.pop("dynamic_shapes", None)
        examples = {name: copied(inputs[name]) for name in inputs} if isinstance(inputs, Mapping) else copied(inputs)
        watcher = _Watcher(self, recipe, options or {}, current_log, before_partition)
        with self.hooks.attached(
            graph=watcher.partition, refusals=watcher.support, builders=watcher.builders, passes=watcher.run_pass
        ):
            edge = backend.to_edge_transform_and_lower_to_qnn(
                module, None if is_exported else examples, spec, **keywords
            )
        for name, each in self.methods.items():
            each.read(edge.exported_program(name))
        self.hooks.expect("graph", "passes")
        if any(each.partitions for each in self.methods.values()):
            self.hooks.expect("refusals", "builders")
        elif any(each.cpu_nodes for each in self.methods.values()):
            self.hooks.expect("refusals")
        if recipe["cpu_ops"] and "graph" in self.hooks.lost:
            raise SetupError(f"cpu_ops can't be applied, since QnnPartitioner.partition {self.hooks.lost['graph']}")
        self.config = _config_for([*map(edge.exported_program, self.methods)], recipe)
        self.program = edge.to_executorch(self.config)

    @property
    def first(self) -> LoweredMethod:
        """Gives the first method, which is most programs' only one."""
        return next(iter(self.methods.values()))

    def builders(self) -> dict[str, bool]:
        """Tells, for each op that has a builder, whether a lowered graph contains it."""
        graphs = [method.graph for method in self.methods.values() if method.graph]
        ops = self.built_ops | {node["op"] for graph in graphs for node in graph["nodes"]}
        return {op: op in ops for op in backend.ops_with_builders()}

    def program_inputs(self, method: str = MAIN_METHOD) -> list[TensorType]:
        """Gives the type of each of a method's inputs."""
        return tensor_types(plan := self._plan(method), plan.inputs)

    def program_outputs(self, method: str = MAIN_METHOD) -> list[TensorType]:
        """Gives the type of each of a method's outputs, which include mutated inputs."""
        return tensor_types(plan := self._plan(method), plan.outputs)

    def _plan(self, method: str) -> Any:
        return next(plan for plan in self.program.executorch_program.execution_plan if plan.name == method)

    def placed(self, outputs: list[Output], method: str = MAIN_METHOD) -> list[Output]:
        """Gives a module's outputs with their positions in the method, and their encodings if they leave it so."""
        count, encodings = len(self.program_outputs(method)), self.methods[method].encodings.outputs
        placed = [output.copy() for output in outputs]
        # Mutated inputs come before the module's own outputs.
        for from_the_end, output in enumerate(placed, -len(placed)):
            output["position"] = count + from_the_end
            if encoding := encodings.get(from_the_end):
                output["stored_as"] = encoding
        return placed

    def taken(self, sample: Sample) -> Sample:
        """Gives one of the module's samples as a program of one method takes it."""
        return as_taken(sample, self.program_inputs(), self.first.encodings.inputs)


class _Watcher:
    """Fills a lowering from the calls that ExecuTorch makes. Each method is given the function that it wraps."""

    def __init__(
        self,
        lowering: Lowering,
        recipe: Recipe,
        options: dict[str, Any],
        current_log: Callable[[], Log],
        before_partition: Callable[[ExportedProgram], None],
    ) -> None:
        self._lowering, self._recipe, self._options = lowering, recipe, options
        self._current_log, self._before_partition = current_log, before_partition
        self._reading = lowering.hooks.reading
        self._method = lowering.first
        self._partitioners: list[Any] = []
        self._on_cpu: set[str] = set()

    def partition(self, partition: Callable[..., Any], partitioner: Any, *arguments: Any, **keywords: Any) -> Any:
        program = None
        with self._reading("graph"):
            program = _first(ExportedProgram, arguments, keywords)
            self._begin_method(partitioner, program)
        if program is None:
            return partition(partitioner, *arguments, **keywords)
        self._before_partition(program)
        try:
            result = partition(partitioner, *arguments, **keywords)
            with self._reading("graph"):
                program = result.tagged_exported_program
            return result
        finally:
            # If a builder raised, it was on a node of this graph.
            with self._reading("graph"):
                self._method.graph = self._method.graph or graph_data(program)

    def _begin_method(self, partitioner: Any, program: ExportedProgram) -> None:
        lowering, recipe = self._lowering, self._recipe
        # Each method has a partitioner of its own, and they take turns in the methods' order.
        if partitioner not in self._partitioners:
            self._partitioners.append(partitioner)
        self._method = list(lowering.methods.values())[self._partitioners.index(partitioner)]
        lowering.adjustments = lowering.adjustments or list(_adjustments_of_buffers(program, recipe, self._options))
        if recipe["cpu_ops"]:
            self._on_cpu = lowering.cpu_ops.nodes_of(program.graph, recipe["cpu_ops"])
            partitioner.skip_node_id_set = self._on_cpu.union(self._options.get("skip_node_id_set") or ())

    def support(self, is_supported: Callable[..., Any], checker: Any, *arguments: Any, **keywords: Any) -> Any:
        start = self._current_log().position()
        supported = is_supported(checker, *arguments, **keywords)
        with self._reading("refusals"):
            if not supported and (node := _first(Node, arguments, keywords)).op == "call_function":
                op, end, is_asked = op_name(node), self._current_log().position(), node.name in self._on_cpu
                refusal = Refusal(node.name, op, op in checker.node_visitors, start, end, is_asked)
                self._method.refusals[node.name] = refusal
        return supported

    def builders(self, find_builders: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        builders = find_builders(*arguments, **keywords)
        if type(builders) is dict:
            return _WatchedBuilders(builders, self._lowering.built_ops)
        self._lowering.hooks.lost["builders"] = "gives no dict"
        return builders

    def run_pass(self, run: Callable[..., Any], itself: Any, module: GraphModule) -> Any:
        """Notes each of the backend's passes that changes a graph's ops. Their own word is no guide."""
        if not type(itself).__module__.startswith(backend.passes.__name__):
            return run(itself, module)
        before = [node.target for node in module.graph.nodes]
        result = run(itself, module)
        with self._reading("passes"):
            if before != [node.target for node in (result.graph_module if result else module).graph.nodes]:
                self._lowering.changing_passes.add(type(itself).__name__)
        return result


def _first(kind: type[T], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> T:
    for each in (*arguments, *keywords.values()):
        if isinstance(each, kind):
            return each
    raise TypeError(f"it is given no {kind.__name__}")


def _adjustments_of_buffers(program: ExportedProgram, recipe: Recipe, options: dict[str, Any]) -> Iterator[str]:
    if program.graph_signature.buffers_to_mutate and not recipe["delegate_mutable_buffers"]:
        kept_out = (
            "" if "skip_mutable_buffer" in options else "kept them out of the delegate (skip_mutable_buffer) and "
        )
        yield (
            f"The module updates buffers, and hexrig {kept_out}stored their first values in the program"
            " (InitializedMutableBufferPass). The option delegate_mutable_buffers tests ExecuTorch's default."
        )


def checked_options(options: object) -> dict[str, Any]:
    """Returns what a case's `lowering_options()` gave, or raises CaseError if a case may not give that."""
    if not isinstance(options, dict):
        raise CaseError(f"lowering_options() must give a dict, not {type(options).__name__}")
    if unknown := sorted(options.keys() - CASE_OPTIONS):
        raise CaseError(f"lowering_options() gives {unknown[0]}; it can give {', '.join(sorted(CASE_OPTIONS))}")
    return options


def backend_config() -> Any:
    """Gives the settings with which a program holds the first values of the buffers that it updates."""
    return backend.ExecutorchBackendConfig(passes=[backend.InitializedMutableBufferPass([""])])


def _config_for(lowered: list[ExportedProgram], recipe: Recipe) -> Any:
    """Gives the settings with which a lowered program is emitted: ExecuTorch's own, unless it needs others."""
    updates_buffers = any(each.graph_signature.buffers_to_mutate for each in lowered)
    needs_first_values = updates_buffers and not recipe["delegate_mutable_buffers"]
    config = backend_config() if needs_first_values else backend.ExecutorchBackendConfig()
    if any(is_tagged(node) for each in lowered for node in each.graph.nodes):
        # Without it the program declares floats where the delegate reads and writes integers.
        config.passes = [*config.passes, backend.passes.BuildQuantIo()]
    if recipe["shared_buffer"]:
        # The runner provides this memory. A program that plans its own would copy into it.
        config.memory_planning_pass = backend.MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    return config


def disable_passes(names: list[str]) -> None:
    """Makes these passes of the QNN backend do nothing, in whichever of its pipelines they stand."""
    known = {name: value for name, value in vars(backend.passes).items() if hasattr(value, "call")}
    for name in names:
        if name not in known:
            nearest = ", ".join(difflib.get_close_matches(name, known, cutoff=0.4))
            raise CaseError(f"disabled_passes: this ExecuTorch has no pass {name}; nearest: {nearest}")
        known[name].call = lambda _, graph_module: backend.PassResult(graph_module, False)
