"""Gives ExecuTorch's Python runtime a kernel for the op that stands between the shards of a program.

The op only copies its input. Upstream's runners link a kernel for it, but the wheel's runtime has none, so the kernel
of `alias_copy` is registered under its name too.
"""

import ctypes
import sys

from hexrig_pipeline.qnn import backend

SHARD_EDGE, SAME_KERNEL = b"llama::fallback.out", b"aten::alias_copy.out"
# executorch::runtime::get_registered_kernels() and register_kernels(Span<const Kernel>)
LIST_SYMBOL = "_ZN10executorch7runtime22get_registered_kernelsEv"
REGISTER_SYMBOL = "_ZN10executorch7runtime16register_kernelsENS0_4SpanIKNS0_6KernelEEE"


class _Kernel(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("key", ctypes.c_char_p), ("function", ctypes.c_void_p))


class _Kernels(ctypes.Structure):
    _fields_ = (("first", ctypes.POINTER(_Kernel)), ("count", ctypes.c_size_t))


def register_kernel_of_shard_edges(program: bytes) -> None:
    """Registers the kernel, if the program needs it and the runtime lacks it."""
    if SHARD_EDGE.partition(b".")[0] not in program:
        return
    if SHARD_EDGE.decode() in backend.Runtime.get().operator_registry.operator_names:
        return
    # A binding's handle also finds the symbols of the libraries that it links.
    files = [
        getattr(module, "__file__", None)
        for name, module in sys.modules.items()
        if name.startswith(backend.RUNTIME_BINDINGS)
    ]
    libraries = (ctypes.CDLL(file) for file in files if file and file.endswith(".so"))
    if (runtime := next((each for each in libraries if hasattr(each, REGISTER_SYMBOL)), None)) is None:
        return
    listed, register = runtime[LIST_SYMBOL], runtime[REGISTER_SYMBOL]
    listed.restype, register.argtypes = _Kernels, [_Kernels]
    known = listed()
    for kernel in known.first[: known.count]:
        if kernel.name == SAME_KERNEL:
            register(_Kernels(ctypes.pointer(_Kernel(SHARD_EDGE, None, kernel.function)), 1))
