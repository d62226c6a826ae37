"""Runs the baseline: ExecuTorch's public API for each cell, as an engineer's own script would call it.

`python -m benchmarks.plain_loop warm|cold` prints a line when ready, then one for each JSON line's cell.
`warm` forks for each cell; `cold` does its one cell itself.
"""

import ctypes
import json
import os
import sys
from typing import Any

import torch
from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils.qnn_sdk_setup import disable_mkldnn_on_amd
from executorch.backends.qualcomm.utils.utils import (
    generate_htp_compiler_spec,
    generate_qnn_executorch_compiler_spec,
    to_edge_transform_and_lower_to_qnn,
)
from executorch.runtime import Runtime
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from hexrig_pipeline.case.cases import Case, load_case


def run_cell(cell: dict[str, Any]) -> None:
    """Quantizes and lowers one cell at 8a8w, and runs it on the emulator."""
    os.environ["QNN_SDK_ROOT"] = cell["sdk_root"]
    for library in ("libQnnHtp.so", "libQnnSystem.so"):
        ctypes.CDLL(f"{cell['sdk_root']}/lib/x86_64-linux-clang/{library}")
    case, soc = load_case(cell["case"]), QcomChipset[cell["soc"]]
    assert isinstance(case, Case)
    inputs = case.samples[0]
    quantizer = QnnQuantizer(soc_model=soc)
    quantizer.set_default_quant_config(QuantDtype.use_8a8w, is_conv_per_channel=True)
    prepared = prepare_pt2e(torch.export.export(case.module, inputs, strict=True).module(), quantizer)
    prepared(*inputs)
    quantized = convert_pt2e(prepared)
    quantized(*inputs)
    spec = generate_qnn_executorch_compiler_spec(soc, generate_htp_compiler_spec(use_fp16=False))
    program = to_edge_transform_and_lower_to_qnn(quantized, inputs, spec).to_executorch()
    Runtime.get().load_program(program.buffer).load_method("forward").execute(inputs)


def main(mode: str) -> None:
    """Runs the cells that come on standard input, and answers each with its exit status."""
    torch.set_num_threads(1)
    # The SDK prints to stdout too.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    if mode == "cold":
        answers.write("ready\n")
        run_cell(json.loads(sys.stdin.readline()))
        answers.write("0\n")
        return
    # All that can be warmed through the public API without loading an SDK.
    Runtime.get()
    disable_mkldnn_on_amd()
    torch.export.export(torch.nn.Conv2d(2, 2, 1), (torch.ones(1, 2, 3, 3),), strict=True).run_decompositions()
    answers.write("ready\n")
    for line in sys.stdin:
        if os.fork() == 0:
            status = 1
            try:
                run_cell(json.loads(line))
                status = 0
            finally:
                os._exit(status)
        answers.write(f"{os.wait()[1]}\n")


if __name__ == "__main__":
    main(sys.argv[1])
