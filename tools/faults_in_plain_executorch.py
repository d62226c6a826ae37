"""Repeats the faults of `suite:op-faults` with ordinary modules and ExecuTorch's public API, and nothing of hexrig.

    export QNN_SDK_ROOT=~/.cache/hexrig/sdks/2.51.0
    LD_LIBRARY_PATH=$QNN_SDK_ROOT/lib/x86_64-linux-clang python tools/faults_in_plain_executorch.py [GLOB...] 2> log

It prints a line for each check: the SQNR against PyTorch running the same graph, or how it failed.
"""

import os
import signal
import sys
from fnmatch import fnmatchcase

import torch
from executorch.backends.qualcomm._passes import FoldQDQ
from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils
from executorch.backends.qualcomm.utils.constants import QCOM_PASS_ACTIVATE_KEY
from executorch.runtime import Runtime
from fault_checks import Check, checks
from torch.utils._pytree import tree_leaves
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

SOC = QcomChipset.SM8650
NO_WORK = ("executorch_call_delegate", "getitem", "alloc", "quantized_decomposed")


def quantized(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.nn.Module:
    """Quantizes a module at 8a8w, calibrated on its one sample."""
    quantizer = QnnQuantizer(soc_model=SOC)
    quantizer.set_default_quant_config(QuantDtype.use_8a8w, is_conv_per_channel=True)
    prepared = prepare_pt2e(torch.export.export(module, inputs, strict=True).module(), quantizer)
    prepared(*inputs)
    converted: torch.nn.Module = convert_pt2e(prepared)
    return converted


def outcome(check: Check) -> str:
    """Lowers a check and runs it on the emulator. Says how far each output is off, and which ops are on the CPU."""
    module, inputs = check.module.eval(), check.inputs
    if check.precision == "8a8w":
        module = quantized(module, inputs)
    wanted = tree_leaves(module(*inputs))
    options = utils.generate_htp_compiler_spec(use_fp16=check.precision == "fp16")
    spec = utils.generate_qnn_executorch_compiler_spec(SOC, options)
    passes = None
    if not check.folds_quantize_ops:
        passes = get_qnn_pass_manager_cls().get_capture_program_passes()
        passes[FoldQDQ][QCOM_PASS_ACTIVATE_KEY] = False
    edge = utils.to_edge_transform_and_lower_to_qnn(module, inputs, spec, passes_job=passes)
    calls = {node.target.__name__ for node in edge.exported_program().graph.nodes if node.op == "call_function"}
    on_cpu = sorted(op for op in calls if not op.startswith(NO_WORK))
    # The method reads from the loaded program, so both must stay alive.
    program = Runtime.get().load_program(edge.to_executorch().buffer)
    method = program.load_method("forward")
    figures = ", ".join(map(difference, wanted, method.execute(inputs)[-len(wanted) :]))
    return figures + (f"; on the CPU: {', '.join(on_cpu)}" if on_cpu else "")


def difference(wanted: torch.Tensor, given: torch.Tensor) -> str:
    """Says how an output differs from PyTorch's: in its shape, in a count of integers, or as an SQNR."""
    if wanted.shape != given.shape:
        return f"shape {list(given.shape)}, not {list(wanted.shape)}"
    if not wanted.is_floating_point():
        return f"{int((wanted != given).sum())} of {wanted.numel()} differ"
    return f"{20 * torch.log10(wanted.double().norm() / (given - wanted).double().norm()):.1f} dB"


def report_from_child(check: Check) -> None:
    """Runs a check in a forked process and prints its line, so that a crash ends only that check."""
    title = f"{check.name} at {check.precision}"
    if child := os.fork():
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
            print(f"{title}: {signal.strsignal(-status)}", flush=True)
        return
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as report:
        # The SDK writes its log to standard output.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        try:
            print(f"{title}: {outcome(check)}", file=report)
        except Exception as error:  # noqa: BLE001 - the exception is the finding
            cause = error.__cause__ or error
            print(f"{title}: {type(cause).__name__}: {' '.join(str(cause).split())[:120]}", file=report)
    os._exit(0)


def main(patterns: list[str]) -> None:
    """Runs the checks whose names match any of these globs."""
    if "QNN_SDK_ROOT" not in os.environ:
        sys.exit("set QNN_SDK_ROOT to an SDK's folder")
    torch.set_num_threads(1)
    # As ExecuTorch does on AMD hosts, where an eager convolution can crash otherwise.
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    chosen = [check for check in checks() if any(fnmatchcase(check.name, pattern) for pattern in patterns)]
    if not chosen:
        sys.exit(f"no check matches {' '.join(patterns)}")
    for check in chosen:
        report_from_child(check)


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
