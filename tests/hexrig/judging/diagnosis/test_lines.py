from collections.abc import Callable

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hexrig.judging.diagnosis import decode_log, diagnose
from hexrig.judging.diagnosis.rules import RULES

Captured = Callable[[str], str]

TEXT = "<E> Größe has incorrect Rank 6.\n"
WRAPPERS = [
    "{}\r",
    "{}\r\r",
    "\x1b[31;1m{}\x1b[0m",
    "2026-01-02T03:04:05.6789012Z {}",
    "build\tRun tests\t2026-01-02T03:04:05.6789012Z {}",
    "[2026-01-02T03:04:05.678Z] {}",
    "03:04:05 {}",
    "worker-1  | {}",
    "E   {}",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_log_is_decoded(encoding: str) -> None:
    assert decode_log(TEXT.encode(encoding)) == TEXT


def test_big_endian_marks_are_read() -> None:
    assert {decode_log(("\ufeff" + TEXT).encode(name)) for name in ("utf-16-be", "utf-32-be")} == {TEXT}


@pytest.mark.parametrize(
    "data", [TEXT.encode("cp1252"), b"\0" * 5000 + b"\n" + TEXT.encode(), TEXT.encode("utf-16")[:-1]]
)
def test_damaged_file_is_still_explained(data: bytes) -> None:
    assert [d.values for d in diagnose(decode_log(data))] == [{"rank": "6"}]


@pytest.mark.parametrize(
    "stray", [b"\0", b"\0\0", b"\0" * 4097, b"\xff", b"\xe2\x9c"], ids=lambda stray: stray[:3].hex()
)
@pytest.mark.parametrize("at", [0, 4, 20, -1])
def test_stray_bytes_never_make_a_utf8_log_another_encoding(stray: bytes, at: int) -> None:
    data = TEXT.encode()[:at] + stray + TEXT.encode()[at:]
    assert decode_log(data) == data.decode(errors="replace")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_log_from_powershell_is_explained_line_for_line(captured: Captured, encoding: str) -> None:
    log = captured("rank6")
    assert diagnose(decode_log(log.replace("\n", "\r\n").encode(encoding))) == diagnose(log)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", ["healthy_2_51", "no_fp16", "toolchain_mismatch", "datatypes_then_cpu_kernel"])
def test_what_ci_and_terminals_add_changes_nothing(captured: Captured, name: str, wrapper: str) -> None:
    log = captured(name)
    assert diagnose("\n".join(map(wrapper.format, log.split("\n")))) == diagnose(log)


def test_lone_carriage_returns_end_lines(captured: Captured) -> None:
    assert diagnose(captured("rank6").replace("\n", "\r")) == diagnose(captured("rank6"))


@pytest.mark.parametrize(
    "prefix",
    [
        "03-04 10:00:00.001  1234  1240 {} [Qnn ExecuTorch]: ",
        "2026-03-04 10:00:00.001 +0100 shell  1234  1240 {} QnnDsp  : ",
        "{}/[Qnn ExecuTorch]( 1234): ",
        "03-04 10:00:00.001 {}/QnnDsp  ( 1234): ",
        "2026-03-04 10:00:00.001 1234-1240/com.example.app {}/QnnDsp: ",
        "2026-03-04 10:00:00.001  1234-1240  [Qnn ExecuTorch]        com.example.app      {}  ",
        "{} 00:00:00.001234 executorch:QnnManager.cpp:12] ",
        "{} executorch:QnnManager.cpp:12] ",
        "some new tool says: QnnDsp <{}> ",
    ],
)
def test_level_is_read_from_the_prefix(prefix: str) -> None:
    assert [d.message for d in diagnose(prefix.format("E") + "Flux overrun")] == ["Flux overrun"]
    assert diagnose(prefix.format("W") + "Failed to load skel") == []


def test_level_rewritten_by_github_actions_is_read() -> None:
    assert diagnose("Error:  [Qnn ExecuTorch]: Flux overrun") == diagnose("[ERROR] [Qnn ExecuTorch]: Flux overrun")
    assert diagnose("Warning:  [Qnn ExecuTorch]: Failed to load skel") == []


@pytest.mark.parametrize("filler", ["a", "/a", "1, ", "<E> ", "has incorrect ", 'Fatal signal (a) ("'])
def test_huge_line_gives_a_short_message(filler: str) -> None:
    [found] = diagnose("<E> x " + filler * 500_000)
    assert len(found.message) <= 600


FRAGMENTS = st.sampled_from(
    [phrase.strip("^$") for rule in RULES for phrase in rule.phrases] + ["\n", "\n<E> ", " 0x1f "]
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(FRAGMENTS | st.text(max_size=8) | st.just("\x1b]0;\x9b"), max_size=30).map("".join))
def test_any_text_gives_printable_diagnostics_that_point_into_it(log: str) -> None:
    for found in diagnose(log):
        assert found.line is not None
        assert 1 <= found.line <= log.count("\n") + log.count("\r") + 1
        assert not {"\x1b", "\x9b", "\n", "\0"} & set(found.message)


def test_traceback_that_torch_logs_is_one_diagnostic() -> None:
    prefix = "E1225 19:26:54.643000 13491 torch/_subclasses/fake_tensor.py:3255] [0/0] "
    lines = [
        "Traceback (most recent call last):",
        '  File "x.py", line 1, in f',
        "    g()",
        "RuntimeError: Sizes differ",
    ]
    found = diagnose("".join(f"{prefix}{line}\n" for line in lines))
    assert [(each.kind, each.message) for each in found] == [("python_exception", "RuntimeError: Sizes differ")]
