"""Common metrics, for a case file's `metric(outputs, labels)`.

Each takes one tensor for each sample, and one label for each sample, and goes through them once. It needs only torch.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch

IGNORED_LABEL = -100


def top_k_accuracy(outputs: Iterable[torch.Tensor], labels: Iterable[Any], k: int = 1) -> float:
    """Gives the share of rows whose label is among their `k` highest scores. The classes are the last dim.

    Of equal scores the first class wins, as with `argmax`, so a constant output is right only by chance.
    """
    right = total = 0
    for rows, wanted in _labelled_rows(outputs, labels):
        best = rows.nan_to_num(-math.inf).sort(descending=True, stable=True).indices[:, :k]
        right, total = right + int((best == wanted[:, None]).sum()), total + len(wanted)
    return right / total


def perplexity(outputs: Iterable[torch.Tensor], labels: Iterable[Any]) -> float:
    """Gives the perplexity of logits, whose last dim is the vocabulary. A row's label is the token that follows it."""
    loss, total = 0.0, 0
    for rows, wanted in _labelled_rows(outputs, labels):
        loss += float(torch.nn.functional.cross_entropy(rows.double(), wanted, reduction="sum"))
        total += len(wanted)
    return float(torch.tensor(loss / total, dtype=torch.float64).exp())


def mean_iou(outputs: Iterable[torch.Tensor], labels: Iterable[Any], threshold: float = 0.0) -> float:
    """Gives a segmentation's intersection over union: over all samples for each class, and then the classes' mean.

    An output has the classes' scores in dim 1. One with a single score for each pixel is a mask wherever it is above
    `threshold`, and then only that class counts.
    """
    overlaps: dict[int, list[int]] = {}
    for output, label in zip(outputs, labels, strict=True):
        wanted = torch.as_tensor(label).flatten().long()
        is_mask = output.numel() == wanted.numel()
        given = (output > threshold if is_mask else output.argmax(1)).flatten().long()
        _check_count(len(given), wanted)
        given, wanted = given[wanted != IGNORED_LABEL], wanted[wanted != IGNORED_LABEL]
        for kind in [1] if is_mask else torch.unique(torch.cat([given, wanted])).tolist():
            counts = overlaps.setdefault(kind, [0, 0])
            counts[0] += int(((given == kind) & (wanted == kind)).sum())
            counts[1] += int(((given == kind) | (wanted == kind)).sum())
    return sum(both / either if either else 1.0 for both, either in overlaps.values()) / len(overlaps)


def mean_cosine(outputs: Iterable[torch.Tensor], labels: Iterable[Any]) -> float:
    """Gives the mean cosine similarity of each row of the last dim with its label, which is a vector too."""
    cosines = [
        torch.cosine_similarity(output.double(), torch.as_tensor(label).double().reshape(output.shape), -1).flatten()
        for output, label in zip(outputs, labels, strict=True)
    ]
    return float(torch.cat(cosines).mean())


def _labelled_rows(
    outputs: Iterable[torch.Tensor], labels: Iterable[Any]
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yields each sample's rows with their labels, without the rows whose label is `IGNORED_LABEL`."""
    for output, label in zip(outputs, labels, strict=True):
        rows, wanted = output.reshape(-1, output.shape[-1]), torch.as_tensor(label).flatten().long()
        _check_count(len(rows), wanted)
        yield rows[wanted != IGNORED_LABEL], wanted[wanted != IGNORED_LABEL]


def _check_count(answers: int, wanted: torch.Tensor) -> None:
    if answers != len(wanted):
        raise ValueError(f"a sample's output holds {answers:,} answers, but its label holds {len(wanted):,}")
