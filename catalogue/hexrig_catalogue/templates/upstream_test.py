"""One module of one of ExecuTorch's own op tests, with that test's inputs."""

import functools
import importlib
import inspect
import types
from typing import Any

import torch

FILE, TEST, TRIAL, FILE_DIGEST = ("", "", 0, "")


@functools.cache
def trial() -> Any:
    trials = []
    # Only the LSTM tests read their flow. They get torch.nn.LSTM at every precision.
    runner = types.SimpleNamespace(
        _flow=types.SimpleNamespace(quantize=False),
        lower_and_run_model=lambda model, inputs, **_: trials.append((model, tuple(inputs))),
    )
    test = getattr(importlib.import_module(f"executorch.backends.test.suite.operators.{FILE}"), TEST)
    torch.manual_seed(0)
    test(runner, *([torch.float32] if "dtype" in inspect.signature(test).parameters else []))
    return trials[TRIAL]


def Model() -> Any:  # noqa: N802 - the name that a case file must define
    return trial()[0]


def inputs() -> Any:
    return trial()[1]
