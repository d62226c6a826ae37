"""Digests what a loaded case holds, so that two loads can be compared, in any process."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from hexrig_pipeline.case.cases import Case
from hexrig_pipeline.case.metric import Metric
from hexrig_pipeline.case.scripted_cases import ScriptedCase
from hexrig_pipeline.process.outbox import raw
from hexrig_pipeline.scripts import Cache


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
    return _digest(_texts(exported), chain(_weights(exported), _samples(case)))


def scripted_digest(case: ScriptedCase, exported: dict[str, ExportedProgram]) -> str:
    """Digests each method's graph and weights, and the case's scripts."""
    texts = [text for name, program in exported.items() for text in (name, *_texts(program))]
    tensors = [*{id(weight): weight for program in exported.values() for weight in _weights(program)}.values()]
    for script in (case.script, case.calibration):
        numbers = {cache: at for at, cache in enumerate(script.caches)}
        texts += [f"{cache.dim} {cache.quantized}" for cache in numbers]
        tensors += [cache.start for cache in numbers]
        for call in script.calls:
            parts = [*call.inputs, *call.writes]
            texts += [call.method, *(_spelt(part, numbers) for part in parts)]
            tensors += [part for part in parts if isinstance(part, torch.Tensor)]
    return _digest(texts, tensors)


def _spelt(part: object, numbers: dict[Cache, int]) -> str:
    if isinstance(part, torch.Tensor):
        return "given"
    return str({name: numbers[value] if name == "cache" else value for name, value in vars(part).items()})


def _texts(exported: ExportedProgram) -> list[str]:
    graphs = [str(each.graph) for each in exported.graph_module.modules() if isinstance(each, GraphModule)]
    return [*graphs, *sorted(map(str, exported.range_constraints.values()))]


def _weights(exported: ExportedProgram) -> list[torch.Tensor]:
    held = {**exported.state_dict, **exported.constants}
    return [held[name] for name in sorted(held) if isinstance(held[name], torch.Tensor)]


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
