"""Whole logs, with the root cause that follows from how each was provoked. Blame is model-labelled."""

import re
from collections.abc import Callable
from pathlib import Path

import pytest

from hexrig.judging.diagnosis import diagnose
from hexrig.judging.diagnosis.lines import read_lines
from hexrig.judging.diagnosis.matching import match_rule
from hexrig.judging.diagnosis.rules import RULES

HERE = Path(__file__).parent
ROOT_CAUSES = {
    ("library_missing", "lab"): "no_htp_library no_system_library no_libcxx empty_library no_ir_library adb_no_runner "
    "adb_not_executable adb_other_cpu adb_runner_library",
    ("toolchain_mismatch", "lab"): "wrong_library toolchain_mismatch",
    ("backend_setup", "lab"): "gpu_library",
    ("module_missing", "lab"): "no_bindings no_module",
    ("version_mismatch", "lab"): "newer_program",
    ("disk_full", "lab"): "full_disk flatc_full_disk",
    ("host_failure", "lab"): "few_files",
    ("device_lost", "lab"): "adb_no_phone adb_unknown_serial adb_refused adb_offline adb_lost_in_push",
    ("device_storage", "lab"): "adb_full_disk",
    ("adb_server", "lab"): "no_adb adb_server_lost",
    ("adb_error", "lab"): "adb_two_phones",
    ("input_mismatch", "program"): "input_dtype input_shape input_rank input_count",
    ("op_unsupported", "program"): "no_kernel no_out_variant no_builder",
    ("op_rejected", "program"): "instance_norm asymmetric_weight builder_declined datatypes_then_cpu_kernel rank6 "
    "linear_16bit_on_v68",
    ("precision_unsupported", "program"): "no_fp16",
    ("bad_quantization", "program"): "infinite_scale",
    ("export_error", "program"): "data_dependent",
    ("lowering_error", "program"): "maximum_after_conv full_like",
    ("graph_prepare", "program"): "conv_padding gt_after_conv isinf depthwise_conv_transpose",
    ("vtcm_exceeded", "program"): "wide_softmax vtcm_too_large",
    ("graph_too_large", "program"): "huge_tensor",
    ("op_package", "program"): "op_package_missing op_package_symbol op_package_no_entry",
    ("kernel_failed", "program"): "kernel_assert",
    ("program_load", "unknown"): "truncated_program not_a_program",
    ("delegate_init", "unknown"): "damaged_context damaged_context_header",
    ("execute_failed", "unknown"): "profiled_layer_norm",
    ("output_missing", "unknown"): "adb_missing_output",
    ("host_memory", "unknown"): "little_memory",
    ("crash", "unknown"): "segfault",
    ("killed", "unknown"): "killed",
    ("timeout", "unknown"): "timeout",
    None: "healthy_2_47 healthy_2_51 adb_healthy",
}
ROOT_CAUSE_OF = {name: cause for cause, names in ROOT_CAUSES.items() for name in names.split()}
NAMES = sorted(path.stem for path in (HERE / "logs").glob("*.log"))


@pytest.mark.parametrize("name", NAMES)
def test_captured_log_gives_its_root_cause_first(captured: Callable[[str], str], name: str) -> None:
    assert next(((each.kind, each.blame) for each in diagnose(captured(name))), None) == ROOT_CAUSE_OF[name]


@pytest.mark.parametrize(
    ("name", "kind", "code", "line", "advice"),
    [
        ("code", "execute_failed", 1100, 3, "did not run"),
        ("op_package", "op_package", None, 2, "op package did not load"),
        ("warning_cause", "version_mismatch", None, 4, "runner is too old"),
        ("other_runtime", "execute_failed", 1100, 1, "did not run"),
    ],
)
def test_log_written_after_a_public_report_gives_one_fault(
    name: str, kind: str, code: int | None, line: int, advice: str
) -> None:
    [found] = diagnose((HERE / "reported" / f"{name}.log").read_text(encoding="utf-8"))
    assert (found.kind, found.code, found.line, advice in (found.advice or "")) == (kind, code, line, True)


@pytest.mark.parametrize(
    ("line", "kind", "code"),
    [
        ("<E> Dma execution failed on the skel side. result = 0 transport error = 39", "execute_failed", 39),
        ("<E> Graph Execution failure, status 0x0, err 6001", "execute_failed", 6001),
        ("W [Qnn ExecuTorch]: Unknown QNN GraphInfo version 3.", "version_mismatch", None),
        ("[WARNING] [Qnn ExecuTorch]: Unknown QNN Htp graph blob info version 2.", "version_mismatch", None),
        ("[WARNING] [Qnn ExecuTorch]: The context binary contains 2 graphs. But now assume", "delegate_init", None),
        ("[E:onnxruntime:, a.cc:1 F] QNN SetupBackend failed Failed to initialize backend", "backend_setup", None),
        ("[E:onnxruntime:, a.cc:1 F] Failed to get context binary info.", "delegate_init", None),
        ("NPU crashed. SSR detected. Caused QNN graph execute error. Error code: 1007", "dsp_restart", 1007),
    ],
)
def test_relative_of_a_reported_line(line: str, kind: str, code: int | None) -> None:
    assert [(each.kind, each.code) for each in diagnose(line)] == [(kind, code)]


def test_manual_counts_the_rules_that_captured_logs_reach(captured: Callable[[str], str]) -> None:
    lines = (line for name in NAMES for line in read_lines(captured(name)))
    reached = {match.rule for line in lines if (match := match_rule(line.text, line.level))}
    manual = " ".join((HERE.parents[3] / "docs" / "diagnostics.md").read_text(encoding="utf-8").split())
    assert re.findall(r"(\d+) logs of real runs reach (\d+) of the (\d+) rules", manual) == [
        (str(len(NAMES)), str(len(reached)), str(len(RULES)))
    ]
