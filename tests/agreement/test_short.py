"""A few cases of `make agreement`."""

from dataclasses import replace

import pytest

from tests.agreement.comparing import compare
from tests.agreement.variety import draw

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def compared(lab, tmp_path_factory):
    one_of_each_form = {case.form: case for case in draw(seed=1, count=40)}
    return compare(lab, list(one_of_each_form.values()), tmp_path_factory.mktemp("agreement"))


def test_hexrig_and_plain_executorch_agree_on_each_way_of_giving_a_case(compared):
    assert len(compared) == 5
    assert [str(each) for each in compared if each.outcome not in ("agree", "adjusted")] == []


def test_check_sees_a_false_pass_and_another_figure(compared):
    passes = (each for each in compared if each.outcome == "agree" and each.result["verdict"] == "pass")
    passed = next(each for each in passes if not each.plain["outputs"][0]["is_integer"])
    for figure, difference in ((5, "verdict"), (passed.result["accuracy"]["sqnr_float_db"] - 1, "sqnr_float_db")):
        outputs = [output | {"float_db": figure} for output in passed.plain["outputs"]]
        changed = replace(passed, plain=passed.plain | {"outputs": outputs})
        assert changed.differences[0].startswith(difference)
