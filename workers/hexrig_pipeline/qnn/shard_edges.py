"""Gives ExecuTorch's Python runtime a kernel for the op that stands between the shards of a program.

The op only copies its input. Upstream's runners link a kernel for it, but the wheel's runtime has none, so the kernel
of `alias_copy` is registered under its name too.
"""

import ctypes
from pathlib import Path

from executorch.runtime import Runtime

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
    if SHARD_EDGE.decode() in Runtime.get().operator_registry.operator_names:
        return
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = (ctypes.CDLL(path) for path in sorted(mapped) if "/executorch/" in path and ".so" in path)
    if (runtime := next((each for each in libraries if hasattr(each, REGISTER_SYMBOL)), None)) is None:
        return
    listed, register = runtime[LIST_SYMBOL], runtime[REGISTER_SYMBOL]
    listed.restype, register.argtypes = _Kernels, [_Kernels]
    known = listed()
    for kernel in known.first[: known.count]:
        if kernel.name == SAME_KERNEL:
            register(_Kernels(ctypes.pointer(_Kernel(SHARD_EDGE, None, kernel.function)), 1))
