"""Draws cases from given ones, by changing and joining them. A step is kept only if the case is still fit."""

import copy
import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random

from hexrig_pipeline.hunting.growth import grown
from hexrig_pipeline.hunting.mutations import mutate
from hexrig_pipeline.hunting.screening import Noise, is_fit
from hexrig_pipeline.hunting.survey import backend_sources, digests_by_op
from hexrig_pipeline.hunting.trees import Node, calls_of, definition_of, tensors_of, tree_of
from hexrig_pipeline.messages.definitions import OpCase
from hexrig_pipeline.messages.requests import DrawTask
from hexrig_pipeline.process.state import Batch

MAX_OPS = 8
TRIES_AT_A_STEP = 8
# PyTorch crashes on some bad arguments, which loses the cases of one child.
CASES_OF_A_CHILD = 24
MUTATIONS_OF_A_CASE = (0, 1, 1, 2, 2, 3, 4)
GROWTHS_OF_A_GRAPH = (1, 1, 1, 2, 2, 3, 4, 6)


def draw(batch: Batch, task: DrawTask) -> None:
    """Leaves a file for the worker with up to one case for each parent, or with none a survey of the backend.

    Every other case is grown to a graph.
    """
    batch.family.enter("case")
    drawn: list[OpCase] = []
    for start in range(0, len(task["parents"]), CASES_OF_A_CHILD):
        drawn += batch.family.ask(partial(drawn_cases, task, start)) or []
    survey = {} if task["parents"] else digests_by_op(backend_sources())
    (batch.exchange / "drawn.json").write_text(json.dumps({"cases": drawn, "survey": survey}))
    batch.report_compile(batch.targets[0], {})


def drawn_cases(task: DrawTask, start: int) -> list[OpCase]:
    """Draws the cases for some of the parents, from the one at `start`."""
    warnings.simplefilter("ignore")
    numbers = range(start, min(start + CASES_OF_A_CHILD, len(task["parents"])))
    return [definition_of(root) for number in numbers if (root := _Drawing(task, number).case())]


class _Drawing:
    def __init__(self, task: DrawTask, number: int) -> None:
        self._parents = task["parents"]
        self._number = number
        self._random = Random(f"{task['seed']}/{number}")
        self._noise = Noise.of(task["precision"])

    def case(self) -> Node | None:
        is_graph = self._number % 2
        steps: list[Callable[[Node], Node]] = [self._mutated] * self._random.choice(MUTATIONS_OF_A_CASE)
        if is_graph:
            steps = steps[:2] + [self._grown] * self._random.choice(GROWTHS_OF_A_GRAPH)
        root, has_moved = self._tree(self._parents[self._number]), False
        for step in steps:
            if following := self._after(step, root):
                root, has_moved = following, True
        return root if has_moved or is_fit(root, self._noise) else None

    def _tree(self, parent: OpCase) -> Node:
        root = tree_of(parent)
        for place in tensors_of(root):
            # Values beyond the calibrated range are clipped, which no backend is to blame for.
            place.value["calibration_range"] = None
        return root

    def _after(self, step: Callable[[Node], Node], root: Node) -> Node | None:
        for _ in range(TRIES_AT_A_STEP):
            # A step raises where it does not apply.
            with suppress(Exception):
                tried = step(copy.deepcopy(root))
                if len(calls_of(tried)) <= MAX_OPS and is_fit(tried, self._noise):
                    return tried
        return None

    def _mutated(self, root: Node) -> Node:
        mutate(root, self._random)
        return root

    def _grown(self, root: Node) -> Node:
        return grown(root, self._tree(self._random.choice(self._parents[1::2])), self._random)
