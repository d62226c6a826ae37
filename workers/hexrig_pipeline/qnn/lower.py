"""Lowers a module with ExecuTorch's `to_edge_transform_and_lower_to_qnn`, and records what the partitioner does.

It patches internals of ExecuTorch to do so: the partitioner, its check of each node and the lookup of op builders are
wrapped while it lowers, and `disable_passes` replaces passes for the rest of the process. A new release of ExecuTorch
may move any of them.
"""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
from executorch.backends.qualcomm import _passes, qnn_preprocess
from executorch.backends.qualcomm.builders import node_visitor_manager
from executorch.backends.qualcomm.partition.qnn_partitioner import QnnOperatorSupport, QnnPartitioner
from executorch.backends.qualcomm.utils.utils import to_edge_transform_and_lower_to_qnn
from executorch.exir import ExecutorchBackendConfig
from executorch.exir.pass_base import PassResult
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.exir.tensor import get_scalar_type
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from hexrig_pipeline.case.cases import CaseError, Sample, copied
from hexrig_pipeline.case.graphs import graph_data, op_name
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.messages.graphs import Graph
from hexrig_pipeline.messages.observations import CpuNode
from hexrig_pipeline.messages.tensors import TensorType
from hexrig_pipeline.process.children import Log
from hexrig_pipeline.process.outbox import dtype_name

DELEGATE_CALL = "executorch_call_delegate"
CASE_OPTIONS = {"passes_job", "dep_table", "skip_node_id_set", "skip_node_op_set", "skip_mutable_buffer"}


@dataclass(frozen=True)
class Refusal:
    """A node that the partitioner left out, with the span of the log that was printed while it decided."""

    node: str
    op: str
    has_builder: bool
    log_start: int
    log_end: int


class _WatchedBuilders(dict[str, Any]):
    def __init__(self, builders: dict[str, Any], used: set[str]) -> None:
        super().__init__(builders)
        self._used = used

    def __getitem__(self, op: str) -> Any:
        self._used.add(op)
        return super().__getitem__(op)


@dataclass
class Lowering:
    """One lowering and what it showed. It is filled as it goes, so that what was seen outlives an exception."""

    graph: Graph | None = None
    refusals: dict[str, Refusal] = field(default_factory=dict)
    partitions: int = 0
    cpu_nodes: list[CpuNode] = field(default_factory=list)
    program: Any = None
    built_ops: set[str] = field(default_factory=set)
    """The backend adds some ops, such as quantize, only after partitioning."""

    def run(
        self,
        module: torch.nn.Module | ExportedProgram,
        inputs: Sample,
        spec: list[Any],
        recipe: Recipe,
        current_log: Callable[[], Log],
        before_partition: Callable[[ExportedProgram], None] = lambda _: None,
        options: dict[str, Any] | None = None,
    ) -> None:
        """Lowers the module to a program. `before_partition` is called with each graph that the partitioner gets."""
        partition, is_node_supported = QnnPartitioner.partition, QnnOperatorSupport.is_node_supported

        def watched_partition(partitioner: Any, program: ExportedProgram) -> Any:
            before_partition(program)
            try:
                result = partition(partitioner, program)
            except Exception:
                # A builder raised, on a node of this graph.
                self.graph = self.graph or graph_data(program)
                raise
            self.graph = self.graph or graph_data(result.tagged_exported_program)
            return result

        def watched_support(checker: Any, modules: Any, node: Node) -> Any:
            start = current_log().position()
            supported = is_node_supported(checker, modules, node)
            if not supported and node.op == "call_function":
                op, end = op_name(node), current_log().position()
                self.refusals[node.name] = Refusal(node.name, op, op in checker.node_visitors, start, end)
            return supported

        def watched_builders(*args: Any, **kwargs: Any) -> dict[str, Any]:
            return _WatchedBuilders(node_visitor_manager.get_node_visitors(*args, **kwargs), self.built_ops)

        # A buffer that the delegate owns starts as whatever its memory held.
        keywords = {"skip_mutable_buffer": True, "convert_linear_to_conv2d": recipe["linear_to_conv2d"]}
        with (
            patch.object(qnn_preprocess, "get_node_visitors", watched_builders, create=True),
            patch.object(QnnPartitioner, "partition", watched_partition),
            patch.object(QnnOperatorSupport, "is_node_supported", watched_support),
        ):
            edge = to_edge_transform_and_lower_to_qnn(
                module,
                None if isinstance(module, ExportedProgram) else copied(inputs),
                spec,
                **keywords | (options or {}),
            )
        self._count(edge.exported_program().graph_module)
        self.program = edge.to_executorch(backend_config())

    def _count(self, root: GraphModule) -> None:
        graphs = [module.graph for module in root.modules() if isinstance(module, GraphModule)]
        calls = [node for graph in graphs for node in graph.nodes if node.op == "call_function"]
        self.partitions = sum(op_name(node) == DELEGATE_CALL for node in calls)
        self.cpu_nodes = [
            {"node": node.name, "op": op_name(node)}
            for node in calls
            if op_name(node) not in (DELEGATE_CALL, "getitem")
        ]

    def builders(self) -> dict[str, bool]:
        """Tells, for each op that has a builder, whether the lowered graph contains it."""
        ops = self.built_ops | {node["op"] for node in (self.graph["nodes"] if self.graph else ())}
        return {op: op in ops for op in sorted(getattr(node_visitor_manager, "_node_visitor_dict", ()))}

    def program_outputs(self) -> list[TensorType]:
        """Gives the dtype and shape of each of the program's outputs, which include mutated inputs."""
        return output_types(self.program.executorch_program.execution_plan[0])


def output_types(plan: Any) -> list[TensorType]:
    """Gives the dtype and shape of each output of a method's execution plan."""
    tensors = [plan.values[index].val for index in plan.outputs]
    return [{"dtype": dtype_name(get_scalar_type(t.scalar_type)), "shape": list(t.sizes)} for t in tensors]


def checked_options(options: object) -> dict[str, Any]:
    """Returns what a case's `lowering_options()` gave, or raises CaseError if a case may not give that."""
    if not isinstance(options, dict):
        raise CaseError(f"lowering_options() must give a dict, not {type(options).__name__}")
    if unknown := sorted(options.keys() - CASE_OPTIONS):
        raise CaseError(f"lowering_options() gives {unknown[0]}; it can give {', '.join(sorted(CASE_OPTIONS))}")
    return options


def backend_config() -> Any:
    """Gives the settings with which every program is emitted."""
    # Without this pass a program does not hold the first value of a buffer that it updates.
    return ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])])


def disable_passes(names: list[str]) -> None:
    """Makes these passes of the QNN backend do nothing, in whichever of its pipelines they stand."""
    known = {name: value for name, value in vars(_passes).items() if hasattr(value, "call")}
    for name in names:
        if name not in known:
            nearest = ", ".join(difflib.get_close_matches(name, known, cutoff=0.4))
            raise CaseError(f"disabled_passes: this ExecuTorch has no pass {name}; nearest: {nearest}")
        known[name].call = lambda _, graph_module: PassResult(graph_module, False)
