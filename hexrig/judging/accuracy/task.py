"""Task-level figures: how far a model's answers, not its numbers, agree with the float module's."""

from collections.abc import Sequence

import numpy as np

from hexrig.case import Task
from hexrig.judging.accuracy.metrics import Array

TOP_CLASSES = 5


def task_figures(task: Task, floats: Sequence[Array], actuals: Sequence[Array]) -> dict[str, float]:
    """Measures how far a classifier's or an embedding's answers agree with the float module's.

    The arrays are one output's, for each sample. Each row of the last dim is one answer.
    """
    if any(a.shape != f.shape or not f.size or not f.ndim for f, a in zip(floats, actuals, strict=True)):
        return {}
    wanted, given = (
        np.nan_to_num(np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays]).astype(np.float32))
        for arrays in (floats, actuals)
    )
    figures = _agreement(wanted, given) if task == "classification" else _cosines(wanted, given)
    return {name: round(float(value), 6) for name, value in figures.items()}


def _agreement(wanted: Array, given: Array) -> dict[str, float]:
    # A stable sort, so that a constant output agrees only by chance.
    best, chosen = (np.argsort(-rows, axis=1, kind="stable")[:, :TOP_CLASSES] for rows in (wanted, given))
    return {
        "top1_agreement": np.mean(best[:, 0] == chosen[:, 0]),
        "top5_agreement": float(np.mean((best[:, :, None] == chosen[:, None, :]).any(axis=2))),
    }


def _cosines(wanted: Array, given: Array) -> dict[str, float]:
    wanted, given = wanted.astype(np.float64), given.astype(np.float64)
    norms = np.linalg.norm(wanted, axis=1) * np.linalg.norm(given, axis=1)
    both_zero = (wanted == given).all(axis=1).astype(np.float64)
    cosines = np.divide((wanted * given).sum(axis=1), norms, out=both_zero, where=norms > 0)
    return {"embedding_cosine": cosines.mean(), "min_embedding_cosine": cosines.min()}
