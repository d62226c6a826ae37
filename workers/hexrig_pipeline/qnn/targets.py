"""Sets ExecuTorch up for a target: the compiler's options for its SoC, and its SDK's libraries."""

import ctypes
import importlib
import os
import tempfile
from pathlib import Path
from typing import Any

from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.process.case_files import case_files
from hexrig_pipeline.process.state import SetupError
from hexrig_pipeline.qnn import backend

OPTRACE_PROFILE_LEVEL = 3


def chipset(soc: Any) -> Any:
    """Gives ExecuTorch's enum member for a SoC's name. The fast path's stand-in for one stays as it is."""
    if type(soc) is not str:
        return soc
    if soc not in backend.QcomChipset.__members__:
        raise ValueError(f"this ExecuTorch does not know the SoC {soc}")
    return backend.QcomChipset[soc]


def compiler_spec(recipe: Recipe, soc: str, profiled: bool = False) -> list[Any]:
    """Gives the QNN compiler's options for a recipe and a SoC. A `profiled` compile also writes schematics."""
    backend_options = backend.generate_htp_compiler_spec(
        use_fp16=recipe["precision"] == "fp16", use_dlbc=recipe["dlbc"], use_weight_sharing=recipe["share_weights"]
    )
    spec: list[Any] = backend.generate_qnn_executorch_compiler_spec(
        soc_model=chipset(soc),
        backend_options=backend_options,
        # The HTP compiler writes its graphs only where it prepares them.
        online_prepare=recipe["online_prepare"] and not profiled,
        shared_buffer=recipe["shared_buffer"],
        profile_level=OPTRACE_PROFILE_LEVEL if profiled else 0,
    )
    return spec


def is_sdk_loaded() -> bool:
    """Tells whether this process, or one that it was forked from, has called `load_sdk`."""
    return Path(os.environ["QNN_SDK_ROOT"]).is_absolute()


def has_python_library(root: str) -> bool:
    """Tells whether an SDK is a full folder, with whose Python library the quantizer checks a graph."""
    return Path(root, "lib/python").exists()


def load_sdk(root: str, scratch: Path) -> str:
    """Loads an SDK as this process's only one, and gives its build id.

    The loader reads LD_LIBRARY_PATH only at start-up, long before an SDK is chosen. So the worker gives
    it a relative path, under the link that QNN_SDK_ROOT names at first, and here that link is made.
    """
    link = os.environ["QNN_SDK_ROOT"]
    if link == root:
        return str(backend.get_sdk_build_id())
    os.chdir(tempfile.mkdtemp(dir=scratch))
    Path(link).symlink_to(root)
    case_files.link_here()
    os.environ["QNN_SDK_ROOT"] = root
    try:
        # Holding them keeps ExecuTorch from unloading and loading them again for each use.
        for library in ("libQnnHtp.so", "libQnnSystem.so"):
            ctypes.CDLL(f"{root}/lib/x86_64-linux-clang/{library}")
    except OSError as error:
        raise SetupError(f"the QNN SDK in {root} does not load: {error}") from error
    if has_python_library(root) and hasattr(lookup := backend.find("op_info.get_backend_opinfo"), "cache_clear"):
        # ExecuTorch 1.4 looks for that library only while it is imported, which was before there was an SDK.
        importlib.reload(backend.op_info)
        lookup.cache_clear()
    return str(backend.get_sdk_build_id())
