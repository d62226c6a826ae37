"""Reproduces a fault of the QNN SDK with ONNX Runtime's QNN provider alone. Its settings are in repro.json.

It exits with 0 if all is well, and otherwise while the fault is there.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
import onnxruntime_qnn

HERE = Path(__file__).resolve().parent
PROVIDER = "QNNExecutionProvider"


def tensors(settings: dict[str, Any], kind: str) -> list[Any]:
    """Reads the inputs or the expected outputs from their raw files."""
    found = []
    for at, each in enumerate(settings[kind]):
        order = each.get("dim_order") or list(range(len(each["shape"])))
        stored = numpy.fromfile(HERE / kind / f"{at}.raw", each["dtype"]).reshape([each["shape"][dim] for dim in order])
        found.append(stored.transpose(numpy.argsort(order).tolist()).copy())
    return found


def main() -> None:
    """Compiles and runs the model on the HTP, or on x86 on its emulator, and compares the outputs with PyTorch's."""
    settings = json.loads((HERE / "repro.json").read_bytes())
    onnxruntime.register_execution_provider_library(PROVIDER, onnxruntime_qnn.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices(
        devices, settings["options"] | {"backend_path": onnxruntime_qnn.get_qnn_htp_path()}
    )
    session = onnxruntime.InferenceSession(str(HERE / "model.onnx"), options, enable_fallback=False)
    names = [each.name for each in session.get_inputs()]
    outputs = session.run(None, dict(zip(names, tensors(settings, "inputs"), strict=True)))
    for at, (got, expected) in enumerate(zip(outputs, tensors(settings, "expected"), strict=True)):
        signal, error = expected.astype(float), got.astype(float) - expected
        with numpy.errstate(all="ignore"):
            sqnr_db = 10 * numpy.log10(numpy.square(signal).sum() / numpy.square(error).sum())
        if error.any() and not (expected.dtype.kind == "f" and sqnr_db >= settings["min_sqnr_db"]):
            sys.exit(f"FAULT: output {at} is {sqnr_db:.1f} dB from PyTorch")
    print("OK")


if __name__ == "__main__":
    main()
