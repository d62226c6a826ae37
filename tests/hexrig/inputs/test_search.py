import pytest

from hexrig.inputs.search import Search

CASES = ["op/mean/keepdim", "op/var_mean/all", "op/conv2d/k=3", "op/_softmax/dim[1]", "block/add-norm"]


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        *(
            (name, [0, 1])
            for name in ("torch.mean", "aten::mean.out", "torch.ops.aten.mean.dim", "Tensor.mean()", " MEAN\n")
        ),
        ("mean*", [0]),
        ("op/mean/*", [0]),
        ("*mean", [0, 1]),
        ("var-mean", [1]),
        ("conv k=3", [2]),
        ("nn.Conv2d k = 3", [2]),
        ("conv k=5", []),
        ("aten._softmax.default", [3]),
        ("dim[1]*", [3]),
        ("aten.add_.Tensor", [4]),
        ("", [0, 1, 2, 3, 4]),
    ],
)
def test_search_takes_names_as_code_logs_and_people_spell_them(typed, found):
    assert [at for at, case in enumerate(CASES) if Search(typed).finds(case)] == found


def test_each_word_may_be_in_another_text():
    assert Search("run error mean").finds("op/mean/a", None, "run_error")
    assert not Search("run error mean").finds("op/add/a", None, "run_error")
