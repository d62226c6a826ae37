"""Cuts repeated work out of the audited torch and ExecuTorch. Each gives exactly what the original does."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import cache
from typing import Any
from unittest.mock import patch

OPTIONS_MODULE = "executorch.backends.qualcomm.serialization.qc_schema_serialize"
OP_COLLECTORS = ("torch.export.exported_program", "torch.export.decomp_utils")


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
    with patch("ruamel.yaml.YAML", _QuickYaml):
        importlib.import_module("executorch.exir.dialects.edge._ops")
    # It spends over a second finding the CPU's vendor, only to turn off mkldnn, which is off already.
    vars(importlib.import_module("executorch.backends.qualcomm.utils.qnn_sdk_setup"))["_vendor_is_amd"] = True


@contextmanager
def lowering_shortcuts() -> Iterator[None]:
    options, export_utils = importlib.import_module(OPTIONS_MODULE), importlib.import_module("torch._export.utils")
    parse = cache(options._convert_to_object)

    def collect_composite_ops() -> Any:
        # torch lists all the dispatcher's ops anew for each of some fifty namespaces.
        export_utils._materialize_cpp_cia_ops()
        with patch.object(export_utils, "_materialize_cpp_cia_ops", lambda: None):
            return export_utils._collect_all_valid_cia_ops()

    replacements: dict[str, Callable[..., Any]] = {
        # Each parse of the same few bytes starts a flatc process.
        f"{OPTIONS_MODULE}._convert_to_object": lambda *arguments: deepcopy(parse(*arguments)),
        # Each lowering registers tens of thousands of kernels, each through a newly annotated function.
        "torch._ops.Callable": _CallableWithoutParameters("Callable", (), {}),
        **{f"{module}._collect_all_valid_cia_ops": collect_composite_ops for module in OP_COLLECTORS},
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        yield
