"""Makes a script's quantized caches enter and leave the program as integers, with ExecuTorch's pass TagQuantIO."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from hexrig_pipeline.qnn import backend
from hexrig_pipeline.scripts import Cache, Cached, Script

TAGGER = "get_quant_io_dtype_fn"


class Port(NamedTuple):
    """One input or output of a method's module."""

    method: str
    is_input: bool
    position: int

    def __str__(self) -> str:
        return f"{'input' if self.is_input else 'output'} {self.position} of {self.method}"


def ports_of_caches(script: Script) -> dict[Cache, list[Port]]:
    """Gives, for each cache, the inputs that read it and the outputs that write it."""
    found: dict[Cache, dict[Port, None]] = defaultdict(dict)
    for call in script.calls:
        for at, source in enumerate(call.inputs):
            if isinstance(source, Cached):
                found[source.cache][Port(call.method, True, at)] = None
        for write in call.writes:
            found[write.cache][Port(call.method, False, write.output)] = None
    return {cache: list(ports) for cache, ports in found.items()}


def ports_of_quantized_caches(script: Script) -> list[list[Port]]:
    """Gives the ports of each cache that the script wants quantized."""
    return [ports for cache, ports in ports_of_caches(script).items() if cache.quantized]


def with_tags(options: dict[str, Any], script: Script, counts: dict[str, tuple[int, int]]) -> dict[str, Any]:
    """Adds the tags to the keywords for ExecuTorch's lowering. `counts` has each method's inputs and outputs."""
    ports = [port for ports in ports_of_quantized_caches(script) for port in ports]
    if not ports:
        return options
    given = options.get("passes_job") or backend.get_qnn_pass_manager_cls().get_capture_program_passes()
    jobs = {name: copy.copy(given.get(name, given)) for name in counts}
    for name, job in jobs.items():
        own = (
            job[backend.TagQuantIO][backend.QCOM_PASS_ACTIVATE_KEY]
            and job[backend.TagQuantIO][backend.QCOM_PASS_ARGS_KWARGS_DEFAULTS_KEY][TAGGER]
        )
        tagger = _tagger((port for port in ports if port.method == name), *counts[name], own or (lambda _: None))
        job[backend.TagQuantIO] = {
            backend.QCOM_PASS_ACTIVATE_KEY: True,
            backend.QCOM_PASS_ARGS_KWARGS_DEFAULTS_KEY: {TAGGER: tagger},
        }
    return options | {"passes_job": jobs}


def _tagger(ports: Iterable[Port], inputs: int, outputs: int, own: Callable[[Node], Any]) -> Callable[[Node], Any]:
    # Weights come before the module's inputs, and what it changes before its outputs, so both count from the end.
    places = [(port.is_input, port.position - (inputs if port.is_input else outputs)) for port in ports]
    tagged: dict[object, set[Node]] = {}

    def dtype_of(node: Node) -> Any:
        if node.graph not in tagged:
            ends: tuple[Any, Any] = (node.graph.output_node().args[0], node.graph.find_nodes(op="placeholder"))
            tagged[node.graph] = {ends[is_input][at] for is_input, at in places}
        if node not in tagged[node.graph] or not (encoding := node.meta.get(backend.QCOM_QUANT_ATTRS)):
            return own(node)
        return torch.uint8 if encoding["quant_max"] - encoding["quant_min"] < 2**8 else torch.uint16

    return dtype_of
