"""The findings on a cell whose program follows a script. Each method is judged as a cell, under one verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hexrig.case import Expectation
from hexrig.judging.accuracy import Thresholds, measure_accuracy, with_metrics
from hexrig.judging.accuracy.generation import best_tokens, calls_in_common, departure, forced_calls
from hexrig.judging.accuracy.metrics import load, load_output
from hexrig.judging.accuracy.outputs import worst_of
from hexrig.judging.accuracy.task import task_figures
from hexrig.judging.cell import Cell, Finding, Problem
from hexrig.judging.diagnosis import diagnose
from hexrig.judging.form import MAX_DIAGNOSTICS, sentence
from hexrig.judging.graph_checks import scale_mismatches
from hexrig.judging.wrong_numbers import Wording
from hexrig.observation import CompiledMethod, Output, Reference, Sample, Scores
from hexrig.result import (
    Accuracy,
    Decoded,
    Delegation,
    Diagnostic,
    Fusion,
    Generation,
    MethodResult,
    Onset,
    OutputAccuracy,
    Verdict,
)
from hexrig.script import Best, Cached, Script
from hexrig.tensors import Tensor


class _Call(NamedTuple):
    outputs: tuple[Output, ...]
    sample: Sample

    def reference(self, position: int) -> Reference:
        return self.sample.references[[output.position for output in self.outputs].index(position)]


class _Tokens(NamedTuple):
    of_float: tuple[int, ...]
    held_to: tuple[int, ...]
    of_program: tuple[int, ...]


@dataclass
class _Method(Cell):
    """One method, with those of its calls that can be compared as its samples."""

    numbers: list[int]
    """Of those calls in the script."""
    cached: set[int]
    """The positions of the outputs that later calls read from a cache."""

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        refusals = self.compiled.lowering.refusals if self.compiled.lowering else ()
        of_refusals = [found for refusal in refusals for found in diagnose(refusal.log)]
        return (*of_refusals, *(scale_mismatches(self.lowered) if self.lowered else ()))

    @cached_property
    def accuracy(self) -> Accuracy | None:
        if self.executed is None or not self.numbers:
            return None
        compiled, thresholds = self.compiled, Thresholds.of(self.precision, self.expect)
        names = [f"call {number}" for number in self.numbers]
        own = dict.fromkeys(self.cached, thresholds.for_cache())
        results = self.executed.outputs
        return measure_accuracy(compiled.outputs, compiled.samples, results, thresholds, self.read, names, own)

    @cached_property
    def fusions(self) -> tuple[Fusion, ...]:
        return ()

    def _impossible_checks(self) -> Iterator[Finding]:
        return iter(())

    def wrong_outputs(self) -> list[tuple[Output, OutputAccuracy]]:
        pairs = zip(self.compiled.outputs, self.accuracy.outputs, strict=True) if self.accuracy else ()
        return [(output, measured) for output, measured in pairs if measured.failed_checks]


class ScriptedCell(Cell):
    """A cell with a script. Once greedy decoding departs from the reference's, the later calls are not compared."""

    def __post_init__(self) -> None:
        assert self.compiled.script
        self._script: Script = self.compiled.script
        self.expect = _with_task(self.expect, self._script)

    def findings(self) -> Iterator[Finding]:
        """Yields the verdicts that apply, in their order. No cell passes with a method that was not judged."""
        for finding in super().findings():
            unjudged = [name for name, method in self._methods.items() if not method.numbers]
            if finding.verdict is Verdict.PASS and unjudged:
                reason = f"greedy decoding departs from PyTorch's before the first call of {unjudged[0]}"
                yield Finding(Verdict.COMPILED, f"It ran, but {reason}, so that method was not judged; call it earlier")
            yield finding

    def method_results(self) -> dict[str, MethodResult]:
        """Gives what came of each method."""
        results = {}
        for compiled in self.compiled.methods:
            method = self._methods[compiled.name]
            finding = next((self if self.failure else method).findings())
            is_unjudged = finding.verdict is Verdict.COMPILED and self._results
            results[compiled.name] = MethodResult(
                verdict=finding.verdict,
                summary=sentence("It ran, but none of its calls could be compared" if is_unjudged else finding.summary),
                calls=len(compiled.samples),
                judged_calls=len(method.numbers) if self._results else 0,
                accuracy=method.accuracy,
                delegation=method.delegation,
                diagnostics=method.diagnostics[:MAX_DIAGNOSTICS],
            )
        return results

    @cached_property
    def onset(self) -> Onset | None:
        """Finds the first call with a wrong output, and the wrong output that its graph computes first."""
        wrong = [
            (measured.main_check == "sqnr_float", method.numbers[first], output.depth or 0, name, first, output)
            for name, method in self._methods.items()
            for output, measured in method.wrong_outputs()
            if (first := measured.first_failed_sample) is not None
        ]
        if not wrong:
            return None
        _, call, depth, name, sample, output = min(wrong, key=lambda each: each[:3])
        earlier = [each for each in self._methods[name].compiled.outputs if (each.depth or 0) < depth]
        before = max(earlier, key=lambda each: each.depth or 0).module if earlier else None
        return Onset(call=call, method=name, sample=sample, output=output.name, module=output.module, after=before)

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Gives what the logs and each method's graph show, with the root of a failure first."""
        others = [method.lowered for method in list(self._methods.values())[1:] if method.lowered]
        return (*super().diagnostics, *(found for graph in others for found in scale_mismatches(graph)))

    @cached_property
    def delegation(self) -> Delegation | None:
        """Gives the partitions and the nodes on the CPU of all methods together."""
        own = [method.delegation for method in self._methods.values() if method.delegation]
        return Delegation(
            partitions=sum(each.partitions for each in own),
            cpu_ops=tuple(op for each in own for op in each.cpu_ops),
            cpu_nodes=tuple(node for each in own for node in each.cpu_nodes),
        )

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """Gives the worst figures of all methods, with each method's first, worst and wrong outputs."""
        measured = {name: method.accuracy for name, method in self._methods.items() if method.accuracy}
        if not (measured and self.executed):
            return None
        forced = self._calls[: forced_calls(self._script)]
        task = {}
        if self.expect.task:
            floats = (load(call.sample.references[0].float_value, self.read) for call in forced)
            firsts = ((call.outputs[0], result) for call, result in zip(forced, self._results, strict=False))
            given = (load_output(output, result[output.position], self.read) for output, result in firsts)
            task = task_figures(self.expect.task, floats, given)
        accuracy = worst_of(measured).model_copy(update={"task": task, "generation": self._generation()})
        of_task = self.compiled.model_copy(update={"samples": tuple(call.sample for call in forced)})
        return with_metrics(accuracy, self.precision, self.expect, of_task, self.executed.scores, self.read)

    @cached_property
    def fusions(self) -> tuple[Fusion, ...]:
        """Gives none: fusion is not read from a program with a script."""
        return ()

    def wrong_numbers(self) -> list[Problem]:
        """Gives one problem for all the wrong outputs, told from where they start, since the later ones follow."""
        if (onset := self.onset) is None:
            return []
        method = self._methods[onset.method]
        first = next(measured for output, measured in method.wrong_outputs() if output.name == onset.output)
        wrong = [measured for each in self._methods.values() for _, measured in each.wrong_outputs()]
        checks = tuple(dict.fromkeys(check for each in (first, *wrong) for check in each.failed_checks))
        summary = f"The error starts in {onset.place}. {onset.output} is wrong: {first.explanation}"
        if len(wrong) > 1:
            summary += f". {len(wrong)} of {sum(len(each.outputs) for each in self.compiled.methods)} outputs are wrong"
        own = method.wrong_numbers()[0][1].cause
        of_model = f"model({self.case}):{onset.method}:{onset.output}:{first.main_check}"
        return [(checks, Wording(summary, of_model if own.startswith("model(") else own))]

    def wrong_graph(self) -> Iterator[Problem]:
        """Yields a problem for each of the case's checks that a method's lowered graph fails."""
        for name, method in self._methods.items():
            for checks, wording in method.wrong_graph():
                yield checks, wording._replace(summary=f"{wording.summary} (in {name})")

    def _impossible_checks(self) -> Iterator[Finding]:
        yield from super()._impossible_checks()
        if any(self.expect.fusions.values()):
            summary = "The case expects fusions, which are not read from a program with several methods or a script"
            yield Finding(Verdict.INVALID, summary, "fusions")

    def _fallback(self, delegation: Delegation) -> Iterator[Finding]:
        for name, method in self._methods.items():
            assert method.delegation
            for finding in method._fallback(method.delegation):
                yield Finding(finding.verdict, f"In {name}: {finding.summary}", finding.cause)

    @property
    def _results(self) -> tuple[tuple[Tensor, ...], ...]:
        return self.executed.outputs if self.executed and not self.failure else ()

    @cached_property
    def _calls(self) -> list[_Call]:
        return [_Call(*call) for call in self.compiled.calls()]

    @cached_property
    def _tokens(self) -> _Tokens:
        def of_float(best: Best) -> Tensor:
            return self._calls[best.call].reference(best.output).float_value

        def held_to(best: Best) -> Tensor:
            return self._calls[best.call].reference(best.output).quantized_value or of_float(best)

        def of_program(best: Best) -> Tensor:
            return self._results[best.call][best.output]

        return _Tokens(*(best_tokens(self._script, each, self.read) for each in (of_float, held_to, of_program)))

    def _generation(self) -> Generation | None:
        if not (self._script.choices and self.executed):
            return None
        tokens, scores = self._tokens, self.compiled.scores

        of_quantized = scores.of_quantized if scores else None

        def decoded(chosen: tuple[int, ...], own: Scores | None) -> Decoded:
            return Decoded(tokens=chosen, text=own.text if own else None)

        return Generation(
            float=decoded(tokens.of_float, scores.of_float if scores else None),
            quantized=None if self.precision == "fp16" else decoded(tokens.held_to, of_quantized),
            program=decoded(tokens.of_program, self.executed.scores),
            departs_at=departure(tokens.of_float, tokens.of_program),
        )

    @cached_property
    def _methods(self) -> dict[str, _Method]:
        judged = like_float = len(self._calls)
        if self._results:
            judged = calls_in_common(self._script, self._tokens.held_to, self._tokens.of_program)
            like_float = calls_in_common(self._script, self._tokens.held_to, self._tokens.of_float)
        samples = [
            call.sample if at < like_float else _without_float(call.sample) for at, call in enumerate(self._calls)
        ]
        return {method.name: self._method(method, samples[:judged]) for method in self.compiled.methods}

    def _method(self, method: CompiledMethod, samples: list[Sample]) -> _Method:
        numbers = [at for at in range(len(samples)) if self._script.calls[at].method == method.name]
        own = {"exported_graph": method.exported_graph, "lowering": method.lowering, "outputs": method.outputs}
        compiled = self.compiled.model_copy(update=own | {"samples": tuple(samples[at] for at in numbers)})
        executed = None
        if self.executed and self._results:
            executed = self.executed.model_copy(update={"outputs": tuple(self._results[at] for at in numbers)})
        expect = self.expect.model_copy(update={"task": None})
        cached = _cached_outputs(self._script, method.name)
        return _Method(self.precision, self.soc, expect, compiled, executed, self.read, self.case, numbers, cached)


def _cached_outputs(script: Script, method: str) -> set[int]:
    last_read = {
        source.cache: number
        for number, call in enumerate(script.calls)
        for source in call.inputs
        if isinstance(source, Cached)
    }
    own = ((number, call) for number, call in enumerate(script.calls) if call.method == method)
    return {write.output for number, call in own for write in call.writes if last_read.get(write.cache, 0) > number}


def _without_float(sample: Sample) -> Sample:
    """Holds a call to the quantized graph alone, since the float module was given other tokens."""
    references = (
        each.model_copy(update={"float_value": each.quantized_value or each.float_value}) for each in sample.references
    )
    return sample.model_copy(update={"references": tuple(references)})


def _with_task(expect: Expectation, script: Script) -> Expectation:
    """Takes a script that decodes greedily for a language model's, unless the case names another task."""
    return expect.model_copy(update={"task": "language"}) if script.choices and not expect.task else expect
