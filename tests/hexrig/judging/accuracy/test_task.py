import numpy as np
import pytest

from hexrig.judging.accuracy.task import task_figures


def test_agreement_counts_rows_over_all_samples():
    logits = np.arange(10.0)[None]
    best_two_swapped = logits[:, [0, 1, 2, 3, 4, 5, 6, 7, 9, 8]]
    fifth_lost = logits[:, [5, 1, 2, 3, 4, 0, 6, 7, 8, 9]]
    figures = task_figures("classification", [logits, logits], [best_two_swapped, fifth_lost])
    assert figures == {"top1_agreement": 0.5, "top5_agreement": 0.9}


def test_cosine_is_by_row_and_a_dead_row_scores_zero():
    floats = np.array([[1.0, 0], [1, 0], [0, 3]])
    figures = task_figures("embedding", [floats], [np.array([[5.0, 0], [1, 1], [np.nan, 0]])])
    assert figures == {"embedding_cosine": pytest.approx((1 + 0.5**0.5) / 3, abs=1e-6), "min_embedding_cosine": 0}


def test_an_output_of_the_wrong_shape_has_no_figure():
    assert task_figures("embedding", [np.ones((2, 3))], [np.ones((3, 2))]) == {}
