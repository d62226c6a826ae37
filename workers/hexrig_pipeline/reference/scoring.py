"""Calls a case's metric on stored outputs: the float module's, the quantized graph's or a program's."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import torch

from hexrig_pipeline.case.case_file import CaseError
from hexrig_pipeline.case.cases import Case
from hexrig_pipeline.case.metric import Metric
from hexrig_pipeline.case.structures import Frame, register_dataclasses
from hexrig_pipeline.messages.observations import Output, ReferenceScores, Sample, Scores
from hexrig_pipeline.messages.tensors import Tensor
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.process.state import message_of
from hexrig_pipeline.process.trouble import trouble


class Scorer:
    """Gives a metric each sample's stored tensors in the form in which the module returns them.

    `frames` has that form for each sample, or one for all.
    """

    def __init__(self, frames: Sequence[Frame], metric: Metric, outbox: Outbox) -> None:
        self._frames = frames
        self._metric = metric
        self._outbox = outbox

    @classmethod
    def of_case(cls, case: Case, metric: Metric, outbox: Outbox) -> "Scorer":
        """Makes the scorer of a case with one module."""
        answer = case.first_answer()
        register_dataclasses(answer)
        return cls([Frame(answer)], metric, outbox)

    def of_float(self, samples: list[Sample]) -> ReferenceScores:
        """Scores the float module. A metric that fails even there makes the case invalid."""
        read = self._outbox.read_tensor
        figures = self._figures([read(each["float_value"]) for each in sample["references"]] for sample in samples)
        if name := next((name for name, figure in figures.items() if figure is None), None):
            raise CaseError(f"metric() gives no finite number for {name} on the float module's own outputs")
        return {"of_float": {"figures": figures}, "labels_digest": self._metric.labels_digest()}

    def of_quantized(self, samples: list[Sample]) -> Scores:
        """Scores the quantized graph."""
        read = self._outbox.read_tensor
        return self.of_tensors([read(each["quantized_value"]) for each in sample["references"]] for sample in samples)

    def of_program(self, outputs: list[Output], results: list[list[Tensor]]) -> Scores:
        """Scores a run. `results` holds all of the program's outputs for each sample."""
        return self.of_calls([outputs] * len(results), results)

    def of_calls(self, outputs: list[list[Output]], results: list[list[Tensor]]) -> Scores:
        """Scores a run in which each call has outputs of its own."""
        calls = zip(outputs, results, strict=True)
        return self.of_tensors([self._real(each, result[each["position"]]) for each in own] for own, result in calls)

    def _real(self, output: Output, stored: Tensor) -> torch.Tensor:
        tensor, encoding = self._outbox.read_tensor(stored), output.get("stored_as")
        if not encoding:
            return tensor
        real = (tensor.float() - encoding["zero_point"]) * encoding["scale"]
        return self._outbox.read_tensor(self._outbox.tensor(real))

    def of_tensors(self, samples: Iterable[list[torch.Tensor]]) -> Scores:
        """Scores each sample's output tensors."""
        try:
            return {"figures": self._figures(samples)}
        except MemoryError:
            raise
        except Exception as error:  # noqa: BLE001 - it worked on the float module's outputs, so these are at fault
            trouble.note_error(error)
            return {"error": message_of(error)}

    def _figures(self, samples: Iterable[list[torch.Tensor]]) -> dict[str, float | None]:
        return self._metric.figures([*map(_as_given, cycle(self._frames), samples)])


def _as_given(frame: Frame, tensors: list[torch.Tensor]) -> Any:
    # The reference graph of a half model is widened.
    pairs = zip(tensors, frame.dtypes, strict=True)
    return frame.filled(tensor.to(dtype) if dtype.is_floating_point else tensor for tensor, dtype in pairs)
