"""Verdicts against what plain ExecuTorch 1.6.0 gave on the emulator, which expected.json records."""

import json
import random
from collections import defaultdict
from pathlib import Path

import pytest

pytestmark = pytest.mark.real

ROWS = json.loads(Path(__file__).with_name("expected.json").read_text())


def case_id(row):
    return f"report/{row['case'].replace('_', '-')}"


def submit_rows(lab, **fields):
    """A job for each set of targets, so that exactly the rows' cells are run."""
    cases = defaultdict(list)
    sdks = defaultdict(list)
    for row in ROWS:
        sdks[case_id(row), row["precision"], row["soc"]].append(row["sdk"])
    for (case, precision, soc), versions in sdks.items():
        cases[precision, soc, tuple(versions)].append(case)
    return [lab.submit(*ids, precisions=[p], socs=[soc], sdks=sdks, **fields) for (p, soc, sdks), ids in cases.items()]


def by_cell(lab, jobs):
    return {(r.case, r.precision, r.soc, r.sdk): r for job in jobs for r in lab.results(job)}


@pytest.fixture(scope="module")
def results(lab):
    return by_cell(lab, submit_rows(lab))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: "-".join(row[key] for key in ("case", "precision", "soc", "sdk")))
def test_row_gets_its_verdict(results, row):
    result = results[case_id(row), row["precision"], row["soc"], row["sdk"]]
    assert result.verdict == row["verdict"], result.summary
    if row["sqnr_db"] is not None:
        assert result.accuracy.sqnr_db == pytest.approx(row["sqnr_db"], abs=2)


def test_result_records_its_toolchain(results):
    result = results["report/where-two-scalars", "fp16", "SM8650", "2.47.0"]
    assert (result.executorch, result.executor, len(result.executorch_commit)) == ("1.6.0", "emulator", 40)
    assert result.sdk_build_id.startswith("v2.47.0.")


def test_fallback_gives_the_validators_reason_for_each_node(results):
    result = results["report/rank6-window-partition", "fp16", "SM8650", "2.51.0"]
    assert result.delegation.cpu_ops == (
        "aten.view_copy.default",
        "aten.permute_copy.default",
        "aten.view_copy.default",
    )
    for node in result.delegation.cpu_nodes:
        assert (node.cause, "incorrect Rank 6" in node.reason) == ("validator", True)
    assert {(d.node, d.code) for d in result.diagnostics} == {(n.node, 3110) for n in result.delegation.cpu_nodes}


def test_fallback_without_a_builder_says_so(results):
    (node,) = results["report/mean-rank0", "fp16", "SM8650", "2.51.0"].delegation.cpu_nodes
    assert (node.op, node.cause) == ("aten.mean.default", "no_builder")


def test_healthy_cells_have_no_diagnostics(results):
    assert [d.message for result in results.values() if result.verdict == "pass" for d in result.diagnostics] == []


def answer(lab, result):
    """All that speed must not change."""
    outputs = [attempt.observation.outputs for attempt in lab.attempts(result) if attempt.step == "execute"]
    facts = result.model_dump(include={"verdict", "signature", "stage", "accuracy", "delegation", "fusions"})
    return facts | {"outputs": outputs, "diagnostics": [d.model_dump(exclude={"line"}) for d in result.diagnostics]}


def was_shared(lab, result):
    return lab.attempts(result)[0].observation.shared_lowering


def assert_same_answers(lab, fast, plain):
    assert fast.keys() == plain.keys()
    assert not any(was_shared(lab, result) for result in plain.values())
    # Only a cell with a failed step is tried plainly.
    assert [cell for cell, result in fast.items() if not (was_shared(lab, result) or result.stage)] == []
    assert sum(was_shared(lab, result) for result in fast.values()) >= 0.75 * len(fast)
    for cell in fast:
        assert answer(lab, fast[cell]) == answer(lab, plain[cell]), cell


def test_plain_path_gives_the_same_answers_for_every_row(lab, results):
    assert_same_answers(lab, results, by_cell(lab, submit_rows(lab, plain=True)))


def test_plain_path_gives_the_same_answers_across_targets(lab):
    """Here one lowering serves many targets, of which some disagree with the first."""
    catalogue = sorted(case.id for case in lab.client.cases() if case.id.startswith("op/"))
    sampled = random.Random(0).sample(catalogue, 4)
    one_of_each_op = {case.split("/")[1]: case for case in catalogue if "norm" not in case}
    requests = [
        (random.Random(1).sample(sorted(one_of_each_op.values()), 30), {"socs": ["SM8550"]}),
        (sampled, {"socs": ["SM8450", "SM8750"], "sdks": ["2.48.40", "2.51.0"]}),
        (["report/bmm-16bit-on-v68"], {"precisions": ["16a16w"], "socs": ["SM8650", "SM8350", "SM8750"]}),
        (["report/linear-fp16-unsupported-soc"], {"precisions": ["fp16"], "socs": ["SM7675", "SM8650"]}),
        (["report/conv-leaky-relu-fusion"], {"socs": ["SM8750", "SM8450"], "sdks": ["2.47.0", "2.50.40"]}),
        (["report/rank0-counter"], {"precisions": ["fp16", "8a8w"]}),
    ]
    fast, plain = (
        by_cell(lab, [lab.submit(*cases, fresh=True, plain=plain, **fields) for cases, fields in requests])
        for plain in (False, True)
    )
    assert_same_answers(lab, fast, plain)
    assert [fast["report/bmm-16bit-on-v68", "16a16w", soc, "2.51.0"].verdict for soc in ("SM8650", "SM8350")] == [
        "pass",
        "fallback",
    ]
