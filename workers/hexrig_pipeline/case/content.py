"""Digests what a loaded case holds, so that two loads can be compared, in any process."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from hexrig_pipeline.case.cases import Case
from hexrig_pipeline.case.metric import Metric
from hexrig_pipeline.process.outbox import raw


def tensors_digest(case: Case) -> str:
    """Digests the module's weights, the case's samples and labels, and what its metric makes of one answer."""
    labels = [case.metric.labels_digest(), _trial_of(case.metric, case)] if case.metric else []
    return _digest(labels, chain(case.module.parameters(), case.module.buffers(), _samples(case)))


def _trial_of(metric: Metric, case: Case) -> str:
    try:
        return repr(metric.figures([case.first_answer()] * len(case.samples)))
    except Exception as error:  # noqa: BLE001 - it need not work on outputs that are all alike
        return type(error).__name__


def content_digest(case: Case, exported: ExportedProgram) -> str:
    """Digests the exported graph, its weights and the case's samples. Source lines and file names play no part."""
    graphs = [str(each.graph) for each in exported.graph_module.modules() if isinstance(each, GraphModule)]
    ranges = sorted(map(str, exported.range_constraints.values()))
    held = {**exported.state_dict, **exported.constants}
    weights = [held[name] for name in sorted(held) if isinstance(held[name], torch.Tensor)]
    return _digest([*graphs, *ranges], chain(weights, _samples(case)))


def _samples(case: Case) -> Iterator[torch.Tensor]:
    return (tensor for sample in chain(case.samples, case.calibration) for tensor in sample)


def _digest(texts: list[str], tensors: Iterable[torch.Tensor]) -> str:
    digest = hashlib.sha256("\0".join(texts).encode())
    for tensor in tensors:
        for part in _plain_parts(tensor):
            digest.update(f"{part.dtype}{list(part.shape)}{part.stride()}".encode())
            digest.update(raw(part))
    return digest.hexdigest()


def _plain_parts(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Yields the tensors whose memory holds a tensor's values. One of torchao's, for example, has none of its own."""
    if flatten := getattr(tensor, "__tensor_flatten__", None):
        for name in flatten()[0]:
            yield from _plain_parts(getattr(tensor, name))
    elif tensor.layout != torch.strided:
        yield tensor.to_dense()
    elif tensor.data_ptr():
        yield tensor
