"""Runs one of the backend's tests up to where it lowers a module, and hands that over in the form of a case file.

A test may lower several modules, and each is a *trial*.
"""

import ast
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn
from unittest.mock import patch

from hexrig_pipeline.backend_tests.loading import TESTS_FILE, load_test, parsed, path_of
from hexrig_pipeline.case.case_file import CaseError, seeded
from hexrig_pipeline.qnn.lower import CASE_OPTIONS

LOWERING_CALL = "lower_module_and_test_output"
OWN_LOWERINGS = ("to_edge_transform_and_lower_to_qnn", "capture_program", "verify_output", "get_adb_tool")
DEFAULT_SOC = "SM8650"


class Unfit(BaseException):
    """The test does something that a case can't. It is no Exception, so that the test does not catch it."""


class _Reached(BaseException):
    """Stops a test, or one of its helpers, that has given what was wanted of it."""


class _Quantized:
    """Stands for what `get_qdq_module` gives, so that hexrig can do the quantizing with that helper's quantizer."""

    def __init__(self, module: Any, quantize: Callable[[str], Any]) -> None:
        self.float_module, self.quantize = module, quantize

    @cached_property
    def real(self) -> Any:
        return self.quantize(DEFAULT_SOC)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def __call__(self, *inputs: Any) -> Any:
        return self.real(*inputs)


@dataclass(frozen=True)
class Trial:
    """A module that a test lowers, with its inputs, its precision and the test's other arguments."""

    module: Any
    inputs: Any
    precision: str
    arguments: dict[str, Any]
    helpers: Any

    def hooks(self) -> dict[str, Any]:
        """Gives the functions that a case file would define."""
        is_to_quantize = isinstance(self.module, _Quantized) and "real" not in vars(self.module)
        module = self.module.float_module if is_to_quantize else getattr(self.module, "real", self.module)
        hooks: dict[str, Any] = {"Model": lambda: module, "inputs": lambda: tuple(self.inputs)}
        if is_to_quantize:
            hooks["quantizer"] = self._quantizer
        if options := {name: value for name, value in self.arguments.items() if name in CASE_OPTIONS and value}:
            hooks["lowering_options"] = lambda: options
        if shapes := self.arguments.get("dynamic_shapes"):
            hooks["dynamic_shapes"] = lambda: shapes
        return hooks

    def _quantizer(self, standard: Any) -> Any:
        def take(_: object, quantizer: Any) -> NoReturn:
            raise _Reached(quantizer)

        try:
            with patch.object(self.helpers, "prepare_pt2e", take):
                self.module.quantize(standard.soc_info.soc_model.name)
        except _Reached as reached:
            return reached.args[0]
        raise CaseError("this build's get_qdq_module does not call prepare_pt2e")


def tests_by_class() -> dict[str, dict[str, ast.FunctionDef]]:
    """Gives the tests of the build's file."""
    if not path_of(TESTS_FILE).is_file():
        raise CaseError(f"this build of ExecuTorch has no backends/qualcomm/{TESTS_FILE}")
    return {
        kind.name: {
            each.name: each for each in kind.body if isinstance(each, ast.FunctionDef) and each.name[:4] == "test"
        }
        for kind in parsed(TESTS_FILE).body
        if isinstance(kind, ast.ClassDef)
    }


def trials_of(kind: str, test: ast.FunctionDef, last: int | None = None) -> list[Trial]:
    """Runs a test without lowering anything, to its end or to the trial with the number `last`."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise Unfit("it lowers or runs a program by itself")

    base, function, helpers = load_test(kind, test, dict.fromkeys((LOWERING_CALL, *OWN_LOWERINGS), refuse))
    trials: list[Trial] = []
    precision = "8a8w" if "Quantized" in kind else "fp16"

    def note_precision(keywords: dict[str, Any]) -> None:
        nonlocal precision
        precision = keywords["quant_dtype"].name.removeprefix("use_") if "quant_dtype" in keywords else "8a8w"

    class Runner(base):  # type: ignore[misc, valid-type]
        backend, soc_model, enable_x86_64 = "htp", DEFAULT_SOC, True
        verify_output = get_adb_tool = refuse

        def subTest(self, *_: object, **__: object) -> Any:  # noqa: N802
            return nullcontext()

        def get_qdq_module(self, module: Any, *arguments: Any, **keywords: Any) -> _Quantized:
            def quantize(soc: str) -> Any:
                self.soc_model = soc
                return base.get_qdq_module(self, module, *arguments, **keywords)

            if isinstance(module, _Quantized):
                module = module.real
            note_precision(keywords)
            return _Quantized(module, quantize)

        def get_prepared_qat_module(self, *arguments: Any, **keywords: Any) -> Any:
            note_precision(keywords)
            return super().get_prepared_qat_module(*arguments, **keywords)

        def lower_module_and_test_output(self, module: Any, sample_inputs: Any, **keywords: Any) -> None:
            trials.append(Trial(module, sample_inputs, precision, keywords, helpers))
            if len(trials) - 1 == last:
                raise _Reached

    # The file's own checks lower the module again.
    for name in (name for name in dir(base) if name.startswith("assert_")):
        setattr(Runner, name, lambda *_, **__: None)
    helpers.TestQNN.soc_model = DEFAULT_SOC
    with suppress(_Reached):
        seeded(lambda: function(Runner()))
    return trials


def trial_hooks(kind: str, name: str, number: int) -> dict[str, Any]:
    """Gives a case file's functions for one trial of a test of the build that runs the case."""
    if (test := tests_by_class().get(kind, {}).get(name)) is None:
        raise CaseError(f"this build's {TESTS_FILE} has no {kind}.{name}")
    try:
        trials = trials_of(kind, test, number)
    except Unfit as unfit:
        raise CaseError(f"in this build, {name} can't be a case: {unfit}") from None
    if len(trials) <= number:
        raise CaseError(f"in this build, {name} lowers only {len(trials)} modules")
    return trials[number].hooks()
