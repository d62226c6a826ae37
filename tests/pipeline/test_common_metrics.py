import math

import pytest
import torch

from hexrig_pipeline.metrics import mean_cosine, mean_iou, perplexity, top_k_accuracy

pytestmark = pytest.mark.real


def test_top_k_counts_rows_over_all_samples():
    outputs = [torch.tensor([[3.0, 2, 1], [1, 2, 3]]), torch.tensor([1.0, 3, 2])]

    assert top_k_accuracy(outputs, [[0, 1], 0]) == 1 / 3
    assert top_k_accuracy(outputs, [[0, 1], 0], k=2) == 2 / 3
    assert top_k_accuracy(outputs, [[0, -100], 1]) == 1


@pytest.mark.parametrize("value", [0.0, math.nan])
def test_constant_output_is_right_only_by_chance(value):
    assert top_k_accuracy([torch.full((4, 4), value)], [torch.arange(4)]) == 0.25


def test_perplexity_of_an_even_guess_is_the_vocabularys_size():
    sure = torch.tensor([[[50.0, 0, 0, 0]]])

    assert perplexity([torch.zeros(1, 3, 7)], [[1, 2, -100]]) == pytest.approx(7)
    assert perplexity([torch.zeros(1, 4), sure], [3, 0]) == pytest.approx(2)


def test_iou_is_the_mean_over_classes_or_that_of_one_mask():
    scores = torch.tensor([[[1.0, 1, 1, 0], [0, 0, 0, 1]]])

    assert mean_iou([scores], [[0, 0, 1, 1]]) == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert mean_iou([torch.tensor([[[1.0, 1, -1, -1]]])], [[0, 1, 1, 0]]) == pytest.approx(1 / 3)


def test_cosine_is_the_mean_over_rows():
    assert mean_cosine([torch.tensor([[2.0, 0], [0, 1]])], [[[1, 0], [1, 0]]]) == 0.5


def test_label_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="holds 2 answers, but its label holds 1"):
        top_k_accuracy([torch.zeros(2, 5)], [3])
