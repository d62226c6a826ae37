import json
from datetime import date

import pytest

from hexrig.compare.known_issue_rules import IssueMatcher, issue_for
from hexrig.compare.standing import Standing
from hexrig.errors import InputError
from hexrig.exit_status import status_of_change
from hexrig.inputs.known_issue_file import load_known_issues
from hexrig.known_issue import KnownIssue, StoredIssue
from tests.made_results import change_between, result

SIGNATURE = "mismatch:aten.where.self:output:sqnr:20-30dB"


def issue(**changes):
    return StoredIssue.model_validate({"reason": "why", "case": "op/where/*", "signature": SIGNATURE} | changes)


def failure(verdict="mismatch", **changes):
    return result(verdict, **{"case": "op/where/scalars", "signature": SIGNATURE, "sqnr_db": 25} | changes)


@pytest.mark.parametrize(
    ("scope", "cell", "covers"),
    [
        ({}, {}, True),
        ({}, {"case": "op/mul/scalar"}, False),
        ({}, {"signature": "mismatch:aten.where.self:output:sqnr:<10dB"}, False),
        ({"signature": "mismatch:*"}, {}, True),
        ({"signature": "mismatch:*"}, {"verdict": "run_error", "signature": "run_error:crash"}, False),
        ({"signature": "*"}, {"verdict": "infra_error"}, False),
        ({"signature": "*"}, {"verdict": "invalid"}, False),
        ({"case": "grid[n=1]"}, {"case": "grid[n=1]"}, True),
        ({"soc": "sm8650"}, {}, True),
        ({"soc": "SM8550"}, {}, False),
        ({"arch": "V75"}, {}, True),
        ({"arch": 68}, {}, False),
        ({"arch": 68, "soc": "SM8650"}, {}, True),
        ({"precision": "8a8w"}, {"recipe": "8a8w[dlbc=true]"}, True),
        ({"precision": "fp16"}, {}, False),
        ({"sdk_to": "2.50"}, {"sdk": "2.50.40"}, True),
        ({"sdk_to": "2.50"}, {"sdk": "2.51.0"}, False),
        ({"sdk_from": "2.9"}, {"sdk": "2.47.0"}, True),
        ({"sdk_from": "2.48.40"}, {"sdk": "2.48.0"}, False),
        ({"sdk_from": "2.48", "sdk_to": "2.48"}, {"sdk": "2.48.40"}, True),
        ({"min_sqnr_db": 25}, {}, True),
        ({"min_sqnr_db": 25}, {"sqnr_db": 24.9}, False),
        ({"min_sqnr_db": 0}, {"sqnr_db": None}, False),
    ],
    ids=str,
)
def test_issue_covers_only_what_fits_every_scope(scope, cell, covers):
    assert bool(IssueMatcher([issue(**scope)]).covering(Standing.of(failure(**cell)))) == covers


def test_known_failure_leaves_the_gate_with_and_without_a_baseline():
    known = failure(known_issue=issue())
    for base in (None, result(case="op/where/scalars"), failure("run_error", signature="run_error:crash")):
        assert [status_of_change(change_between(base, each)) for each in (failure(), known)] == [1, 0]


def test_loss_within_a_pass_is_covered_only_with_all_its_causes():
    lost_fusion = [issue(case="*", signature="fusion_lost:conv+relu")]
    assert not change_between(result(fused=True), result(fused=False), lost_fusion).fails_gate
    assert change_between(result(fused=True), result(fused=False, cpu_ops=["a"]), lost_fusion).fails_gate


@pytest.mark.parametrize(("verdict", "resolves"), [("pass", True), ("compiled", False), ("fallback", False)])
def test_only_a_real_pass_resolves_wrong_numbers(verdict, resolves):
    assert bool(change_between(failure(known_issue=issue()), result(verdict)).resolves) == resolves


@pytest.mark.parametrize(
    ("scope", "verdict", "last_failure", "announces"),
    [
        ({"case": "op/where/scalars"}, "pass", None, True),
        ({"case": "op/where/scalars"}, "compiled", None, False),
        ({"case": "op/where/scalars", "sdk_to": "2.50"}, "pass", None, False),
        ({"case": "op/where/scalars", "signature": "compile_error:*"}, "compiled", None, True),
        ({"case": "op/where/scalars", "signature": "fusion_lost:*"}, "pass", None, False),
        ({}, "pass", None, False),
        ({}, "pass", SIGNATURE, True),
        ({}, "pass", "run_error:crash", False),
    ],
    ids=str,
)
def test_pass_is_announced_where_the_issue_expects_a_failure(scope, verdict, last_failure, announces):
    cell = Standing.of(result(verdict, case="op/where/scalars"))._replace(last_failure=last_failure)
    assert bool(IssueMatcher([issue(**scope)]).outdated_by(cell)) == announces


def test_issue_from_a_result_covers_it_and_nothing_near():
    cell = Standing.of(failure(case="a*[1]"))
    matcher = IssueMatcher([StoredIssue(**issue_for([cell], "why").model_dump())])
    assert matcher.covering(cell._replace(sdk="2.60.0", sqnr_db=22.5))
    for other in ({"case": "ab1"}, {"soc": "SM8550"}, {"recipe": "fp16"}, {"sqnr_db": 21}, {"signature": "mismatch:b"}):
        assert not matcher.covering(cell._replace(**other))
    with pytest.raises(InputError, match="is pass"):
        issue_for([Standing.of(result())], "why")


YAML = """\
known_issues:
  - Case: op/where/*
    signature: "mismatch:*"
    soc: sm8650
    arch: [v68, 69]
    sdk-to: 2.50
    min_sqnr_db: 20
    link:
    expires: 2027-01-31
    reason: >
      Wrong for
      two scalars (é), see 12
"""
AS_READ = KnownIssue(
    cases=["op/where/*"],
    signatures=["mismatch:*"],
    socs=["SM8650"],
    archs=[68, 69],
    sdk_to="2.50",
    min_sqnr_db=20,
    expires=date(2027, 1, 31),
    reason="Wrong for two scalars (é), see 12",
)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.yaml", YAML.encode()),
        ("a.yml", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.yaml", YAML.encode("utf-16")),
        ("a.JSON", json.dumps([AS_READ.model_dump(mode="json")], indent="\t").replace('"2.50"', "2.50").encode()),
    ],
    ids=["plain", "windows", "utf-16", "json"],
)
def test_file_as_people_save_it(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert load_known_issues(tmp_path / name) == [AS_READ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("soc:", "sock:", "known_issues[0]: unknown field 'sock'; nearest: socs"),
        ('    signature: "mismatch:*"\n', "", "give the result's `signature`"),
        ("link:", "soc: SM8550", "soc is given twice"),
        ("link:", "socs: SM8550", "socs is given twice"),
        ("link:", "link: javascript:alert(1)", "starts with https://"),
        ("link:", "sdk_from: 2.51", "runs backwards"),
        ("2027-01-31", "20270131", "as YYYY-MM-DD"),
        ("v68", "v67", "unknown HTP architecture"),
        ("known_issues", "issues", "under `known_issues`"),
        ("[v68, 69]", "[v68", "malformed"),
    ],
)
def test_bad_file_names_the_cause(tmp_path, old, new, words):
    (tmp_path / "a.yaml").write_text(YAML.replace(old, new))
    with pytest.raises(InputError) as refusal:
        load_known_issues(tmp_path / "a.yaml")
    assert words in str(refusal.value)
