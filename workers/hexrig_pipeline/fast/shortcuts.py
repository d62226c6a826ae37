"""Cuts repeated work out of the audited torch and ExecuTorch. Each shortcut gives exactly what the original does."""

import importlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from copy import deepcopy
from functools import cache, lru_cache
from types import CodeType, MethodType, SimpleNamespace
from typing import Any
from unittest.mock import patch

OPTIONS_MODULE = "executorch.backends.qualcomm.serialization.qc_schema_serialize"
FOLDING_MODULE = "torchao.quantization.pt2e.qat_utils"
OP_COLLECTORS = ("torch.export.exported_program", "torch.export.decomp_utils")
FAKE_MODULE = "torch._subclasses.fake_tensor"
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
        importlib.import_module("executorch.exir.dialects.edge._ops")
    # It spends over a second finding the CPU's vendor, only to turn off mkldnn, which is off already.
    vars(importlib.import_module("executorch.backends.qualcomm.utils.qnn_sdk_setup"))["_vendor_is_amd"] = True


@contextmanager
def lowering_shortcuts() -> Iterator[None]:
    """Replaces the slow functions of torch, torchao and ExecuTorch for the block."""
    with ExitStack() as stack:
        for name, replacement in _replacements().items():
            stack.enter_context(patch(name, replacement))
        yield


@cache
def _replacements() -> dict[str, object]:
    """Gives each shortcut by the name that it replaces. They are made once, so their caches serve every batch."""
    from hexrig_pipeline.fast.kernel_overrides import override_composite_ops

    options, export_utils = importlib.import_module(OPTIONS_MODULE), importlib.import_module("torch._export.utils")
    parse = cache(options._convert_to_object)

    def collect_composite_ops() -> Any:
        # torch lists all the dispatcher's ops anew for each of some fifty namespaces.
        export_utils._materialize_cpp_cia_ops()
        with patch.object(export_utils, "_materialize_cpp_cia_ops", lambda: None):
            return export_utils._collect_all_valid_cia_ops()

    folding = importlib.import_module(FOLDING_MODULE)
    fold_in_torchao = folding._fold_conv_bn_qat_helper

    def fold_batch_norms(module: Any, *arguments: Any, **keywords: Any) -> Any:
        # For any batch norm, torchao spends half a minute exporting 96 patterns, each of which needs a convolution.
        has_convolution = any("conv" in str(node.target) for node in module.graph.nodes if node.op == "call_function")
        no_variants = SimpleNamespace(product=lambda *_: ())
        with nullcontext() if has_convolution else patch.object(folding, "itertools", no_variants):
            return fold_in_torchao(module, *arguments, **keywords)

    fake_mode = importlib.import_module(FAKE_MODULE).FakeTensorMode
    validate_in_torch = fake_mode._validate_cache_key

    def validate_cache_key(mode: Any, op: Any, *arguments: Any) -> None:
        if op.name() not in ENCODING_OPS:
            validate_in_torch(mode, op, *arguments)

    return {
        # torch remembers the shapes that only its own ops give, and two thirds of a quantized graph are others.
        f"{FAKE_MODULE}.FakeTensorMode._validate_cache_key": validate_cache_key,
        # Each parse of the same few bytes starts a flatc process.
        f"{OPTIONS_MODULE}._convert_to_object": lambda *arguments: deepcopy(parse(*arguments)),
        # Tens of thousands of kernels are registered, each through a newly annotated function.
        "torch._ops.Callable": _CallableWithoutParameters("Callable", (), {}),
        "torch.export.exported_program._override_composite_implicit_decomp": override_composite_ops,
        "torch._export.utils._check_valid_to_preserve": cache(export_utils._check_valid_to_preserve),
        **{f"{module}._collect_all_valid_cia_ops": collect_composite_ops for module in OP_COLLECTORS},
        f"{FOLDING_MODULE}._fold_conv_bn_qat_helper": fold_batch_norms,
        # Every pass generates its graph's code again, and most leave the graph as it was.
        "torch.fx.graph_module.compile": _compile_once,
        "torch.fx.graph.CodeGen._call_method_with_signature_check": _call_with_known_keywords,
    }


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
