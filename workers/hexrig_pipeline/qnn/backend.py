"""The pipeline's only way into ExecuTorch: it gives each name that hexrig uses, from wherever the build keeps it.

A name is looked up when it is used. So a build that lacks one fails only the work that needs it, with MissingError.
"""

import importlib
import importlib.util
import inspect
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

QUALCOMM = "executorch.backends.qualcomm"
# A module that starts with a dot is one of the backend's.
_NAMES_IN = {
    ".python.PyQnnManagerAdaptor": "QnnManager",
    "._passes": "FoldQDQ TagQuantIO",
    "._passes.qnn_pass_manager": "get_qnn_pass_manager_cls",
    ".builders.node_visitor": "NodeVisitor",
    ".builders.node_visitor_manager": "_node_visitor_dict",
    ".partition.qnn_partitioner": "QnnOperatorSupport QnnPartitioner",
    ".quantizer.quantizer": "ModuleQConfig QnnQuantizer QuantDtype",
    ".serialization.qc_schema": "QcomChipset QnnExecuTorchHtpPrecision _soc_info_table",
    ".serialization.qc_schema_serialize": "flatbuffer_to_option option_to_flatbuffer",
    ".utils.check_qnn_version": "get_sdk_build_id is_qnn_sdk_version_greater_than is_qnn_sdk_version_less_than",
    ".utils.constants": "QCOM_PASS_ACTIVATE_KEY QCOM_PASS_ARGS_KWARGS_DEFAULTS_KEY QCOM_QUANT_ATTRS QCOM_QUANTIZED_IO",
    ".utils.qnn_manager_lifecycle": "QnnManagerRegistry",
    ".utils.utils": (
        "convert_linear_to_conv2d generate_htp_compiler_spec generate_qnn_executorch_compiler_spec"
        " to_edge_transform_and_lower_to_qnn"
    ),
    "executorch.devtools.etdump.serialize": "deserialize_from_etdump_flatcc",
    "executorch.examples.models.llama.model_args": "ModelArgs",
    "executorch.exir": "EdgeCompileConfig ExecutorchBackendConfig to_edge",
    "executorch.exir._serialize._program": "deserialize_pte_binary",
    "executorch.exir._serialize._serialize": "serialize_for_executorch",
    "executorch.exir.emit._emitter": "_TopLevelEmitter",
    "executorch.exir.pass_base": "PassResult",
    "executorch.exir.passes": "MemoryPlanningPass",
    "executorch.exir.passes.init_mutable_pass": "InitializedMutableBufferPass",
    "executorch.exir.schema": "DelegateCall KernelCall Tensor TensorShapeDynamism",
    "executorch.exir.sym_util": "eval_expr",
    "executorch.exir.tensor": "get_scalar_type",
    "executorch.extension.llm.custom_ops.model_sharding": "get_split_graph_pass",
    "executorch.runtime": "Runtime",
    "executorch.version": "git_version",
}
_MODULES = {
    "native": ".python.PyQnnManagerAdaptor",
    "passes": "._passes",
    "preprocessing": ".qnn_preprocess",
    "quantizing": ".quantizer.quantizer",
    "op_info": ".quantizer.backend_opinfo_adapter",
    "option_formats": ".serialization.qc_schema_serialize",
    "sdk_setup": ".utils.qnn_sdk_setup",
    "sdk_versions": ".utils.check_qnn_version",
    "edge_ops": "executorch.exir.dialects.edge._ops",
    "quantized_kernels": "executorch.kernels.quantized",
    "version": "executorch.version",
}
_HOME_OF = {name: home for home, names in _NAMES_IN.items() for name in names.split()}
LLAMA_EXAMPLE = "executorch.examples.qualcomm.oss_scripts.llama"
RUNTIME_BINDINGS = "executorch.extension.pybindings."


class MissingError(AttributeError):
    """This build of ExecuTorch lacks something that hexrig uses."""


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return _module(_MODULES[name])
    if name not in _HOME_OF:
        raise AttributeError(name)
    home = _module(_HOME_OF[name])
    if not hasattr(home, name):
        raise MissingError(f"this ExecuTorch has no {home.__name__}.{name}, which hexrig uses")
    return getattr(home, name)


def _module(name: str) -> ModuleType:
    name = importlib.util.resolve_name(name, QUALCOMM)
    try:
        return sys.modules.get(name) or importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise MissingError(f"this ExecuTorch has no {name}, which hexrig uses") from error


def find(path: str) -> Any:
    """Gives what a dotted path of these names leads to, or None if the build lacks it."""
    found: Any = sys.modules[__name__]
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def folder() -> Path:
    """Gives the backend's folder, as its modules name it."""
    return Path(_module(QUALCOMM).__path__[0])


def loaded_modules() -> list[ModuleType]:
    """Lists the modules of the backend and of its examples that have been imported."""
    roots = (f"{QUALCOMM}.", "executorch.examples.qualcomm.")
    return [module for name, module in list(sys.modules.items()) if name.startswith(roots)]


def ops_with_builders() -> list[str]:
    """Lists the ops that the backend has a builder for."""
    return sorted(find("_node_visitor_dict") or ())


@cache
def lowers_exported_programs() -> bool:
    """Tells whether the backend's lowering takes a program that is exported already, as well as a module."""
    return "ExportedProgram" in str(inspect.signature(find("to_edge_transform_and_lower_to_qnn")))
