"""Turns a case's script into the one that its program follows, stores that, and reads it back."""

from typing import Any

import torch

from hexrig_pipeline import scripts
from hexrig_pipeline.messages import scripts as stored
from hexrig_pipeline.messages.observations import Output
from hexrig_pipeline.messages.tensors import Quantization, TensorType
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.program_io import QuantizedIoError, as_taken
from hexrig_pipeline.qnn.quantized_caches import Port, ports_of_caches
from hexrig_pipeline.scripts import Best, Cache, Cached, Earlier

_Form = tuple[str, Quantization | None]


class ProgramScript:
    """Stores a script with the tensors as the program takes them, and the outputs by their positions in it."""

    def __init__(self, script: scripts.Script, lowering: Lowering, outputs: dict[str, list[Output]], outbox: Outbox):
        self._script = script
        self._outbox = outbox
        self._outputs = outputs
        self._encodings = {name: method.encodings.inputs for name, method in lowering.methods.items()}
        self._input_types = {name: lowering.program_inputs(name) for name in outputs}
        self._output_types = {name: lowering.program_outputs(name) for name in outputs}
        self._numbers = {cache: at for at, cache in enumerate(script.caches)}

    def message(self) -> stored.Script:
        """Gives the script as a message. It raises QuantizedIoError where an output can't feed an input as it is."""
        ports = ports_of_caches(self._script)
        return {
            "calls": [self._call(call) for call in self._script.calls],
            "caches": [self._cache(cache, ports[cache]) for cache in self._numbers],
            "prompt_from": self._script.prompt_from,
        }

    def _call(self, call: scripts.Call) -> stored.Call:
        outputs = self._outputs[call.method]
        return {
            "method": call.method,
            "inputs": [self._source(source, Port(call.method, True, at)) for at, source in enumerate(call.inputs)],
            "writes": [
                {"output": outputs[write.output]["position"], "cache": self._numbers[write.cache], "at": write.at}
                for write in call.writes
            ],
        }

    def _source(self, source: scripts.Source, port: Port) -> stored.Source:
        wanted = self._type(port)
        if isinstance(source, torch.Tensor):
            return {"kind": "given", "tensor": self._outbox.tensor(self._taken(source, port), wanted.get("dim_order"))}
        if isinstance(source, Cached):
            return {"kind": "cached", "cache": self._numbers[source.cache], "length": wanted["shape"][source.cache.dim]}
        giver = Port(self._script.calls[source.call].method, False, source.output)
        position = self._outputs[giver.method][source.output]["position"]
        if isinstance(source, Best):
            return {"kind": "best", "call": source.call, "output": position, "row": source.row, "type": wanted}
        self._check_alike([giver, port], wanted.get("dim_order"))
        return {"kind": "earlier", "call": source.call, "output": position}

    def _cache(self, cache: Cache, ports: list[Port]) -> stored.Cache:
        self._check_alike(ports, None)
        return {"start": self._outbox.tensor(self._taken(cache.start, ports[0])), "dim": cache.dim % cache.start.ndim}

    def _taken(self, tensor: torch.Tensor, port: Port) -> torch.Tensor:
        encoding = self._form(port)[1]
        return as_taken((tensor,), [self._type(port)], {0: encoding} if encoding else {})[0]

    def _type(self, port: Port) -> TensorType:
        if port.is_input:
            return self._input_types[port.method][port.position]
        return self._output_types[port.method][self._outputs[port.method][port.position]["position"]]

    def _form(self, port: Port) -> _Form:
        if port.is_input:
            return self._type(port)["dtype"], self._encodings[port.method].get(port.position)
        return self._type(port)["dtype"], self._outputs[port.method][port.position].get("stored_as")

    def _check_alike(self, ports: list[Port], dim_order: list[int] | None) -> None:
        first = self._form(ports[0])
        for port in ports:
            if (form := self._form(port)) != first:
                raise QuantizedIoError(
                    f"the script passes a tensor as it is between {ports[0]}, which is {_spelt(first)}, and {port},"
                    f" which is {_spelt(form)}"
                )
            if self._type(port).get("dim_order") != dim_order:
                raise QuantizedIoError(f"the script passes on {port}, which has another dim order; make it contiguous")


def _spelt(form: _Form) -> str:
    dtype, encoding = form
    return f"{dtype} with the scale {encoding['scale']} and zero {encoding['zero_point']}" if encoding else dtype


def read_script(script: stored.Script, outbox: Outbox) -> scripts.Script:
    """Reads a stored script with its tensors."""
    caches = [Cache(outbox.read_tensor(cache["start"]), cache["dim"]) for cache in script["caches"]]

    def source(given: Any) -> scripts.Source:
        if given["kind"] == "given":
            return outbox.read_tensor(given["tensor"])
        if given["kind"] == "cached":
            return Cached(caches[given["cache"]], given["length"])
        if given["kind"] == "earlier":
            return Earlier(given["call"], given["output"])
        shape, dtype = tuple(given["type"]["shape"]), getattr(torch, given["type"]["dtype"])
        return Best(given["call"], given["output"], given["row"], shape, dtype)

    return scripts.Script(
        [
            scripts.Call(
                call["method"],
                [*map(source, call["inputs"])],
                [scripts.Write(write["output"], caches[write["cache"]], write["at"]) for write in call["writes"]],
            )
            for call in script["calls"]
        ],
        script["prompt_from"],
    )
