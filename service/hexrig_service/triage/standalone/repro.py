"""Reproduces one result with only torch and ExecuTorch. Its settings are in repro.json, and REPORT.md has the rest.

It exits with 0 if all is well, with 2 if it can't tell, and otherwise while the fault is there.
With a folder as its argument, it judges the outputs that phone.sh left there instead of the emulator's.
"""

import copy
import dataclasses
import faulthandler
import importlib.util
import inspect
import json
import os
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

# Without it, importing ExecuTorch downloads an SDK of its own choice.
if "QNN_SDK_ROOT" not in os.environ:
    print("Set QNN_SDK_ROOT and LD_LIBRARY_PATH first, as REPORT.md says.")
    sys.exit(2)

import numpy
import torch
from executorch.backends.qualcomm import _passes
from executorch.backends.qualcomm.partition.qnn_partitioner import QnnPartitioner
from executorch.backends.qualcomm.quantizer.quantizer import ModuleQConfig, QnnQuantizer, QuantDtype
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils as qnn
from executorch.exir import ExecutorchBackendConfig
from executorch.exir.pass_base import PassResult
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from torch.utils import _pytree as pytree
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

HERE = Path(__file__).resolve().parent
FILES = HERE / "files"
CANNOT_TELL = 2
DELEGATE_CALL = "executorch_call_delegate"
ALWAYS_TOLERATED = (DELEGATE_CALL, "getitem", "quantized_decomposed.", "torchao.")
OBSERVERS = {
    "default": None,
    "minmax": pt2e.MinMaxObserver,
    "moving_average": pt2e.MovingAverageMinMaxObserver,
    "histogram": pt2e.HistogramObserver,
}
HUGE = 1e30
NARROW_FLOATS = (torch.float16, torch.bfloat16)

Tensors = tuple[torch.Tensor, ...]


class Recipe(TypedDict):
    """The precision, with the quantizer's and the compiler's options."""

    precision: str
    per_channel_conv: bool
    per_channel_linear: bool
    per_channel_embedding: bool
    block_size: int
    observer: str
    symmetric_activations: bool
    float_ops: list[str]
    module_precisions: list[str]
    cpu_ops: list[str]
    online_prepare: bool
    dlbc: bool
    linear_to_conv2d: bool
    disabled_passes: list[str]
    delegate_mutable_buffers: bool
    share_weights: bool
    shared_buffer: bool


class TensorType(TypedDict):
    """The dtype and the shape of a raw file's tensor, and the order of its dims in the file unless it is row-major."""

    dtype: str
    shape: list[int]
    dim_order: list[int] | None


class Limits(TypedDict):
    """How far any output may be from PyTorch's."""

    min_sqnr_db: float
    min_sqnr_float_db: float
    max_rms_steps: float
    element_share: float


class OutputLimits(TypedDict):
    """One output's quantization step, how many near-ties may go the other way, and an error that is too large."""

    step: float
    ties: int
    too_large: float


class Settings(TypedDict):
    """The content of repro.json."""

    kind: Literal["source", "pt2", "pte", "script"]
    method: str
    modules: dict[str, str]
    soc: str
    recipe: Recipe
    adjustments: list[str]
    kept: list[str]
    timeout_s: float | None
    tolerated_ops: list[str]
    cpu_ops: list[str]
    separate_op: str | None
    runs: bool
    sample_count: int
    input_types: list[TensorType]
    output_types: list[TensorType]
    program_outputs: list[TensorType]
    limits: Limits
    outputs: list[OutputLimits]
    metrics: dict[str, list[float]]
    blind_spot: str | None
    failed_on_phone: bool


class Case(NamedTuple):
    """A model with its samples, and the case file that may define hooks for it."""

    model: torch.nn.Module
    samples: list[Tensors]
    calibration: list[Tensors]
    example: Tensors
    """The inputs to export with."""
    dynamic_shapes: Any
    exported: torch.export.ExportedProgram | None = None
    file: object = None

    def hook(self, name: str, *arguments: object, default: object = None) -> Any:
        """Calls the case file's function of this name, if it has one."""
        function = getattr(self.file, name, None)
        return function(*arguments) if function else default


class Program(NamedTuple):
    """A compiled program, with PyTorch's outputs for each sample and the faults that compiling showed."""

    data: bytes
    samples: list[Tensors]
    floats: list[Tensors]
    references: list[Tensors]
    """From the quantized graph; at fp16, the same as `floats`."""
    faults: list[str]
    encodings: Sequence[dict[str, Any] | None] = ()
    """For each output, its scale and zero point if the program gives it quantized."""


class TensorsOnly(torch.nn.Module):
    """Takes a module's tensor arguments in a row, and holds the others, since a program takes only tensors."""

    drops_other_outputs = False

    def __init__(self, inner: torch.nn.Module, leaves: Iterable[object], spec: pytree.TreeSpec) -> None:
        super().__init__()
        self.inner, self.spec = inner, spec
        self.leaves = [(torch.is_tensor(leaf), None if torch.is_tensor(leaf) else leaf) for leaf in leaves]

    def forward(self, *given: torch.Tensor) -> Any:
        """Calls the module with each tensor in its place."""
        rest = list(given)
        args, kwargs = pytree.tree_unflatten([rest.pop(0) if free else leaf for free, leaf in self.leaves], self.spec)
        answer = self.inner(*args, **kwargs)
        if self.drops_other_outputs:
            return tuple(leaf for leaf in pytree.tree_leaves(answer) if isinstance(leaf, torch.Tensor))
        return answer


def seeded(function: Callable[[], Any]) -> Any:
    """Calls a function of the case's with the random generators seeded."""
    torch.manual_seed(0)
    random.seed(0)
    numpy.random.seed(0)
    return function()


def tensors(tree: object) -> Tensors:
    """Copies the tensors out of a nested value, each in its own dim order, since a module may change its inputs."""
    while kinds := {type(leaf) for leaf in pytree.tree_leaves(tree) if dataclasses.is_dataclass(type(leaf))}:
        for kind in kinds:
            torch.export.register_dataclass(kind, serialized_type_name=f"{kind.__module__}.{kind.__qualname__}")
    return tuple(leaf.detach().clone() for leaf in pytree.tree_leaves(tree) if torch.is_tensor(leaf))


def laid_out(tensor: torch.Tensor, dim_order: Sequence[int] | None) -> torch.Tensor:
    """Copies a tensor into memory that has its dims in this order. None is row-major."""
    return torch.empty_permuted(tensor.shape, [*(dim_order or range(tensor.dim()))], dtype=tensor.dtype).copy_(tensor)


def read(path: Path, kind: TensorType) -> torch.Tensor:
    """Reads a tensor from a raw file."""
    data, dtype = bytearray(path.read_bytes()), getattr(torch, kind["dtype"])
    empty = laid_out(torch.empty(kind["shape"], dtype=dtype), kind["dim_order"])
    return torch.frombuffer(data, dtype=dtype).as_strided(empty.shape, empty.stride()) if data else empty


def for_inference(model: torch.nn.Module) -> torch.nn.Module:
    """Gives the model in eval mode, and converted if it still has observers."""
    observers = (pt2e.FakeQuantizeBase, pt2e.ObserverBase)
    if isinstance(model, torch.fx.GraphModule) and any(isinstance(each, observers) for each in model.children()):
        converted: torch.nn.Module = pt2e.move_exported_model_to_eval(convert_pt2e(model))
        return converted

    def evaluate(module: torch.nn.Module) -> None:
        try:
            module.eval()
        except NotImplementedError:
            # An exported graph refuses, since its mode is traced in.
            module.training = False
            for child in module.children():
                evaluate(child)

    evaluate(model)
    return model


def move_among_files(settings: Settings) -> None:
    """Works in the folder of the case's own files, and puts their modules before any others of the same names."""
    os.environ["QNN_SDK_ROOT"] = str(Path(os.environ["QNN_SDK_ROOT"]).resolve())
    os.chdir(FILES)
    sys.path[:0] = [str(FILES / folder) for folder in dict.fromkeys(settings["modules"].values())]
    specs = filter(None, map(PathFinder.find_spec, settings["modules"].keys() - sys.stdlib_module_names))
    own = {spec.name for spec in specs if spec.origin and Path(spec.origin).is_relative_to(FILES)}
    for name in [name for name in sys.modules if name.partition(".")[0] in own]:
        del sys.modules[name]


def import_case() -> Any:
    """Runs case.py, as if it lay among the case's own files where it has any."""
    spec = importlib.util.spec_from_file_location("hexrig_case", HERE / "case.py")
    assert spec
    assert spec.loader
    file = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    file.__file__ = str((FILES if FILES.is_dir() else HERE) / "case.py")
    spec.loader.exec_module(file)
    return file


def arguments_of(sample: Any, model: torch.nn.Module) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Reads a sample as arguments and keywords, in the first way that fits the model's parameters."""
    readings: list[Any]
    if isinstance(sample, Mapping):
        readings = [((), dict(sample)), ((dict(sample),), {})]
    elif not isinstance(sample, tuple):
        return (sample,), {}
    elif len(sample) == 2 and isinstance(sample[0], tuple | list) and isinstance(sample[1], Mapping):
        readings = [sample, (sample, {})]
    else:
        return sample, {}
    for args, kwargs in readings:
        with suppress(TypeError):
            bound = inspect.signature(model.forward).bind(*args, **kwargs)
            return bound.args, bound.kwargs
    return tuple(readings[0][0]), dict(readings[0][1])


def in_order_of(first: Any, value: Any) -> Any:
    """Gives a sample with the keys of each dict in the order that they have in the first sample."""
    if type(first) is type(value) is dict:
        return {key: in_order_of(item, value[key]) for key, item in first.items()}
    return type(value)(map(in_order_of, first, value)) if type(first) in (tuple, list) else value


def case_from_file(settings: Settings) -> Case:
    """Loads case.py, with the random generators seeded before each of its functions."""

    def samples_of(function: Callable[[], Any]) -> list[Any]:
        given = seeded(function)
        is_one = isinstance(given, torch.Tensor | tuple | Mapping) or not isinstance(given, Iterable)
        return [arguments_of(sample, model) for sample in ([given] if is_one else given)]

    def as_run(sample: object) -> Tensors:
        in_a_row = tensors(in_order_of(given[0], sample))
        return tuple(each if "layout" in settings["kept"] else laid_out(each, None) for each in in_a_row)

    file = seeded(import_case)
    model = for_inference(seeded(file.Model))
    given, calibration = samples_of(file.inputs), samples_of(getattr(file, "calibration", file.inputs))
    samples, dynamic_shapes = [*map(as_run, given)], getattr(file, "dynamic_shapes", lambda: None)()
    if given[0][1] or not all(map(torch.is_tensor, given[0][0])):
        model = TensorsOnly(model, *pytree.tree_flatten(given[0]))
    return Case(model, samples, [*map(as_run, calibration)], samples[0], dynamic_shapes, file=file)


def case_from_export(settings: Settings) -> Case:
    """Loads model.pt2, its arrays, and its hooks in case.py if it has any."""
    file = seeded(import_case) if (HERE / "case.py").exists() else None
    saved, is_dynamic = torch.export.load(HERE / "model.pt2"), "dynamic_shapes" in settings["kept"]
    nodes = zip(saved.graph.find_nodes(op="placeholder"), saved.graph_signature.input_specs, strict=True)
    values = {node.name: node.meta.get("val") for node, spec in nodes if spec.kind.name == "USER_INPUT"}
    ports = {name: value for name, value in values.items() if torch.is_tensor(value)}

    def traced(size: Any) -> Any:
        return size.node.hint if isinstance(size, torch.SymInt) else size

    def like(port: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
        strides = [*map(traced, port.stride())]
        has_order = "layout" in settings["kept"] and all(strides)
        order = sorted(range(port.dim()), key=lambda dim: -strides[dim]) if has_order else None
        return laid_out(tensor.to(port.dtype), order)

    def samples_in(path: Path) -> list[Tensors]:
        archive, columns = numpy.load(path), []
        for at, (key, port) in enumerate(ports.items()):
            column = torch.tensor(archive[key if key in archive else archive.files[at]])
            columns.append([like(port, each) for each in (column if column.dim() > port.dim() else column[None])])
        return list(zip(*columns, strict=True))

    def dim(size: Any) -> Any:
        if isinstance(size, int) or size.node.expr.is_number:
            return None
        bounds = saved.range_constraints.get(size.node.expr) or size.node.shape_env.bound_sympy(size.node.expr)
        least, most = int(bounds.lower), int(bounds.upper) if bounds.upper.is_Integer else None
        return torch.export.Dim.DYNAMIC(min=least if least > 2 else None, max=most)

    model = TensorsOnly(saved.module(check_guards=False), map(traced, values.values()), saved.call_spec.in_spec)
    inputs, calibration = HERE / "inputs.npz", HERE / "calibration.npz"
    samples = samples_in(inputs)
    example, dims = samples[0], None
    if is_dynamic:
        example = tuple(like(port, torch.zeros([*map(traced, port.shape)])) for port in ports.values())
        dims = tuple([*map(dim, port.shape)] for port in ports.values())
    is_flat = saved.call_spec.in_spec == pytree.tree_structure((example, {}))
    if not is_flat or (saved.range_constraints and not is_dynamic):
        saved = torch.export.export(model, tensors(example), dynamic_shapes=dims and (dims,), strict=True)
    return Case(model, samples, samples_in(calibration if calibration.exists() else inputs), example, dims, saved, file)


def answers(module: torch.nn.Module, samples: list[Tensors]) -> list[Tensors]:
    """Runs the samples in order on a copy of the module, which may have state."""
    module = copy.deepcopy(module)
    with torch.no_grad():
        return [tensors(module(*tensors(sample))) for sample in samples]


def answers_in_float32(graph: Any, samples: list[Tensors]) -> list[Tensors]:
    """Runs a quantized graph, in float32 if it is of half or bfloat16, in which an integer bias would overflow."""
    sources = [node.meta.get("val") for node in graph.graph.nodes if node.op in ("placeholder", "get_attr")]
    if any(getattr(each, "dtype", None) in NARROW_FLOATS for each in sources):
        graph = copy.deepcopy(graph).float()
        for node in graph.graph.nodes:
            node.args, node.kwargs = pytree.tree_map_only(
                torch.dtype, lambda dtype: torch.float32 if dtype in NARROW_FLOATS else dtype, (node.args, node.kwargs)
            )
        graph.recompile()
        samples = [tuple(each.float() if each.dtype in NARROW_FLOATS else each for each in one) for one in samples]
    return answers(graph, samples)


def value_for(node: torch.fx.Node, rules: list[str]) -> str | None:
    """Gives the value of the most specific rule `SELECTOR:VALUE` that means this node, if any does."""
    placed = node
    while not (stack := placed.meta.get("nn_module_stack")) and placed.users:
        placed = next(iter(placed.users))
    entries = list((stack or {}).values())
    names = [name for path, _ in entries[-1:] for name in path.split(".") if name]
    names = names[sum(str(kind).endswith(".TensorsOnly") for _, kind in entries) :]
    paths = [".", *(".".join(names[: at + 1]) for at in range(len(names)))]
    called = node.target if isinstance(node.target, torch._ops.OpOverload) else getattr(node.target, "__name__", "")
    ranked = []
    for selector, _, value in (rule.partition(":") for rule in rules):
        modules, _, op = selector.partition("/")
        pattern = re.sub(r"\*+|\.", lambda found: {".": r"\.", "*": "[^.]*"}.get(found[0], ".*"), modules)
        depths = [at for at, path in enumerate(paths) if re.fullmatch(pattern, path) and (not op or path == paths[-1])]
        if depths and (op in ("", "*") or f"{called}.".startswith(f"{op}.")):
            ranked.append(((depths[0], len(op), len(modules.replace("*", ""))), value))
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


def set_module_precisions(quantizer: Any, rules: list[str], config: dict[str, Any]) -> None:
    """Makes the quantizer follow the rules, on the nodes that it has after it has decomposed some ops."""
    transform = quantizer.transform_for_annotation

    def transform_and_choose(graph: Any) -> Any:
        graph = transform(graph)
        for node in graph.graph.nodes:
            if node.op == "call_function" and (precision := value_for(node, rules)):
                quantizer.block_size_map.pop(node.name, None)
                if precision == "float":
                    quantizer.discard_nodes.add(node.name)
                else:
                    own = ModuleQConfig(**config | {"quant_dtype": getattr(QuantDtype, f"use_{precision}")})
                    quantizer.submodule_qconfig_list.insert(0, (lambda each, name=node.name: each.name == name, own))
        return graph

    quantizer.transform_for_annotation = transform_and_choose


def keep_on_cpu(cpu_ops: list[str]) -> None:
    """Makes the partitioner skip the nodes that `cpu_ops` means, whose names only the lowered graph has."""
    rules, partition = [f"{each if '/' in each else f'**/{each}'}:cpu" for each in cpu_ops], QnnPartitioner.partition

    def skipping(partitioner: Any, program: torch.export.ExportedProgram) -> Any:
        own = partitioner.skip_node_id_set
        partitioner.skip_node_id_set = {*own, *(node.name for node in program.graph.nodes if value_for(node, rules))}
        try:
            return partition(partitioner, program)
        finally:
            partitioner.skip_node_id_set = own

    QnnPartitioner.partition = skipping


def quantizer_for(graph: torch.fx.GraphModule, settings: Settings) -> Any:
    """Sets up the QNN quantizer as the recipe says."""
    recipe = settings["recipe"]
    quantizer = QnnQuantizer(soc_model=QcomChipset[settings["soc"]])
    config = {
        "quant_dtype": getattr(QuantDtype, f"use_{recipe['precision']}"),
        "is_conv_per_channel": recipe["per_channel_conv"],
        "is_linear_per_channel": recipe["per_channel_linear"],
        "is_embedding_per_channel": recipe["per_channel_embedding"],
        "act_observer": OBSERVERS[recipe["observer"]],
        "act_symmetric": recipe["symmetric_activations"],
    }
    quantizer.set_default_quant_config(**config)
    if recipe["linear_to_conv2d"] and hasattr(quantizer, "set_convert_linear_to_conv2d"):
        quantizer.set_convert_linear_to_conv2d(True)
        if recipe["precision"] == "16a4w_block":
            # Blocks go by the names of nodes, so the convolutions must be there already.
            _passes.ConvertLinearToConv2d()(graph)
    if prefixes := tuple(f"{name}." for name in recipe["float_ops"]):
        quantizer.add_discard_ops([op for op in quantizer.get_supported_ops() if f"{op}.".startswith(prefixes)])
        quantizer.add_discard_nodes([node.name for node in graph.graph.nodes if f"{node.target}.".startswith(prefixes)])
    if recipe["precision"] == "16a4w_block":
        size, ops = recipe["block_size"], ("aten.conv2d.default", "aten.linear.default")
        shapes = {node.name: node.args[1].meta["val"].shape for node in graph.graph.nodes if str(node.target) in ops}
        blocks = {name: (1, size, *s[2:]) for name, s in shapes.items() if s[1] % size == 0 and set(s[2:]) <= {1}}
        quantizer.set_block_size_map(blocks)
        # The quantizer writes a node's block shape into its config, so each shape needs a config of its own.
        quantizer.set_submodule_qconfig_list(
            [
                (lambda node, block=block: blocks.get(node.name) == block, ModuleQConfig(**config))
                for block in set(blocks.values())
            ]
        )
    if recipe["module_precisions"]:
        set_module_precisions(quantizer, recipe["module_precisions"], config)
    return quantizer


def quantized(case: Case, settings: Settings) -> torch.nn.Module:
    """Exports, calibrates and converts the model."""
    inputs, dims = tensors(case.example), case.dynamic_shapes
    graph = (case.exported or torch.export.export(case.model, inputs, dynamic_shapes=dims, strict=True)).module()
    standard = quantizer_for(graph, settings)
    quantizer = case.hook("quantizer", standard, default=standard)
    is_qat = getattr(getattr(quantizer, "default_quant_config", None), "is_qat", False)
    names = dict(graph.named_buffers())
    prepared = (prepare_qat_pt2e if is_qat else prepare_pt2e)(graph, quantizer)
    state = [(each, each.clone(), each._version) for name, each in prepared.named_buffers() if name in names]
    with torch.no_grad():
        for sample in case.calibration:
            prepared(*tensors(sample))
    updated = [(buffer, first) for buffer, first, version in state if buffer._version != version]

    def restore_state() -> None:
        for buffer, first in updated:
            buffer.detach().copy_(first)

    # Calibrating moves the module's state on, and so can converting.
    restore_state()
    model: torch.nn.Module = convert_pt2e(prepared)
    restore_state()
    return model


def lowered(model: torch.nn.Module, case: Case, settings: Settings, **compiler_options: object) -> Any:
    """Lowers the model to the QNN backend, and gives the edge program."""
    recipe, soc = settings["recipe"], QcomChipset[settings["soc"]]
    htp = qnn.generate_htp_compiler_spec(
        use_fp16=recipe["precision"] == "fp16", use_dlbc=recipe["dlbc"], use_weight_sharing=recipe["share_weights"]
    )
    spec = qnn.generate_qnn_executorch_compiler_spec(soc_model=soc, backend_options=htp, **compiler_options)
    options = {
        "skip_mutable_buffer": not recipe["delegate_mutable_buffers"],
        "convert_linear_to_conv2d": recipe["linear_to_conv2d"],
        **case.hook("lowering_options", default={}),
    }
    if case.exported and model is case.model:
        return qnn.to_edge_transform_and_lower_to_qnn(copy.deepcopy(case.exported), None, spec, **options)
    inputs, dims = tensors(case.example), case.dynamic_shapes
    return qnn.to_edge_transform_and_lower_to_qnn(model, inputs, spec, dynamic_shapes=dims, **options)


def emitted(edge: Any, settings: Settings) -> bytes:
    """Turns the edge program into the bytes of a .pte."""
    recipe, config = settings["recipe"], ExecutorchBackendConfig(passes=[])
    if edge.exported_program().graph_signature.buffers_to_mutate and not recipe["delegate_mutable_buffers"]:
        config.passes.append(InitializedMutableBufferPass([""]))
    if "quantized_io" in settings["kept"]:
        config.passes.append(_passes.BuildQuantIo())
    if recipe["shared_buffer"]:
        config.memory_planning_pass = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    data: bytes = edge.to_executorch(config).buffer
    return data


def quantized_io(edge: Any, samples: list[Tensors]) -> tuple[list[Tensors], list[dict[str, Any] | None]]:
    """Quantizes the inputs that the pass TagQuantIO has tagged, and gives the encodings of the tagged outputs."""
    program = edge.exported_program()
    for node in program.graph.nodes:
        if not node.meta.get("quant_attrs"):
            node.meta.pop("q_tensor_io", None)

    def taken(node: torch.fx.Node, tensor: torch.Tensor) -> torch.Tensor:
        if not (dtype := node.meta.get("q_tensor_io")):
            return tensor
        named = node.meta["quant_attrs"]
        steps: torch.Tensor = (tensor.float() * (1.0 / named["scale"])).round() + named["zero_point"]
        return steps.clamp(named["quant_min"], named["quant_max"]).to(dtype)

    inputs = [node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    outputs = [node for node in program.graph.output_node().args[0] if isinstance(node, torch.fx.Node)]
    encodings = [node.meta["quant_attrs"] if node.meta.get("q_tensor_io") else None for node in outputs]
    return [tuple(map(taken, inputs, sample)) for sample in samples], encodings


def delegation_faults(edge: Any, tolerated_ops: list[str]) -> list[str]:
    """Names the ops that should be on the HTP and are not."""
    ops = [node.target.__name__ for node in edge.exported_program().graph.nodes if node.op == "call_function"]
    faults = [f"{op} is left on the CPU" for op in ops if not op.startswith((*ALWAYS_TOLERATED, *tolerated_ops))]
    return faults if DELEGATE_CALL in ops or (tolerated_ops and ops) else [*faults, "nothing is on the HTP"]


def with_tensor_outputs(case: Case) -> Case:
    """Leaves out the model's outputs that are not tensors, as hexrig did: a program can't return a text."""
    with torch.no_grad():
        tensors(answer := copy.deepcopy(case.model)(*tensors(case.samples[0])))
    if case.dynamic_shapes or all(map(torch.is_tensor, pytree.tree_leaves(answer))):
        return case
    model = TensorsOnly(case.model, *pytree.tree_flatten((case.example, {})))
    model.drops_other_outputs = True
    return case._replace(model=model, exported=None)


def compiled_program(case: Case, settings: Settings) -> Program:
    """Quantizes and compiles the case, and leaves the program in rebuilt.pte."""
    recipe, model = settings["recipe"], case.model
    floats = references = answers(model, case.samples)
    for name in recipe["disabled_passes"]:
        getattr(_passes, name).call = lambda _, graph_module: PassResult(graph_module, False)
    if recipe["cpu_ops"]:
        keep_on_cpu(recipe["cpu_ops"])
    comes_quantized = "quantization" in settings["kept"] and not hasattr(case.file, "quantizer")
    if recipe["precision"] != "fp16" and not comes_quantized:
        model = quantized(case, settings)
        references = answers_in_float32(model, case.samples)
    options = {"online_prepare": recipe["online_prepare"], "shared_buffer": recipe["shared_buffer"]}
    edge = lowered(model, case, settings, **options)
    faults = delegation_faults(edge, settings["tolerated_ops"])
    samples, encodings = quantized_io(edge, case.samples) if "quantized_io" in settings["kept"] else (case.samples, [])
    data = emitted(edge, settings)
    (HERE / "rebuilt.pte").write_bytes(data)
    if op := settings["separate_op"]:
        # At this level of profiling, the HTP's compiler writes its graphs to the working folder.
        lowered(model, case, settings, profile_level=3)
        if op in Path("forward_schematic.bin").read_text().partition("graph_after_optimization")[2]:
            faults.append(f"the HTP's optimized graph has a separate {op}")
    return Program(data, samples, floats, references, faults, encodings[-len(floats[0]) :])


def ready_program(settings: Settings) -> Program:
    """Reads program.pte, its inputs and the outputs that they should give."""

    def stored(stem: str, types: list[TensorType]) -> list[Tensors]:
        return [
            tuple(read(HERE / f"{stem}_{n}_{i}.raw", kind) for i, kind in enumerate(types))
            for n in range(settings["sample_count"])
        ]

    samples = stored("inputs/input", settings["input_types"])
    expected = stored("expected/output", settings["output_types"])
    cpu_ops = ", ".join(settings["cpu_ops"])
    faults = [f"this ready program leaves ops on the CPU: {cpu_ops}"] if cpu_ops else []
    return Program((HERE / "program.pte").read_bytes(), samples, expected, expected, faults)


def emulator_outputs(program: Program, name: str) -> Iterator[Tensors]:
    """Runs each sample on the SDK's emulator. Mutated inputs, which a program gives first, are left out."""
    # The method reads from the loaded program, so both must stay alive.
    loaded = Runtime.get().load_program(program.data)
    method = loaded.load_method(name)
    for sample, floats in zip(program.samples, program.floats, strict=True):
        yield tuple(each for each in method.execute(tensors(sample)) if torch.is_tensor(each))[-len(floats) :]


def phone_outputs(program: Program, folder: Path, settings: Settings) -> Iterator[Tensors]:
    """Reads each sample's outputs from the folder that phone.sh filled."""
    for n, floats in enumerate(program.floats):
        paths = sorted(folder.glob(f"output_{n}_*.raw"), key=lambda path: int(path.stem.split("_")[2]))
        files = zip(paths[-len(floats) :], settings["program_outputs"][-len(floats) :], floats, strict=True)
        yield tuple(read(path, kind | {"shape": list(like.shape)}) for path, kind, like in files)


def sqnr_db(signal: torch.Tensor, error: torch.Tensor) -> float:
    """Gives the ratio of the signal's power to the error's, in decibels."""
    return float(10 * torch.log10(signal.square().sum() / error.square().sum())) if error.any() else 200.0


def problem(
    got: torch.Tensor, reference: torch.Tensor, exact: torch.Tensor, limits: Limits, own: OutputLimits
) -> str | None:
    """Says what is wrong with one output, if anything. `exact` is the float module's."""
    if (got.shape, got.dtype) != (reference.shape, exact.dtype):
        return f"is {got.dtype} {list(got.shape)}, not {exact.dtype} {list(reference.shape)}"
    dtype, judged = got.dtype, reference.isfinite()
    got, reference, exact = (each.double()[judged] for each in (got, reference, exact))
    error = (got - reference).abs().nan_to_num(HUGE, HUGE)
    if own["ties"]:
        kept = error.argsort()[: max(0, len(error) - own["ties"])]
        got, reference, exact, error = (each[kept] for each in (got, reference, exact, error))
    if not dtype.is_floating_point:
        return f"has {int((error > 0).sum()) + own['ties']} wrong integers" if error.any() else None

    level, db = float(reference.square().mean().sqrt()), sqnr_db(reference, error)
    allowed_rms = max(own["step"] * limits["max_rms_steps"] * 1.001, 0 if level else 0.001)
    if db < limits["min_sqnr_db"] and error.square().mean().sqrt() > allowed_rms:
        return f"is {db:.1f} dB from PyTorch"
    allowed = reference.abs().clamp(min=level or 0.004) * limits["element_share"]
    if (error > allowed.clamp(min=8.5 * own["step"]).clamp(max=own["too_large"])).any():
        return f"is off by up to {error.max():.4g}"
    finite = exact.isfinite()
    if exact[finite].any() and (db := sqnr_db(exact[finite], (got - exact)[finite])) < limits["min_sqnr_float_db"]:
        return f"is {db:.1f} dB from the float module"
    return None


def dequantized(program: Program, outputs: Iterable[Tensors]) -> Iterator[Tensors]:
    """Turns each output that the program gives quantized back into floats."""
    for got, floats in zip(outputs, program.floats, strict=False):
        yield tuple(
            ((output.double() - named["zero_point"]) * named["scale"]).to(exact.dtype) if named else output.clone()
            for output, exact, named in zip(got, floats, program.encodings or [None] * len(floats), strict=True)
        )


def metric_faults(case: Case, outputs: list[Tensors], settings: Settings) -> Iterator[str]:
    """Calls the case's metric on the outputs, in the form in which the module gives them, and checks its figures."""
    with torch.no_grad():
        leaves, spec = pytree.tree_flatten(copy.deepcopy(case.model)(*tensors(case.samples[0])))
    given = [
        pytree.tree_unflatten([next(rest) if torch.is_tensor(leaf) else leaf for leaf in leaves], spec)
        for rest in map(iter, outputs)
    ]
    labels = seeded(lambda: each if isinstance(each := case.hook("labels"), Sized | None) else list(each))
    figures = seeded(lambda: case.hook("metric", given, labels))
    for name, (least, most) in settings["metrics"].items():
        figure = float(figures[name] if isinstance(figures, Mapping) else figures)
        if not least <= figure <= most:
            yield f"{name} is {figure:.5g}"


def output_faults(program: Program, outputs: Iterable[Tensors], settings: Settings) -> Iterator[str]:
    """Compares each output of each sample with PyTorch's."""
    # A result that failed before it had outputs has no limits for them.
    known, unknown = dict(enumerate(settings["outputs"])), OutputLimits(step=0, ties=0, too_large=HUGE)
    for n, got in enumerate(outputs):
        for i, (output, reference, exact) in enumerate(zip(got, program.references[n], program.floats[n], strict=True)):
            if found := problem(output, reference, exact, settings["limits"], known.get(i, unknown)):
                yield f"output {i} of sample {n} {found}"


def main(phone_folder: Path | None) -> None:
    """Compiles and runs the case, prints what is wrong with it, and exits."""
    settings: Settings = json.loads((HERE / "repro.json").read_bytes())
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    torch.set_num_threads(1)
    if settings["timeout_s"]:
        faulthandler.dump_traceback_later(settings["timeout_s"], exit=True)

    if settings["kind"] == "script":
        print(settings["blind_spot"])
        sys.exit(CANNOT_TELL)
    if FILES.is_dir():
        move_among_files(settings)
    for sentence in settings["adjustments"]:
        print("ADJUSTMENT:", sentence, flush=True)
    if settings["kind"] == "pte":
        case, program = None, ready_program(settings)
    else:
        case = case_from_export(settings) if settings["kind"] == "pt2" else case_from_file(settings)
        program = compiled_program(with_tensor_outputs(case), settings)
    faults = list(program.faults)
    if settings["runs"]:
        given = (
            phone_outputs(program, phone_folder, settings)
            if phone_folder
            else emulator_outputs(program, settings["method"])
        )
        outputs = list(dequantized(program, given))
        faults += output_faults(program, outputs, settings)
        if case and settings["metrics"]:
            faults += metric_faults(case, outputs, settings)

    if faults:
        sys.exit("FAULT: " + "; ".join(faults))
    if settings["blind_spot"]:
        print(settings["blind_spot"])
        sys.exit(CANNOT_TELL)
    if settings["failed_on_phone"] and not phone_folder:
        print("The emulator is right, but the fault was seen on a phone: run phone.sh.")
        sys.exit(CANNOT_TELL)
    print("OK")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else None)
