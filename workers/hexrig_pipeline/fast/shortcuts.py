"""Cuts repeated work out of torch, torchao and ExecuTorch. Each shortcut gives exactly what the original does.

A shortcut is taken only while the function that it is written for is unchanged, which `guards` tells.
"""

import importlib
import inspect
import operator
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from copy import deepcopy
from functools import cache, lru_cache
from types import CodeType, MethodType, SimpleNamespace
from typing import Any
from unittest.mock import patch

from hexrig_pipeline.fast.guards import is_known
from hexrig_pipeline.qnn import backend

OP_COLLECTORS = ("torch.export.exported_program", "torch.export.decomp_utils")
# The shape and type of what they give follow from those of their arguments.
ENCODING_OPS = {
    f"quantized_decomposed::{way}_per_{part}" for way in ("quantize", "dequantize") for part in ("tensor", "channel")
}
REMEMBERED_SOURCES = 64


class _QuickYaml:
    """Reads with libyaml what ExecuTorch asks ruamel.yaml for, which takes three seconds over its op table."""

    def __init__(self, **_: object) -> None:
        self._yaml = importlib.import_module("yaml")

    def load(self, stream: Any) -> Any:
        return self._yaml.load(stream, getattr(self._yaml, "CSafeLoader", self._yaml.SafeLoader))


class _CallableWithoutParameters(type):
    """Stands for `Callable`, whose subscripts are slow to make and serve only as annotations."""

    def __getitem__(cls, _: object) -> object:
        return Callable

    def __instancecheck__(cls, value: object) -> bool:
        return callable(value)


def import_executorch_quickly() -> None:
    """Imports ExecuTorch without its two slowest steps: reading its op table in Python, and asking for the CPU."""
    with patch("ruamel.yaml.YAML", _QuickYaml):
        edge_ops = backend.edge_ops
    edge_ops.YAML = importlib.import_module("ruamel.yaml").YAML
    if not is_known("_load_edge_dialect_info", load := backend.find("edge_ops._load_edge_dialect_info")) and load:
        edge_ops._edge_dialect_info.clear()
        edge_ops._edge_dialect_info.update(load())
    # It spends over a second finding the CPU's vendor, only to turn off mkldnn, which is off already.
    if is_known("disable_mkldnn_on_amd", backend.find("sdk_setup.disable_mkldnn_on_amd")):
        backend.sdk_setup._vendor_is_amd = True


@contextmanager
def lowering_shortcuts() -> Iterator[None]:
    """Replaces the slow functions of torch, torchao and ExecuTorch for the block."""
    with ExitStack() as stack:
        for name, replacement in _replacements()[0].items():
            stack.enter_context(patch(name, replacement))
        yield


def changed_functions() -> list[str]:
    """Names the functions whose shortcuts are left out, since this build has others in their place."""
    return _replacements()[1]


@cache
def _replacements() -> tuple[dict[str, object], list[str]]:
    """Gives each shortcut by the name that it replaces. They are made once, so their caches serve every batch."""
    taken: dict[str, object] = {}
    changed = []
    for path, make in SHORTCUTS.items():
        name = path.rpartition(".")[2]
        if is_known(name, function := guarded_function(path)):
            taken |= make(path, function)
        else:
            changed.append(name)
    return taken, changed


def guarded_function(path: str) -> Any:
    """Gives the function at one of the paths of SHORTCUTS, or None if the build lacks it."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return None


def _remember_encodings(path: str, validate: Any) -> dict[str, object]:
    # torch remembers the shapes that only its own ops give, and two thirds of a quantized graph are others.
    def validate_cache_key(mode: Any, op: Any, *arguments: Any) -> None:
        if op.name() not in ENCODING_OPS:
            validate(mode, op, *arguments)

    return {path: validate_cache_key}


def _remember_options(path: str, convert: Any) -> dict[str, object]:
    # Each parse of the same few bytes starts a flatc process.
    parse = cache(convert)
    return {path: lambda *arguments: deepcopy(parse(*arguments))}


def _override_from_memory(path: str, _: Any) -> dict[str, object]:
    from hexrig_pipeline.fast.kernel_overrides import override_composite_ops

    return {path: override_composite_ops}


def _list_ops_once(path: str, collect: Any) -> dict[str, object]:
    export_utils = sys.modules[collect.__module__]

    def collect_composite_ops() -> Any:
        # torch lists all the dispatcher's ops anew for each of some fifty namespaces.
        export_utils._materialize_cpp_cia_ops()
        with patch.object(export_utils, "_materialize_cpp_cia_ops", lambda: None):
            return collect()

    return {f"{module}.{collect.__name__}": collect_composite_ops for module in OP_COLLECTORS}


def _fold_only_convolutions(path: str, fold: Any) -> dict[str, object]:
    folding = sys.modules[fold.__module__]

    def fold_batch_norms(module: Any, *arguments: Any, **keywords: Any) -> Any:
        # For any batch norm, torchao spends half a minute exporting 96 patterns, each of which needs a convolution.
        has_convolution = any("conv" in str(node.target) for node in module.graph.nodes if node.op == "call_function")
        no_variants = SimpleNamespace(product=lambda *_: ())
        with nullcontext() if has_convolution else patch.object(folding, "itertools", no_variants):
            return fold(module, *arguments, **keywords)

    return {path: fold_batch_norms}


def _recompile_only_changes(path: str, recompile: Any) -> dict[str, object]:
    # Every pass generates its graph's code again, and most leave the graph as it was.
    last: list[Any] = []

    def sources_of(module: Any) -> list[Any]:
        graph, generator = module._graph, module._graph._codegen
        parts = [module, type(module).forward, graph, generator, *vars(generator).values()]
        for node in graph.nodes:
            parts += (node, node.name, node.op, node.target, node._args, node._kwargs, node.type)
        return parts

    def recompile_if_changed(module: Any) -> Any:
        sources = sources_of(module)
        if last and len(sources) == len(last[0]) and all(map(operator.is_, sources, last[0])):
            code = last[1]
            module._recompile_submodules()
        else:
            code = recompile(module)
            last[:] = sources_of(module), code
        return code

    return {path: recompile_if_changed}


def _compile_once(source: str, file_name: str, mode: str, dont_inherit: bool) -> CodeType:
    return _renamed(_compiled(source, mode, dont_inherit), file_name)


@lru_cache(maxsize=REMEMBERED_SOURCES)
def _compiled(source: str, mode: str, dont_inherit: bool) -> CodeType:
    code: CodeType = compile(source, "<graph>", mode, dont_inherit=dont_inherit)
    return code


def _renamed(code: CodeType, file_name: str) -> CodeType:
    constants = tuple(_renamed(each, file_name) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=file_name, co_consts=constants)


def _call_with_known_keywords(_: object, method: MethodType, *arguments: Any, **keywords: Any) -> Any:
    known = _parameters(method.__func__)
    return method(*arguments, **{name: value for name, value in keywords.items() if name in known})


@cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


# By the function that each is written for. Given that function's path and itself, it says what to replace by what.
SHORTCUTS: dict[str, Callable[[str, Any], dict[str, object]]] = {
    "torch._subclasses.fake_tensor.FakeTensorMode._validate_cache_key": _remember_encodings,
    f"{backend.QUALCOMM}.serialization.qc_schema_serialize._convert_to_object": _remember_options,
    # Tens of thousands of kernels are registered, each through a newly annotated function.
    "torch._ops.OperatorBase.py_impl": lambda *_: {
        "torch._ops.Callable": _CallableWithoutParameters("Callable", (), {})
    },
    "torch.export.exported_program._override_composite_implicit_decomp": _override_from_memory,
    "torch._export.utils._check_valid_to_preserve": lambda path, check: {path: cache(check)},
    "torch._export.utils._collect_all_valid_cia_ops": _list_ops_once,
    "torchao.quantization.pt2e.qat_utils._fold_conv_bn_qat_helper": _fold_only_convolutions,
    "torch.fx.graph_module.GraphModule.recompile": _recompile_only_changes,
    # A pass that copies a graph mostly gives the same code again.
    "torch.fx.graph_module._exec_with_source": lambda *_: {"torch.fx.graph_module.compile": _compile_once},
    "torch.fx.graph.CodeGen._call_method_with_signature_check": lambda path, _: {path: _call_with_known_keywords},
}
