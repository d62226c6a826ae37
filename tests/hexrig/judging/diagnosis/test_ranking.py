from collections.abc import Callable

import pytest

from hexrig.judging.diagnosis import diagnose

Captured = Callable[[str], str]

ABORT = "03-04 10:00:00.009   77   77 F libc    : Fatal signal 6 (SIGABRT), code -1 in tid 77 (runner), pid 77"


def kinds(*lines: str) -> list[str]:
    return [d.kind for d in diagnose("\n".join(lines))]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("healthy_2_47", []),
        ("healthy_2_51", []),
        ("toolchain_mismatch", [("toolchain_mismatch", "lab", 14001, "error")]),
        ("infinite_scale", [("bad_quantization", "program", 6007, "error")]),
        (
            "linear_16bit_on_v68",
            [("op_rejected", "program", 3110, "error"), ("not_delegated", "program", None, "error")],
        ),
        (
            "datatypes_then_cpu_kernel",
            [
                ("op_rejected", "program", 3110, "error"),
                ("kernel_failed", "program", 0x12, "error"),
                ("op_rejected", "program", 3110, "warning"),
            ],
        ),
    ],
)
def test_real_run_gives_its_root_cause_first(captured: Captured, name: str, expected: list[object]) -> None:
    assert [(d.kind, d.blame, d.code, d.severity) for d in diagnose(captured(name))] == expected


def test_abort_after_failed_device_creation_is_the_labs() -> None:
    [found] = diagnose(
        "E [Qnn ExecuTorch]: Failed to create device_handle for Backend ID 6, error=14001\n"
        "E 00:00:00.1 executorch:method.cpp:110] Init failed for backend QnnBackend: 0x1\n" + ABORT
    )
    assert (found.kind, found.blame, found.code) == ("backend_setup", "lab", 14001)


def test_cause_takes_the_node_and_code_of_its_consequences() -> None:
    [found] = diagnose(
        "graph_prepare.cc:219::ERROR:could not create op: q::Gather.tcm\n"
        '<E> "aten_gather_default_2" generated: could not create op\n'
        "<E> RouterX86 graph prepare failed 12\n"
        "<E> Failed to finalize graph (id: 1) with err 1002\n"
        "AssertionError: Failed to generate Qnn context binary."
    )
    assert (found.op, found.node, found.code, found.line) == (
        "aten.gather.default",
        "aten_gather_default_2",
        1002,
        1,
    )


def test_cause_that_is_printed_last_still_comes_first() -> None:
    assert kinds("<E> DspTransport call failed, error 0x10", "<E> SSR Detected") == ["dsp_restart"]
    assert kinds("<E> Unknown rpc status 0x3ff", "<E> Failed to load skel, error: 4000") == ["skel_load"]
    assert kinds("AssertionError: Failed to generate Qnn context binary.", "<E> x has a bad scale") == [
        "bad_quantization"
    ]


def test_lab_fault_that_comes_later_does_not_take_the_blame() -> None:
    assert kinds("<E> graph prepare failed 12", "OSError: No space left on device") == [
        "graph_prepare",
        "disk_full",
    ]
    assert kinds("<E> SSR Detected", "<E> Failed to load skel, error: 4000") == ["dsp_restart"]
    assert kinds("<E> Failed to map weights buffer", "<E> Failed to create transport") == ["dsp_memory"]


def test_restarted_adb_server_does_not_outrank_a_failure() -> None:
    restart = "adb server version (40) doesn't match this client (41); killing..."
    assert kinds(restart, "<E> graph prepare failed 12") == ["graph_prepare", "adb_server"]


def test_fallback_does_not_outrank_a_crash(captured: Captured) -> None:
    assert kinds(captured("asymmetric_weight"), "Segmentation fault (core dumped)") == [
        "crash",
        "op_rejected",
    ]


def test_fault_of_a_later_run_is_not_folded() -> None:
    log = ["<E> Failed to load skel", *["compiling"] * 500, "<E> graph prepare failed 12"]
    assert kinds(*log) == ["skel_load", "graph_prepare"]


def test_missing_kernels_are_listed_once_each() -> None:
    lines = [
        f"[registry.cpp:1] kernel 'aten::{op}.out' not found.\n[method.cpp:2] Missing operator: [0] aten::{op}.out"
        for op in ("erf", "lgamma")
    ]
    assert [d.op for d in diagnose("\n".join(lines))] == ["aten.erf.out", "aten.lgamma.out"]


def test_unlisted_error_is_kept_and_shown_with_the_step_that_it_failed() -> None:
    step, unlisted = diagnose("<E> Flux capacitor overrun\n\n<E> Failed to finalize graph with err 1002")
    assert (step.kind, unlisted.kind) == ("graph_prepare", "unknown")
    assert step.message.startswith("Flux capacitor overrun")


def test_other_programs_in_logcat_are_left_out() -> None:
    others = 'E/linker  ( 5): library "libcamera.so" not found\nE/WifiHal ( 6): scan broke'
    assert kinds(others, "I/[Qnn ExecuTorch]( 7): Destroy Qnn context") == []
    assert kinds(others, "E/QnnDsp  ( 7): graph prepare failed 12") == ["graph_prepare"]
    assert kinds("E/WifiHal ( 6): scan broke") == ["unknown"]


def test_repeated_line_is_reported_once() -> None:
    assert kinds(*(f"<E> odd thing at 0x{address:x}" for address in range(5000))) == ["unknown"]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('<E> "aten_relu_default" generated: no', '<E> "aten_relu_default_41" generated: no', True),
        ('<E> "aten_relu_default" generated: no', '<E> "aten_gelu_default" generated: no', False),
        (
            "<E> Failed to finalize graph (id: 1) with err 1002",
            "<E> Failed to finalize graph (id: 9) with err 1002",
            True,
        ),
        (
            "<E> Failed to finalize graph (id: 1) with err 1002",
            "<E> Failed to finalize graph (id: 1) with err 6020",
            False,
        ),
        ("OSError: bad file /a/b/one.py at 0x7f01", "OSError: bad file /c/two.py at 0x55aa00", True),
        ("ValueError: shape [1, 2] of add_3", "ValueError: shape [4, 5, 6] of add", True),
        ("adb: device 'R5CT1' not found", "adb: device 'a9f3c2' not found", True),
        ("killed by SIGSEGV", "killed by SIGBUS", False),
    ],
)
def test_signature_groups_one_fault(one: str, other: str, same: bool) -> None:
    assert (diagnose(one)[0].signature == diagnose(other)[0].signature) is same
