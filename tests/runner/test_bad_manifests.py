"""Bad manifests, under AddressSanitizer and UBSan."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.runner.building import sanitized_runner
from tests.runner.running import Runner, call

pytestmark = pytest.mark.real

FINDING = 99
INPUT = {"file": "input_0.raw", "dtype": "float32", "sizes": [3], "dim_order": [0]}
CALLS = [
    call("both", INPUT, INPUT, save=[0], warm_up=1, repeats=2),
    call("forward", {"call": 0, "output": 1}, writes=[{"output": 0, "cache": 0, "at": 0}]),
    call("forward", {"cache": 0, "length": 3}),
    call("rank_0", {"call": 2, "output": 0, "best_of_row": -1, "dtype": "int64", "sizes": []}),
]
CACHES = [{"file": "input_0.raw", "dtype": "float32", "sizes": [3], "dim": 0}]
ODD_VALUES = [None, True, -1, 0, 1, 2, 1.5, 255, 2**31 - 1, 2**64, "", "\0", "x" * 5000, [], [[]], [0, 0], {}]


@pytest.fixture
def runner(tmp_path):
    # The libraries keep memory until the process ends, and the leak check needs ptrace.
    options = {"ASAN_OPTIONS": f"exitcode={FINDING}:detect_leaks=0", "UBSAN_OPTIONS": f"exitcode={FINDING}"}
    runner = Runner(tmp_path, sanitized_runner(), **options)
    runner.tensor([1, 2, 3])
    return runner


def changed(runner, path, value):
    manifest = place = json.loads(json.dumps(runner.manifest(*CALLS, caches=CACHES)))
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] = value
    return json.dumps(manifest).encode()


def paths_in(value):
    steps = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list | tuple) else ()
    return [(step, *rest) for step in steps for rest in [(), *paths_in(value[step])]]


def test_unchanged_manifest_runs(runner):
    ran = runner.run(*CALLS, caches=CACHES, intermediate_bytes=1 << 16)
    assert ran.outputs() == [[[2, 4, 6], None], [[2, 5, 10]], [[3, 6, 11]], [3]]


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("format", 2, "format is newer than this runner"),
        ("extra", 1, "the manifest has the unknown field extra"),
        ("program", "a\0b", "program must be a name"),
        ("performance_mode", "fast", "is no performance mode"),
        ("profile", 1, "profile must be true or false"),
        ("intermediate_bytes", 2**40, "intermediate_bytes must be a whole number"),
        ("calls", [], "calls must have a call"),
        ("calls 0", {"method": "both"}, "calls[0] must be an object with the field inputs"),
        ("calls 0 repeats", 0, "calls[0].repeats must be a whole number from 1"),
        ("calls 0 save", [2], "no tensor as its output 2"),
        ("calls 0 inputs 0 dtype", "float", "calls[0].inputs[0].dtype is no dtype"),
        ("calls 0 inputs 0 sizes", [-3], "sizes[0] must be a whole number"),
        ("calls 0 inputs 0 sizes", [1] * 17, "has over 16 dims"),
        ("calls 0 inputs 0 sizes", [2**31 - 1] * 3, "too large for any memory"),
        ("calls 0 inputs 0 dim_order", [1], "must name each dim once"),
        ("calls 0 inputs 0 dim_order", [], "must name each dim once"),
        ("calls 1 inputs 0 call", 1, "must be an earlier call"),
        ("calls 1 inputs 0 output", 2, "call 0 gave no tensor as its output 2"),
        ("calls 1 inputs 0 file", "input_0.raw", "has the unknown field file"),
        ("passes", 0, "passes must be a whole number from 1"),
        ("caches 0 dim", 1, "caches[0].dim must be a whole number from 0 to 0"),
        ("caches 0 sizes", [], "must have a dim for the entries"),
        ("calls 1 writes 0 cache", 1, "must be one of the caches"),
        ("calls 1 writes 0 at", 4, "at must be a whole number from 0 to 3"),
        ("calls 1 writes 0 output", 1, "call 1 gave no tensor as its output 1"),
        ("calls 2 inputs 0 length", 4, "length must be a whole number from 0 to 3"),
        ("calls 3 inputs 0 call", 3, "must be an earlier call"),
        ("calls 3 inputs 0 best_of_row", 0.5, "best_of_row must be a whole number"),
        ("calls 3 inputs 0 dtype", "float32", "must be int32 or int64"),
        ("calls 3 inputs 0 sizes", [2], "must be those of one element"),
    ],
)
def test_bad_field_is_named(runner, path, value, words):
    ran = runner.run_text(changed(runner, [int(step) if step.isdigit() else step for step in path.split()], value))
    assert (ran.failure[:2], words in ran.results["error"]["message"]) == ((2, "manifest"), True), ran.log


@pytest.mark.parametrize(
    "text",
    [b"", b"[]", b'{"format": 1', b'{"\xff\xfe": 1}', b'{"format": 1e999}', b"[" * 100_000 + b"]" * 100_000],
    ids=lambda text: repr(text[:20]),
)
def test_text_that_is_no_manifest_is_refused(runner, text):
    assert runner.run_text(text).failure == (2, "manifest", None)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    path=st.sampled_from(paths_in({"format": 1, "program": "", "folder": "", "caches": CACHES, "calls": CALLS})),
    value=st.sampled_from(ODD_VALUES),
)
def test_any_odd_value_ends_with_results_that_agree_with_the_status(runner, path, value):
    ran = runner.run_text(changed(runner, path, value))
    assert ran.status in (0, 1, 2, 3), ran.log
    assert (ran.status == 0) == ("error" not in ran.results and len(ran.results["calls"]) == len(CALLS))
