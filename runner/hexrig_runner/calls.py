"""Spells an execution as the calls of hexrig_runner's manifest, and names the files of their tensors."""

from collections.abc import Iterator
from typing import Any

from hexrig.script import Best, Cached, Call, Earlier, Given, Script, Source
from hexrig.tensors import Blob, Tensor, TensorType
from hexrig.work import Execution

Json = dict[str, Any]
NAME_CHARS = 24


def input_name(sample: int, index: int) -> str:
    """Names the file of one input of one sample."""
    return f"input_{sample}_{index}.raw"


def input_files(execution: Execution) -> dict[str, Blob]:
    """Gives the tensors that an execution is given, by their files' names."""
    if execution.script:
        return {_given_name(tensor): tensor.data for tensor in given_tensors(execution.script)}
    return {
        input_name(sample, index): tensor.data
        for sample, tensors in enumerate(execution.samples)
        for index, tensor in enumerate(tensors)
    }


def given_tensors(script: Script) -> Iterator[Tensor]:
    """Yields each stored tensor of a script: the caches as they start, and the given inputs."""
    yield from (cache.start for cache in script.caches)
    yield from (each.tensor for call in script.calls for each in call.inputs if isinstance(each, Given))


def calls_of(execution: Execution) -> list[Json]:
    """Gives a call for each of the script's, or else for each sample."""
    if execution.script:
        return [_call(call) for call in execution.script.calls]
    return [
        {"method": execution.method, "inputs": [_file(input_name(n, at), each) for at, each in enumerate(tensors)]}
        for n, tensors in enumerate(execution.samples)
    ]


def caches_of(script: Script) -> list[Json]:
    """Gives the manifest's entry for each of a script's caches."""
    return [_file(_given_name(cache.start), cache.start) | {"dim": cache.dim} for cache in script.caches]


def _call(call: Call) -> Json:
    writes = [{"output": each.output, "cache": each.cache, "at": each.at} for each in call.writes]
    return {"method": call.method, "inputs": [*map(_source, call.inputs)]} | ({"writes": writes} if writes else {})


def _source(source: Source) -> Json:
    match source:
        case Given():
            return _file(_given_name(source.tensor), source.tensor)
        case Earlier():
            return {"call": source.call, "output": source.output}
        case Best():
            return {"call": source.call, "output": source.output, "best_of_row": source.row} | _type(source.type)
        case Cached():
            return {"cache": source.cache, "length": source.length}


def _given_name(tensor: Tensor) -> str:
    """Names a script's tensor after its bytes, since many are alike, such as the caches at their start."""
    return f"given_{tensor.data.digest[:NAME_CHARS]}.raw"


def _file(name: str, tensor: TensorType) -> Json:
    return {"file": name} | _type(tensor)


def _type(tensor: TensorType) -> Json:
    order = {"dim_order": tensor.dim_order} if tensor.dim_order else {}
    return {"dtype": tensor.dtype, "sizes": tensor.shape} | order
