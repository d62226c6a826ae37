"""Follows a case's script with its own modules in PyTorch, and checks that the program could follow it too."""

import copy
from collections.abc import Callable, Iterator
from itertools import islice

import torch

from hexrig_pipeline.case.cases import CaseError
from hexrig_pipeline.case.scripted_cases import ScriptedCase
from hexrig_pipeline.case.structures import Frame, register_dataclasses
from hexrig_pipeline.messages.observations import Sample
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.reference.float_module import NO_TENSORS, REPEATED_SAMPLES, check_same, named_leaves, named_tensors
from hexrig_pipeline.scripts import Best, Script, Step, Tensors, follow


class FloatMethods:
    """Runs fresh copies of a case's modules, and notes the form of what each takes and gives."""

    def __init__(self, case: ScriptedCase) -> None:
        self._case = case
        self.examples: dict[str, Tensors] = {}
        """The inputs of each method's first call."""
        self.names: dict[str, list[str]] = {}
        self.frames: dict[str, Frame] = {}
        self.dataclasses: list[str] = []
        """The names of those among the outputs that torch had to be told of."""

    def steps(self, script: Script) -> Iterator[Step]:
        """Follows one of the case's scripts."""
        # Only buffers change, and a language model's weights are too large to copy.
        modules = {
            name: copy.deepcopy(module, {id(weight): weight for weight in module.parameters()})
            for name, module in self._case.modules.items()
        }

        def answer(number: int, inputs: Tensors) -> list[torch.Tensor]:
            name = script.calls[number].method
            first = self.examples.setdefault(name, tuple(each.clone() for each in inputs))
            if _types(inputs) != _types(first):
                raise CaseError(f"call {number} gives {name} {_difference(_types(inputs), _types(first))}")
            with torch.no_grad():
                given = modules[name](*inputs)
            self.dataclasses += register_dataclasses(given)
            if not (tensors := named_tensors(named_leaves(given))):
                raise CaseError(f"{name}: {NO_TENSORS}")
            self.names[name], self.frames[name] = list(tensors), Frame(given)
            return list(tensors.values())

        yield from follow(script, answer)
        self._check_own_state(modules)

    def stored(self, outbox: Outbox, begin_call: Callable[[], None]) -> tuple[list[Sample], list[int]]:
        """Follows the case's script, and gives each call's stored outputs, and the best tokens that it chose."""
        samples: list[Sample] = []
        tokens: list[int] = []
        for step in self.steps(self._case.script):
            begin_call()
            samples.append(
                {"inputs": [], "references": [{"float_value": outbox.tensor(each)} for each in step.outputs]}
            )
            tokens += tokens_in(step)
        for sample, step in zip(samples, islice(self.steps(self._case.script), REPEATED_SAMPLES), strict=False):
            names = [f"{name} of {step.call.method}" for name in self.names[step.call.method]]
            first = (outbox.read_tensor(reference["float_value"]) for reference in sample["references"])
            check_same(dict(zip(names, first, strict=True)), dict(zip(names, step.outputs, strict=False)))
        return samples, tokens

    def _check_own_state(self, used: dict[str, torch.nn.Module]) -> None:
        originals = self._case.modules
        for name, module in originals.items():
            for (path, before), after in zip(module.named_buffers(), used[name].buffers(), strict=False):
                others = [other for other in originals if any(each is before for each in originals[other].buffers())]
                if len(others) > 1 and not torch.equal(before.nan_to_num(), after.nan_to_num()):
                    raise CaseError(
                        f"{' and '.join(others)} share the buffer {path}, which {name} updates, but in the program each"
                        " method would have a copy of its own; pass it from call to call as a Cache"
                    )


def tokens_in(step: Step) -> list[int]:
    """Gives the best tokens among a call's inputs."""
    return [int(given) for source, given in zip(step.call.inputs, step.inputs, strict=True) if isinstance(source, Best)]


def _types(inputs: Tensors) -> list[str]:
    return [f"{each.dtype}{list(each.shape)}" for each in inputs]


def _difference(given: list[str], first: list[str]) -> str:
    if len(given) != len(first):
        return f"{len(given)} inputs, but its first call gives it {len(first)}"
    at = next(at for at in range(len(given)) if given[at] != first[at])
    return f"{given[at]} as input {at}, but its first call gives it {first[at]}; a method has one size"
