"""Whatever a person types or saves, a parser gives a value or an error that is meant for that person."""

import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hexrig.case import SourceCase
from hexrig.compare.selector import parse_selector
from hexrig.errors import InputError
from hexrig.inputs.case_file import check_case
from hexrig.inputs.grid import expand, grid_size
from hexrig.inputs.json_limits import MAX_DEPTH, check_json
from hexrig.inputs.known_issue_file import load_known_issues
from hexrig.values.cron import parse_cron
from hexrig.values.sdks import SDK_WHEELS, resolve_sdk
from hexrig.values.socs import parse_soc
from hexrig_cli.jobs.job_files import read_job_file


def texts(*words):
    return st.lists(st.sampled_from(words) | st.text(max_size=2), max_size=12).map("".join)


SELECTORS = texts("sdk:", "soc:", "job:", "build:", "label:", "executor:", "=", ",", " ", "2.51.0", "sm8650", "device")
FILES = texts(
    "cases", "known_issues", "reason", "sdks", ": ", "- ", "\n", "  ", "[", "]", "{", "}", "&a ", "*a", "!!", '"'
)
VALUES = st.recursive(
    st.none() | st.integers() | st.text('[]{}",\\\U0001f600a'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('["\\'), inner, max_size=3),
    max_leaves=8,
)


@given(
    SELECTORS
    | st.lists(st.sampled_from(["sdk:2.5", " SOC: sm8650", "label:a=b=c", "job:1f"]), max_size=3).map(",".join)
)
def test_selector_reads_back_what_it_writes(text):
    try:
        selector = parse_selector(text)
    except InputError:
        return
    assert parse_selector(str(selector)) == selector


@pytest.mark.parametrize(
    ("parse", "words"),
    [
        (parse_cron, ("* ", "*", "/", "-", ",", "0 ", "31 ", "2 ", "mon", "@daily", "* * * * *")),
        (parse_soc, ("sm", "SM", "8650", "8550", " ", "-", "P")),
        (lambda text: resolve_sdk(text, SDK_WHEELS), ("2", ".", "51", "2.51", ".0", "v", "latest", " ")),
    ],
    ids=["cron", "soc", "sdk"],
)
@given(data=st.data())
def test_spelling_that_is_taken_is_a_fixed_point(parse, words, data):
    try:
        parsed = parse(data.draw(texts(*words)))
    except InputError:
        return
    assert parse(parsed) == parsed


@pytest.mark.parametrize("read", [read_job_file, load_known_issues])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=FILES.map(str.encode) | st.binary(max_size=8), suffix=st.sampled_from([".yaml", ".json"]))
def test_any_file_is_read_or_refused(tmp_path, read, data, suffix):
    (path := tmp_path / f"file{suffix}").write_bytes(data)
    with suppress(InputError):
        assert isinstance(read(path), dict | list)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cases=st.lists(st.text("ab/*-é 1.", min_size=1).map(lambda text: f"op{text}x"), min_size=1), mark=st.booleans())
def test_job_file_is_the_same_as_yaml_or_json_from_any_editor(tmp_path, cases, mark):
    for name, text in (("job.yaml", yaml.safe_dump({"cases": cases})), ("job.json", json.dumps({"cases": cases}))):
        (tmp_path / name).write_text(text, encoding="utf-8-sig" if mark else "utf-8", newline="\r\n")
        assert read_job_file(tmp_path / name)["cases"] == cases


@given(
    texts("expect", " = ", "{", "}", "'min_sqnr_db'", ":", "3", "\n", "\r\n", "def f():", " ", ";", "'''", "\\", "#")
)
def test_checked_case_file_checks_to_the_same_again(source):
    try:
        checked = check_case(SourceCase(id="x", source=source))
    except InputError:
        return
    assert check_case(checked.definition).digest == checked.digest


@given(
    st.dictionaries(st.sampled_from("abc"), st.lists(st.integers(), min_size=1, max_size=3, unique=True), min_size=1)
)
def test_grid_gives_each_combination_once_under_an_id_of_its_own(grid):
    found = list(expand({"id": "x", "args": [f"${name}" for name in grid], "grid": grid}))
    assert len({each["id"] for each in found}) == len({tuple(each["args"]) for each in found}) == grid_size(grid)


def depth_of(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inner), default=0) if isinstance(inner, list) else 0


@given(VALUES, st.booleans())
def test_depth_is_counted_exactly_whatever_the_texts_hold(value, escaped):
    for _ in range(MAX_DEPTH - depth_of(value)):
        value = [value]
    check_json(json.dumps(value, ensure_ascii=escaped).encode())
    with pytest.raises(InputError, match="nested"):
        check_json(json.dumps([value], ensure_ascii=escaped).encode())
