"""Task-level figures: how far a model's answers, not its numbers, agree with the float module's."""

from collections.abc import Iterable

import numpy as np

from hexrig.case import Task
from hexrig.judging.accuracy.metrics import Array

TOP_CLASSES = 5
FIGURES_OF_TASK = {
    "classification": ("top1_agreement", "top5_agreement"),
    "embedding": ("embedding_cosine", "min_embedding_cosine"),
    "language": ("top1_agreement", "kl_divergence"),
}
LOWER_IS_BETTER = {"language": ("kl_divergence", "perplexity")}
"""For each task, those of its figures, and of the metrics that go with it, that fall as a model gets better."""


def task_figures(task: Task, floats: Iterable[Array], actuals: Iterable[Array]) -> dict[str, float]:
    """Measures how far a model's answers agree with the float module's.

    The arrays are one output's, for each sample. Each row of the last dim is one answer.
    """
    of_samples = []
    for pair in zip(floats, actuals, strict=True):
        if pair[0].shape != pair[1].shape or not pair[0].size or not pair[0].ndim:
            return {}
        wanted, given = (np.nan_to_num(array.reshape(-1, array.shape[-1]).astype(np.float32)) for array in pair)
        of_samples.append(_OF_ROWS[task](wanted, given))
    of_rows = np.concatenate(of_samples)
    figures = (of_rows.mean(), of_rows.min()) if task == "embedding" else of_rows.mean(axis=0)
    return {name: round(float(value), 6) for name, value in zip(FIGURES_OF_TASK[task], figures, strict=True)}


def _agreements(wanted: Array, given: Array) -> Array:
    """Gives two figures for each row: whether the best class is the same, and the share of the best five that are."""
    # A stable sort, so that a constant output agrees only by chance.
    best, chosen = (np.argsort(-rows, axis=1, kind="stable")[:, :TOP_CLASSES] for rows in (wanted, given))
    shared = (best[:, :, None] == chosen[:, None, :]).any(axis=2).mean(axis=1)
    return np.stack([best[:, 0] == chosen[:, 0], shared], axis=1)


def _cosines(wanted: Array, given: Array) -> Array:
    wanted, given = wanted.astype(np.float64), given.astype(np.float64)
    norms = np.linalg.norm(wanted, axis=1) * np.linalg.norm(given, axis=1)
    both_zero = (wanted == given).all(axis=1).astype(np.float64)
    cosines: Array = np.divide((wanted * given).sum(axis=1), norms, out=both_zero, where=norms > 0)
    return cosines


def _next_tokens(wanted: Array, given: Array) -> Array:
    """Gives two figures for each row of logits: whether the best token is the same, and the KL divergence in nats."""
    logs = [
        rows - np.logaddexp.reduce(rows, axis=1, keepdims=True) for rows in (wanted.astype(float), given.astype(float))
    ]
    divergences = (np.exp(logs[0]) * (logs[0] - logs[1])).sum(axis=1)
    return np.stack([wanted.argmax(axis=1) == given.argmax(axis=1), divergences], axis=1)


_OF_ROWS = {"classification": _agreements, "embedding": _cosines, "language": _next_tokens}
