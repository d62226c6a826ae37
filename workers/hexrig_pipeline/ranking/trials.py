"""Does a ranking's task: it quantizes the failing case with each recipe that the search asks for.

Each trial runs in a child of its own, since ExecuTorch's quantizer overwrites a model's masks and can crash.
"""

import copy
import json
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch.fx import GraphModule, Interpreter

from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.case.module_paths import module_path
from hexrig_pipeline.compile.subject import Subject
from hexrig_pipeline.messages.rankings import Mask, Ranking, Rung
from hexrig_pipeline.messages.requests import RankTask
from hexrig_pipeline.process.state import Batch
from hexrig_pipeline.qnn.quantize import quantize
from hexrig_pipeline.ranking.losses import Loss, as_db
from hexrig_pipeline.ranking.masks import masks_in
from hexrig_pipeline.ranking.search import Changes, OutOfTimeError, Search
from hexrig_pipeline.ranking.sensitivity import Sensitivities, op_selector
from hexrig_pipeline.reference.distance import EXACT_DB, sqnr_db
from hexrig_pipeline.reference.interpreting import tensor_outputs
from hexrig_pipeline.reference.references import reference_graph
from hexrig_pipeline.reference.widening import widened
from hexrig_pipeline.study.outline import source_line

# The histogram observer takes several times as long as the others.
MAX_TRIAL_FOR_HISTOGRAM_S = 2.0
MAX_MASKS = 8
SCALED_OPS = {"per_channel_conv": "conv", "per_channel_linear": "linear", "per_channel_embedding": "embedding"}

T = TypeVar("T")


def rank(batch: Batch, task: RankTask) -> None:
    """Searches for better recipes, and leaves what it finds in a file for the worker."""
    deadline_s = time.monotonic() + task["time_s"]
    subject, (target,) = Subject(batch, task), batch.targets
    if subject.comes_quantized:
        batch.report_compile(target, {})
        return
    subject.load_sdk(target)
    model = _Trials(subject, target.soc, task["sample"], deadline_s)

    def keep(ranking: Ranking) -> None:
        (batch.exchange / "ranking.json").write_text(json.dumps(ranking | {"masks": model.masks}, allow_nan=False))

    Search(model, task["recipe"], task["goal_db"], keep).run()
    batch.report_compile(target, {})


class _Trials:
    def __init__(self, subject: Subject, soc: str, sample: int, deadline_s: float) -> None:
        self._subject = subject
        self._soc = soc
        self._sample = subject.case.samples[sample]
        self._deadline_s = deadline_s
        self._trial_s = 0.0
        self._ops = {op_name(node) for node in subject.exported.graph.nodes}
        self._masks = masks_in(copy.deepcopy(subject.exported.module()), self._sample)
        self.masks: list[Mask] = []

    def rung(self, changes: Changes) -> Rung | None:
        start_s = time.monotonic()
        found = self._in_child(lambda: self._measure(changes))
        self._trial_s = time.monotonic() - start_s
        return found

    def losses(self, changes: Changes, within: str | None = None) -> list[Loss]:
        # The first call is for the failing precision.
        wants_masks = "precision" not in changes and not self.masks

        def measure() -> tuple[list[Loss], list[Mask]]:
            graph = Sensitivities(widened(self._quantized(changes, folds_weights=False)), self._sample)
            return graph.by_unit(within), self._costs_of_masks(graph) if wants_masks else self.masks

        losses, self.masks = self._in_child(measure) or ([], self.masks)
        return losses

    def mask_ops(self) -> list[str]:
        return sorted(set(map(op_selector, self._masks)))

    def can_use(self, option: str, value: object) -> bool:
        if option in SCALED_OPS:
            return any(op.startswith(f"aten.{SCALED_OPS[option]}") for op in self._ops)
        return self._trial_s <= MAX_TRIAL_FOR_HISTOGRAM_S if value == "histogram" else len(self._calibration) > 1

    @property
    def _calibration(self) -> Any:
        return self._subject.case.calibration

    def _in_child(self, work: Callable[[], T]) -> T | None:
        if time.monotonic() > self._deadline_s:
            raise OutOfTimeError
        self._subject.batch.family.enter("quantize")
        return self._subject.batch.family.ask(work)

    def _quantized(self, changes: Changes, folds_weights: bool = True) -> GraphModule:
        subject = self._subject
        recipe: Any = dict(subject.recipe) | changes
        return quantize(
            subject.exported, self._calibration, recipe, self._soc, subject.own_quantizer, folds_weights=folds_weights
        )

    def _measure(self, changes: Changes) -> Rung:
        subject, worst_db = self._subject, EXACT_DB
        runner = Interpreter(
            reference_graph(self._quantized(changes), changes.get("precision", subject.recipe["precision"]))
        )

        def answers() -> Iterator[list[torch.Tensor]]:
            nonlocal worst_db
            for inputs, stored in zip(subject.case.samples, subject.floats.samples, strict=True):
                outputs = [each.clone() for each in tensor_outputs(runner, inputs)]
                for output, reference in zip(outputs, stored["references"], strict=True):
                    if output.is_floating_point():
                        exact = subject.batch.outbox.read_tensor(reference["float_value"])
                        worst_db = min(worst_db, sqnr_db(exact, output))
                yield outputs

        unread = answers()
        metrics = subject.scorer.of_tensors(unread).get("figures", {}) if subject.scorer else {}
        for _ in unread:
            pass
        return {"changes": changes, "sqnr_db": round(worst_db, 2), "metrics": metrics}

    def _costs_of_masks(self, graph: Sensitivities) -> list[Mask]:
        """Measures the masks by their lines of source, since one line may serve every layer."""
        by_line: dict[str, list[Any]] = {}
        for origin in self._masks:
            by_line.setdefault(str(source_line(origin) or origin.name), []).append(origin)
        return [
            {
                "name": first.name,
                "op": op_name(first),
                "module": module_path(first),
                "source": source_line(first),
                "sqnr_db": as_db(graph.of_values(self._masks[first].union(*(self._masks[each] for each in others)))),
            }
            for first, *others in list(by_line.values())[:MAX_MASKS]
        ]
