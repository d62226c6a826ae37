"""Runs a case's own module in PyTorch, and checks that it has one answer."""

import copy
from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.cases import Case, CaseError, copied
from hexrig_pipeline.case.structures import register_dataclasses
from hexrig_pipeline.messages.observations import Sample
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.reference.distance import sqnr_db

NO_TENSORS = "the module must return a tensor, or tuples, lists, dicts and dataclasses of tensors"
REPEATED_SAMPLES = 8
# Sums that threads add up in another order differ by far less, and the strictest default limit is 45 dB.
SAME_ANSWER_DB = 80.0


class TwoAnswersError(CaseError):
    """PyTorch answers the same samples differently on a second run, so no answer of the backend's can be judged."""


class FloatReference:
    """Runs the float module on each sample, and stores the inputs and the outputs."""

    def __init__(self, case: Case, outbox: Outbox) -> None:
        self.names: list[str] = []
        self.samples: list[Sample] = []
        self.dataclasses: list[str] = []
        """The names of those among the outputs that torch had to be told of."""
        first_answers: list[dict[str, torch.Tensor]] = []
        for sample, leaves in zip(case.samples, _answers(case, self.dataclasses), strict=True):
            tensors = named_tensors(leaves)
            if not tensors:
                raise CaseError(NO_TENSORS)
            self.names = list(tensors)
            self.has_only_tensors = len(leaves) == len(tensors)
            self.samples.append(
                {
                    "inputs": [outbox.tensor(tensor) for tensor in sample],
                    "references": [{"float_value": outbox.tensor(tensor)} for tensor in tensors.values()],
                }
            )
            if len(first_answers) < REPEATED_SAMPLES:
                # An output may be a view of a buffer, which the next sample changes.
                first_answers.append({name: tensor.clone() for name, tensor in tensors.items()})
        for first, leaves in zip(first_answers, islice(_answers(case, []), REPEATED_SAMPLES), strict=True):
            check_same(first, named_tensors(leaves))


def _answers(case: Case, registered: list[str]) -> Iterator[dict[str, Any]]:
    """Yields each sample's outputs by their names, from one fresh copy of the module."""
    module = copy.deepcopy(case.module)
    for sample in case.samples:
        with torch.no_grad():
            answer = module(*copied(sample))
        registered += register_dataclasses(answer)
        yield named_leaves(answer)


def named_leaves(answer: Any) -> dict[str, Any]:
    """Gives what a module returned by name, such as `output[0]`."""
    return {f"output{pytree.keystr(at)}": leaf for at, leaf in pytree.tree_leaves_with_path(answer)}


def named_tensors(leaves: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Picks the tensors among a module's named outputs."""
    return {name: leaf for name, leaf in leaves.items() if torch.is_tensor(leaf)}


def check_same(first: dict[str, torch.Tensor], second: dict[str, torch.Tensor]) -> None:
    """Raises TwoAnswersError unless two runs of one call gave the same outputs."""
    for name, tensor in first.items():
        again = second.get(name)
        is_integer = not (tensor.is_floating_point() or tensor.is_complex())
        if again is None or not (torch.equal(tensor, again) if is_integer else sqnr_db(tensor, again) > SAME_ANSWER_DB):
            raise TwoAnswersError(
                f"PyTorch gives two answers for {name} on the same inputs, so neither can judge the backend. "
                "Look for dropout that is still training, random numbers, or state outside the module"
            )
