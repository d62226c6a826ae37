import pytest

from hexrig_pipeline.hunting.survey import digests_by_op

SOURCE = """
SCALE = 1
class Elu:
    target = "aten.elu.default"
class Relu:
    target = ops.aten.relu.default
    def build(self): return 0
"""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [("return 0", "return 2", {"relu"}), ("SCALE = 1", "SCALE = 2", {"elu", "relu"}), ("0\n", "0  # why\n", set())],
)
def test_change_counts_for_the_ops_that_its_class_names_or_else_its_file(tmp_path, old, new, changed):
    (path := tmp_path / "op_any.py").write_text(SOURCE)
    before = digests_by_op([path])
    path.write_text(SOURCE.replace(old, new))
    assert {op for op, digest in digests_by_op([path]).items() if digest != before[op]} == changed


def test_file_that_names_no_op_counts_for_the_one_in_its_name(tmp_path):
    (path := tmp_path / "decompose_linalg_vector_norm.py").write_text("pass")
    assert list(digests_by_op([path])) == ["linalg_vector_norm"]
