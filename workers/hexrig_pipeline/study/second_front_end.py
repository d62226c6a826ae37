"""Runs a failing case through ONNX Runtime's QNN provider, which reaches the same SDK without ExecuTorch.

The batch has three targets: the case through ExecuTorch, its ONNX model on the CPU, which shows that the model is
faithful, and that model on the HTP's emulator.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.compile.plain import compile_plainly
from hexrig_pipeline.compile.subject import Subject
from hexrig_pipeline.messages.requests import FrontEndTask
from hexrig_pipeline.messages.studies import OnnxFacts
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.targets import chipset

PROVIDER = "QNNExecutionProvider"
LIBRARIES = "lib/x86_64-linux-clang"
# QNN's codes for its floating-point types have this high byte.
FLOAT_TYPES = 0x02
CONVERSIONS = {"Quantize", "Dequantize", "Convert", "Cast"}


def run_both_front_ends(batch: Batch, task: FrontEndTask) -> None:
    """Reports the steps of the three targets, and leaves the ONNX model's facts in a file for the worker."""
    subject, (own, on_cpu, on_htp) = Subject(batch, task), batch.targets
    compile_plainly(subject, own)
    subject.load_sdk(on_htp)
    graph = subject.quantized(on_htp.soc)
    batch.family.enter("export")
    # Last, so that the build's own packages stay in use.
    sys.path.append(task["packages"])
    from hexrig_pipeline.study.onnx_models import onnx_model

    model = onnx_model(subject.exported.module() if graph is None else graph, subject.case.example)
    facts: OnnxFacts = {"model": batch.outbox.blob(model), "options": _provider_options(on_htp)}
    _leave(batch, facts)
    batch.isolated([on_cpu], lambda: _run(subject, on_cpu, _on_cpu(model)))
    batch.isolated([on_htp], partial(_run_on_htp, subject, on_htp, model, facts, graph))


def _leave(batch: Batch, facts: OnnxFacts) -> None:
    (batch.exchange / "onnx.json").write_text(json.dumps(facts))


def _provider_options(target: Target) -> dict[str, str]:
    return {
        "soc_model": str(chipset(target.soc).value),
        "enable_htp_fp16_precision": "1",
        # Otherwise the CPU quantizes the inputs.
        "offload_graph_io_quantization": "0",
    }


def _session_options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def _on_cpu(model: bytes) -> Any:
    import onnxruntime

    options = _session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _run_on_htp(
    subject: Subject, target: Target, model: bytes, facts: OnnxFacts, quantized: GraphModule | None
) -> None:
    import onnxruntime

    batch, libraries = subject.batch, Path(target.sdk_root, LIBRARIES)
    batch.family.start_new_log()
    batch.family.enter("lower")
    onnxruntime.register_execution_provider_library(PROVIDER, str(libraries / "libonnxruntime_providers_qnn.so"))
    options, dumps = _session_options(), batch.scratch / "qnn-graphs"
    dumps.mkdir()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    own = {
        "backend_path": str(libraries / "libQnnHtp.so"),
        "dump_json_qnn_graph": "1",
        "json_qnn_graph_dir": str(dumps),
    }
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
    options.add_provider_for_devices(devices, facts["options"] | own)
    session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
    graphs = [json.loads(path.read_bytes()).get("graph") for path in sorted(dumps.glob("*.json"))]
    nodes = [(node, graph["tensors"]) for graph in filter(None, graphs) for node in graph["nodes"].values()]
    facts["qnn_ops"] = list(dict.fromkeys(node["type"] for node, _ in nodes))
    facts["avoids_quantizing"] = bool(
        quantized is not None and _is_all_quantized(quantized) and any(_gives_floats(*each) for each in nodes)
    )
    _leave(batch, facts)
    _run(subject, target, session)


def _gives_floats(node: dict[str, Any], tensors: dict[str, Any]) -> bool:
    types = (tensors[name]["data_type"] for name in node["output_names"])
    return node["type"] not in CONVERSIONS and any(each >> 8 == FLOAT_TYPES for each in types)


def _is_all_quantized(graph: GraphModule) -> bool:
    """Tells whether every float that an op computes is quantized at once."""
    calls = (node for node in graph.graph.nodes if node.op == "call_function" and "quantize" not in op_name(node))
    floats = (node for node in calls if getattr(node.meta.get("val"), "dtype", None) == torch.float32)
    return all(any("quantize" in op_name(user) for user in node.users) for node in floats)


def _run(subject: Subject, target: Target, session: Any) -> None:
    batch = subject.batch
    batch.report_compile(target, {})
    batch.family.enter("execute")
    names, outputs = [each.name for each in session.get_inputs()], []
    for sample in subject.case.samples:
        answers = session.run(None, {name: each.contiguous().numpy() for name, each in zip(names, sample, strict=True)})
        outputs.append([batch.outbox.tensor(torch.from_numpy(each)) for each in answers])
    batch.report_execute(target, {"outputs": outputs})
