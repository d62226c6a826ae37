"""Loads a case file that has several methods, or a script of calls. The samples of several methods become a script."""

import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from hexrig_pipeline import scripts
from hexrig_pipeline.case.case_file import CaseError, function_of, optional_function_of, seeded
from hexrig_pipeline.case.inference_mode import for_inference
from hexrig_pipeline.case.metric import Metric, metric_of
from hexrig_pipeline.case.samples import Call as Arguments
from hexrig_pipeline.case.samples import SampleReader, TensorInputs
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.messages.scripts import MAIN_METHOD
from hexrig_pipeline.scripts import Best, Cache, Cached, Call, Earlier, Script, Source, Write

MAX_METHODS, MAX_CALLS = 16, 4096
MAX_NAME_CHARS = 64
OWN_OPTIONS = ("observer", "module_precisions")
OBSERVERS = ("default", "minmax", "moving_average", "histogram")
KEEPS_INPUTS = "keeps_inputs"
"""The attribute by which a hook of hexrig's own says that the HTP takes the inputs as it usually does."""


@dataclass(frozen=True)
class ScriptedCase:
    """A loaded case with a module for each method, the scripts that verify and calibrate it, and its hooks."""

    modules: dict[str, torch.nn.Module]
    script: Script
    calibration: Script
    quantizer: Callable[[Any], Any] | None = None
    quantizer_options: Callable[[str], Any] | None = None
    """Given the precision, it gives the case's own values for some of the recipe's options."""
    lowering_options: Callable[[], dict[str, Any]] | None = None
    metric: Metric | None = None
    text: Callable[[list[int]], str] | None = None
    adjustments: tuple[str, ...] = ()


def has_script(file: types.ModuleType) -> bool:
    """Tells whether a file's `script` is the hook. A file that has not imported its parts means something else."""
    return hasattr(file, "script") and any(value is Script or value is scripts for value in vars(file).values())


def scripted_case(file: types.ModuleType, source: str, model: Any) -> ScriptedCase:
    """Reads the rest of a case file, whose `Model()` gave `model`."""
    modules = _checked_modules(model if isinstance(model, Mapping) else {MAIN_METHOD: model})
    if hasattr(file, "dynamic_shapes"):
        raise CaseError("dynamic_shapes() can't be used with several methods or a script; give each size a method")
    adjustments: list[str] = []
    if hasattr(file, "script"):
        calibration = script = _checked("script", seeded(function_of(file, "script")), modules)
        if hasattr(file, "calibration"):
            calibration = _checked("calibration", seeded(function_of(file, "calibration")), modules)
        modules = {name: for_inference(module, None, adjustments.append) for name, module in modules.items()}
    else:
        readers = {name: SampleReader(module) for name, module in modules.items()}
        calibration = script = _of_samples(file, "inputs", readers)
        if hasattr(file, "calibration"):
            calibration = _of_samples(file, "calibration", readers)
    if idle := [name for name in modules if all(call.method != name for call in script.calls)]:
        raise CaseError(f"nothing calls the method {idle[0]}, so it would not be tested")
    if not hasattr(file, "script"):
        adjustments += [sentence for reader in readers.values() for sentence in reader.adjustments()]
        modules = {name: _flat(module, readers[name].first, adjustments.append) for name, module in modules.items()}
    return ScriptedCase(
        modules,
        script,
        calibration,
        quantizer=optional_function_of(file, "quantizer"),
        quantizer_options=optional_function_of(file, "quantizer_options"),
        lowering_options=optional_function_of(file, "lowering_options"),
        metric=metric_of(file, source, len(script.calls)),
        text=optional_function_of(file, "decode") if script.choices else None,
        adjustments=tuple(dict.fromkeys(adjustments)),
    )


def with_own_options(recipe: Recipe, case: ScriptedCase) -> Recipe:
    """Fills in what a case's `quantizer_options()` gives, wherever the recipe has not said otherwise."""
    if case.quantizer_options is None or recipe["precision"] == "fp16":
        return recipe
    own = case.quantizer_options(recipe["precision"])
    if not isinstance(own, dict) or own.keys() - OWN_OPTIONS:
        raise CaseError(f"quantizer_options() must give a dict, which can hold {' and '.join(OWN_OPTIONS)}")
    if (observer := own.get("observer", "default")) not in OBSERVERS:
        raise CaseError(f"quantizer_options() gives the observer {observer!r}; it can be {', '.join(OBSERVERS)}")
    rules = own.get("module_precisions", [])
    if not isinstance(rules, list | tuple) or not all(isinstance(rule, str) and ":" in rule for rule in rules):
        raise CaseError("quantizer_options() must give module_precisions as a list of MODULES:PRECISION")
    by_selector = {rule.partition(":")[0]: rule for rule in (*rules, *recipe["module_precisions"])}
    filled = recipe.copy()
    filled["observer"] = observer if recipe["observer"] == "default" else recipe["observer"]
    filled["module_precisions"] = list(by_selector.values())
    return filled


def _checked_modules(given: Mapping[Any, Any]) -> dict[str, torch.nn.Module]:
    if not 0 < len(given) <= MAX_METHODS:
        raise CaseError(f"Model() must give 1 to {MAX_METHODS} methods, not {len(given):,}")
    for name, module in given.items():
        if not (isinstance(name, str) and name.isascii() and name.isidentifier() and len(name) <= MAX_NAME_CHARS):
            raise CaseError(
                f"a method's name has up to {MAX_NAME_CHARS} letters, digits and _, so it can't be {name!r}"
            )
        if not isinstance(module, torch.nn.Module):
            raise CaseError(f"Model() must give a torch.nn.Module for {name}, not {type(module).__name__}")
    return dict(given)


def _flat(module: torch.nn.Module, first: Arguments, note: Callable[[str], None]) -> torch.nn.Module:
    module = for_inference(module, first, note)
    return module if first.is_flat else TensorInputs(module, first)


def _of_samples(file: types.ModuleType, hook: str, readers: dict[str, SampleReader]) -> Script:
    given = seeded(function_of(file, hook))
    if not isinstance(given, Mapping) or not given or given.keys() - readers.keys():
        raise CaseError(f"{hook}() must give a dict from the methods' names ({', '.join(readers)}) to their samples")
    samples = {name: readers[name].read(hook, partial(given.get, name)) for name in given}
    return _checked(hook, Script([Call(name, sample) for name in given for sample in samples[name]]), readers)


def _checked(hook: str, given: Any, methods: Mapping[str, object]) -> Script:
    script = Script(given) if isinstance(given, Sequence) else given
    if not isinstance(script, Script) or not all(isinstance(call, Call) for call in script.calls):
        raise CaseError(f"{hook}() must give a Script, or a list of Call, both from {scripts.__name__}")
    if not 0 < len(script.calls) <= MAX_CALLS:
        raise CaseError(f"{hook}() must give 1 to {MAX_CALLS:,} calls, not {len(script.calls):,}")
    if script.prompt_from not in (None, *range(len(script.calls))):
        raise CaseError(f"{hook}(): prompt_from is {script.prompt_from!r}, which is not the number of a call")
    for number, call in enumerate(script.calls):
        if call.method not in methods:
            raise CaseError(f"{hook}(): call {number} is of {call.method!r}, but the methods are {', '.join(methods)}")
        if fault := next(_faults(call, number), None):
            raise CaseError(f"{hook}(): call {number} {fault}")
    return script


def _faults(call: Call, number: int) -> Iterator[str]:
    if not isinstance(call.inputs, list | tuple) or not isinstance(call.writes, list | tuple):
        yield "must have a list of inputs, and a list of writes"
    for source in call.inputs:
        if not isinstance(source, Source):
            yield f"takes a {type(source).__name__}; an input is a tensor, Earlier, Best or Cached"
        if isinstance(source, Earlier | Best) and (source.call not in range(number) or source.output < 0):
            yield f"takes output {source.output} of call {source.call}, which is no output of an earlier call"
        if isinstance(source, Best) and (source.dtype not in (torch.int32, torch.int64) or set(source.shape) - {1}):
            yield "takes a best token that is not one int32 or int64"
        if isinstance(source, Cached):
            yield from _faults_of_cache(source.cache, source.length or 0)
    for write in call.writes:
        if not isinstance(write, Write) or write.output < 0:
            yield "must have a Write, with an output's number from 0, for each of its writes"
        yield from _faults_of_cache(write.cache, write.at)


def _faults_of_cache(cache: Any, entry: int) -> Iterator[str]:
    if not (isinstance(cache, Cache) and isinstance(cache.start, torch.Tensor)):
        yield "must name a Cache, which starts as a tensor"
    if not -cache.start.ndim <= cache.dim < cache.start.ndim:
        yield f"uses a cache of the shape {list(cache.start.shape)}, which has no dim {cache.dim}"
    if not 0 <= entry <= cache.start.shape[cache.dim]:
        yield f"reaches entry {entry} of a cache that has {cache.start.shape[cache.dim]}"
