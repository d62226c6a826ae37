"""What a backend engineer does with a git checkout: before-after with no case named, and bisect."""

import pytest

from hexrig_catalogue.catalogue import find_cases
from tests.cli.patches.repositories import commit, repository, write
from tests.end_to_end.test_builds import SITE_PACKAGES, SUB, case_file, sub_builder

pytestmark = pytest.mark.real

ELU, MUL = "backends/qualcomm/builders/op_elu.py", "backends/qualcomm/builders/op_mul.py"
TESTS = "backends/qualcomm/tests/test_qnn_delegate.py"
RETURN = "        return elu_op\n"
NEVER = "        if len(node.args) > 9:\n            return None\n"
FIRST_TEST = "    def test_qnn_backend_abs(self):\n"
NEW_TEST = """    def test_qnn_backend_my_elu(self):
        inputs = (torch.randn(2, 5, 3),)
        self.lower_module_and_test_output(self.get_qdq_module(torch.nn.ELU(), inputs), inputs)

"""


def installed(path):
    return (SITE_PACKAGES / "executorch" / path).read_text()


def test_patch_to_one_builder_gets_its_cases_and_its_table_with_no_case_named(lab, tmp_path):
    root = repository(tmp_path / "executorch", {ELU: installed(ELU), TESTS: installed(TESTS)})
    wrong = installed(ELU).replace("OpElu.op_name", '"Tanh"').replace(RETURN, NEVER + RETURN)
    quantized, its_rest = installed(TESTS).split("class TestQNNQuantizedOperator")
    tests = f"{quantized}class TestQNNQuantizedOperator{its_rest.replace(FIRST_TEST, NEW_TEST + FIRST_TEST, 1)}"
    write(root, {ELU: wrong, TESTS: tests})

    done = lab.hexrig("before-after", "--patched", root, "--precision", "8a8w", "--max-cases", "4")
    assert done.returncode == 1, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if "SDK 2." in line]
    cases = sorted(row[0].strip("| `") for row in rows)
    assert [case.rpartition("/")[0] for case in cases] == ["op/elu"] * 4 + ["qnn-delegate/quantized-operator"]
    assert cases[-1].endswith("/my_elu")
    # That case shows a known fault, and now fails in another way.
    expected = [("mismatch", "changed") if "elu/scales" in row[0] else ("pass", "regressed") for row in rows]
    assert [(row[2].partition(",")[0], row[4]) for row in rows] == expected
    never_run = wrong.splitlines().index("            return None") + 1
    report = done.stdout.replace("\\", "")
    assert f"No case ran Elu.define_node in builders/op_elu.py, line {never_run}." in report
    assert "Each runs the changed lines of Elu.define_node" in report
    assert "Each is a test that the patch adds or changes." in report


def test_bisect_skips_a_commit_without_an_answer_and_finds_the_one_that_broke_the_cell(lab, tmp_path):
    root = repository(tmp_path / "executorch", {SUB: sub_builder(), MUL: installed(MUL)})
    good = commit(root, {"README": "no Python"})
    commit(root, {MUL: installed(MUL).replace("OpElementWiseMultiply.op_name", "no_such_name")})
    commit(root, {MUL: installed(MUL)})
    guilty = commit(root, {SUB: sub_builder(adds=True)})
    commit(root, {"backends/qualcomm/runtime/QnnManager.cpp": "// a change"})

    done = lab.hexrig("bisect", case_file(tmp_path), "--checkout", root, "--good", good, "--precision", "fp16")
    assert done.returncode == 0, done.stderr
    assert f"The commit that broke it:\n  {guilty[:10]}" in done.stdout
    assert (done.stderr.count("skipped."), "1 of these commits change" in done.stdout) == (1, True)


def test_backends_own_tests_run_at_their_own_precisions(lab):
    names = [
        "floating-point-operator/abs",
        "quantized-operator/abs",
        "quantized-operator/16a4w_linear",
        "quantized-operator/linear_qat",
    ]
    results = lab.run(*(f"qnn-delegate/{name}" for name in names), precisions=None)
    assert [(each.precision, each.verdict) for each in results] == [
        ("fp16", "pass"),
        ("8a8w", "pass"),
        ("16a4w", "pass"),
        ("8a8w", "pass"),
    ]
    left_out = {test.id: test.reason for test in lab.client.left_out("qnn-delegate")}
    assert left_out["qnn-delegate/quantized-operator/rand"] == "it compares no outputs"
    assert not [reason for reason in left_out.values() if reason.startswith("it fails")]


def test_upstream_tests_that_are_left_out_are_broken_in_pytorch_itself(lab):
    left_out = {test.id for test in lab.client.left_out("upstream")}
    results = lab.run(*left_out, precisions=["fp16"])
    assert [(each.verdict, "RuntimeError" in each.summary) for each in results] == [("invalid", True)] * 12
    assert not left_out & {each.definition.id for each in find_cases("suite:upstream")}
