"""Decides whose fault a failure is, by what the experiments show and no more."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hexrig.cell import RunOn
from hexrig.compare.known_issue_rules import NEEDS_A_RUN
from hexrig.findings import Conclusion, Culprit, Experiment, Location, Outcome, Varied
from hexrig.observation import Executor, Stage
from hexrig.result import Diagnostic, Judgement, Result, Verdict
from hexrig.triage.likeness import is_only_models_fault, is_only_quantizers_loss, is_quantizers_loss, metrics_lost_by
from hexrig.triage.trials import why_irreducible
from hexrig.values.figures import spell_figure
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order

SUBJECTS = {
    Varied.NOTHING: "a second run",
    Varied.KERNELS: "the portable CPU kernels",
    Varied.PRECISION: "{}",
    Varied.SDK: "SDK {}",
    Varied.BUILD: "ExecuTorch {}",
    Varied.SOC: "{}",
    Varied.EXECUTOR: "the {}",
    Varied.PHONE: "the phone {}",
    Varied.FRONT_END: "{}",
}
# QNN's code when a whole graph can't be prepared, as opposed to a node that can't be added.
FAILED_TO_FINALIZE = 1002
# These kinds of diagnostic come from ExecuTorch's runtime, outside QNN.
AT_RUN_TIME = {
    "kernel_missing": "it leaves an op on the CPU, where its runtime has no kernel for it",
    "kernel_failed": "it leaves an op on the CPU, with arguments that its own kernel refuses",
    "delegate_signature": "its program calls the delegate with other tensors than it compiled the graph for",
}
FACTS = {
    Outcome.SAME: "It fails in the same way with {}.",
    Outcome.GONE: "The fault is gone with {}.",
    Outcome.DIFFERENT: "It fails in another way with {}.",
}


def needs_front_end(failed: Judgement, min_sqnr_float_db: float) -> bool:
    """Tells whether QNN may have a part in a failure, so that a run through ONNX Runtime could show whose it is."""
    is_before_lowering = failed.stage in (Stage.EXPORT, Stage.QUANTIZE)
    is_of_pytorch = is_only_quantizers_loss(failed, min_sqnr_float_db) or is_only_models_fault(failed)
    has_no_counterpart = failed.verdict is Verdict.UNFUSED or why_irreducible(failed)
    return not (is_before_lowering or is_of_pytorch or has_no_counterpart or _executorchs_own(failed))


def subject_of(experiment: Experiment) -> str:
    """Spells what an experiment changed to, such as `SDK 2.51.0`."""
    return SUBJECTS[experiment.varied].format(experiment.value)


def conclude(
    failed: Result, experiments: Sequence[Experiment], min_sqnr_float_db: float, location: Location | None = None
) -> Conclusion:
    """Names the culprit that the experiments so far point to, with their outcomes as its evidence."""
    evidence = tuple(
        fact.format(", ".join(subjects))
        for outcome, fact in FACTS.items()
        if (subjects := [subject_of(each) for each in experiments if each.outcome is outcome])
    )
    if is_only_models_fault(failed):
        missed = metrics_lost_by(failed, "float")[0]
        return _undecided(f"The model, or its limit: the float module itself misses the limit on {missed}.")
    if failed.onset:
        evidence = (f"The error starts in {failed.onset.place}.", *evidence)
    runs = _Runs(failed, experiments, min_sqnr_float_db)
    conclusion = runs.conclusion()
    if is_quantizers_loss(failed, min_sqnr_float_db):
        conclusion = _with_quantizer(failed, conclusion, location)
    return conclusion.model_copy(update={"evidence": evidence})


def what_matters(failed: Result, experiments: Sequence[Experiment], min_sqnr_float_db: float) -> frozenset[Varied]:
    """Gives the kinds of experiment that the conclusion rests on, or that may yet change it."""
    if is_only_quantizers_loss(failed, min_sqnr_float_db) or is_only_models_fault(failed):
        return frozenset()
    waiting = {each.varied for each in experiments if each.outcome is Outcome.WAITING}
    kinds: set[Varied] = set()
    for rests_on, rule in _Runs(failed, experiments, min_sqnr_float_db).rules():
        kinds.update(rests_on)
        if next(rule(), None):
            is_settled = failed.stage in (Stage.EXPORT, Stage.QUANTIZE) or kinds.isdisjoint(waiting)
            return frozenset(kinds if is_settled else Varied)
    return frozenset(Varied)


def _with_quantizer(failed: Result, backends: Conclusion, location: Location | None) -> Conclusion:
    """Blames the quantizer, and adds the backend's fault if a broken node or an experiment shows that there is one."""
    accuracy, faults = failed.accuracy, location.faults if location else ()
    assert accuracy
    if lost := metrics_lost_by(failed, "quantized"):
        metric = accuracy.metrics[lost[0]]
        loss = f"takes {lost[0]} from {spell_figure(metric.float)} to {spell_figure(metric.quantized)}"
    else:
        loss = f"is {accuracy.quantizer_sqnr_db:.1f} dB from the float module"
    summary = f"The quantizer: its graph {loss} in PyTorch itself, without the HTP."
    if clipped := [fault.node for fault in faults if fault.kind == "clipped"]:
        summary += f" {clipped[0]} leaves its calibrated range, and is clipped."
    broken = [fault.node for fault in faults if fault.is_breakage]
    is_off = "sqnr" in failed.failed_checks and accuracy.sqnr_db is not None
    if broken or (len(failed.failed_checks) > 1 and backends.culprit is not Culprit.UNDECIDED):
        figure = f"{accuracy.sqnr_db:.1f} dB from that graph" if is_off else "wrong"
        start = f", from {broken[0]} on" if broken else ""
        summary = f"There are two faults. {summary} The HTP is also {figure}{start}. "
        summary += f"Of this second fault, the experiments say: {backends.summary}"
        changes = {"culprit": Culprit.QUANTIZER, "second_culprit": backends.culprit, "summary": summary}
        return backends.model_copy(update=changes)
    if is_off:
        summary += f" The HTP is also {accuracy.sqnr_db:.1f} dB from that graph."
    return Conclusion(culprit=Culprit.QUANTIZER, summary=summary)


@dataclass(frozen=True)
class _Runs:
    failed: Result
    experiments: Sequence[Experiment]
    min_sqnr_float_db: float

    def rules(self) -> list[tuple[tuple[Varied, ...], Callable[[], Iterator[Conclusion]]]]:
        """Lists the rules in their order, each with the kinds of experiment that it reads and no earlier rule does."""
        carry_over = (Varied.EXECUTOR,) if self.failed.run_on is RunOn.DEVICE else ()
        return [
            ((Varied.NOTHING,), self._flaky),
            ((), self._before_lowering),
            ((Varied.PHONE,), self._one_phone),
            ((Varied.SDK, *carry_over), self._sdk),
            ((Varied.BUILD,), self._build),
            ((Varied.SOC,), self._soc),
            ((Varied.EXECUTOR,), self._executor),
            ((), self._python_of_lowering),
            ((Varied.FRONT_END,), self._front_end),
            ((), self._compiler),
        ]

    def conclusion(self) -> Conclusion:
        """Gives the first conclusion that the runs allow, leaving the quantizer's loss aside."""
        return next((found for _, rule in self.rules() for found in rule()), None) or self._nothing_helps()

    def _flaky(self) -> Iterator[Conclusion]:
        if self._with(Varied.NOTHING, Outcome.GONE):
            yield _undecided("It is flaky: the fault was gone in a second run, so no other run proves anything.")

    @property
    def _carries_over(self) -> bool:
        """Tells whether the fault is known to need no phone."""
        return self.failed.run_on is not RunOn.DEVICE or any(
            each.varied is Varied.EXECUTOR and each.outcome is Outcome.SAME for each in self.experiments
        )

    def _with(self, varied: Varied, outcome: Outcome) -> list[Experiment]:
        """Picks experiments. One on the emulator speaks for a phone only if the emulator shows the fault."""
        return [
            each
            for each in self.experiments
            if (each.varied, each.outcome) == (varied, outcome)
            and (self._carries_over or varied is Varied.EXECUTOR or each.run_on is not RunOn.EMULATOR)
        ]

    def _values(self, varied: Varied, outcome: Outcome) -> list[str]:
        return [each.value for each in self._with(varied, outcome)]

    def _before_lowering(self) -> Iterator[Conclusion]:
        failed = self.failed
        if failed.stage is Stage.EXPORT:
            yield Conclusion(culprit=Culprit.EXPORT, summary="torch.export fails, before the backend sees the model.")
        if failed.stage is Stage.QUANTIZE and "backends/qualcomm/_passes/" in (failed.traceback or ""):
            summary = "ExecuTorch's lowering: one of its passes raises, as it prepares the graph for the quantizer."
            yield Conclusion(culprit=Culprit.LOWERING, summary=summary)
        if failed.stage is Stage.QUANTIZE:
            yield Conclusion(culprit=Culprit.QUANTIZER, summary="The quantizer fails, before anything is lowered.")
        if "in maybe_handle_decomp" in (failed.traceback or "") and "qualcomm/_passes/" not in (failed.traceback or ""):
            yield _undecided(
                "Undecided: PyTorch's own decomposition of an op raises, perhaps on what an earlier pass gave it."
            )

    def _one_phone(self) -> Iterator[Conclusion]:
        if (others := self._values(Varied.PHONE, Outcome.GONE)) and (serial := self.failed.serial):
            if self._with(Varied.NOTHING, Outcome.SAME):
                summary = f"The phone {serial}: it fails twice there, and not on {others[0]}, which has the same SoC."
                yield Conclusion(culprit=Culprit.PHONE, summary=summary, affected=(serial,))
            yield _undecided(f"The fault is gone on {others[0]}, but was not seen again on {serial}.")

    def _sdk(self) -> Iterator[Conclusion]:
        if not (good := sorted(self._values(Varied.SDK, Outcome.GONE), key=version_order)):
            return
        bad = sorted({self.failed.runtime_sdk, *self._values(Varied.SDK, Outcome.SAME)}, key=version_order)
        older = [sdk for sdk in good if version_order(sdk) < version_order(bad[0])]
        newer = [sdk for sdk in good if version_order(sdk) > version_order(bad[-1])]
        clauses = [f"QNN SDK {', '.join(bad)}"]
        if older:
            clauses.append(f"new since {older[-1]}")
        if between := [sdk for sdk in good if sdk not in (*older, *newer)]:
            clauses.append(f"but not {', '.join(between)}")
        if newer:
            clauses.append(f"fixed from {newer[0]}")
        yield Conclusion(
            culprit=Culprit.SDK,
            summary=f"{', '.join(clauses)}.",
            affected=tuple(bad),
            broken_from=bad[0] if older else None,
            fixed_from=newer[0] if newer else None,
        )

    def _build(self) -> Iterator[Conclusion]:
        failed = self.failed
        bad_sdks = [version_order(sdk) for sdk in (failed.sdk, *self._values(Varied.SDK, Outcome.SAME))]
        for other in self._with(Varied.BUILD, Outcome.GONE):
            sdk = other.sdk or failed.sdk
            # A build may work only with an SDK of its own. Then two things have changed.
            if min(bad_sdks) <= version_order(sdk) <= max(bad_sdks):
                summary = f"ExecuTorch {failed.build}: the fault is gone with {other.value}"
                if version_order(sdk) not in bad_sdks:
                    summary += f". That ran with SDK {sdk}, but SDKs on both sides of it fail with {failed.build}"
                yield Conclusion(culprit=Culprit.LOWERING, summary=f"{summary}.", affected=(failed.build,))
            yield _undecided(f"The fault is gone with ExecuTorch {other.value} and SDK {sdk}; either may be why.")

    def _soc(self) -> Iterator[Conclusion]:
        if good := self._values(Varied.SOC, Outcome.GONE):
            serial = self.failed.serial
            if serial and not (self._carries_over or self._with(Varied.PHONE, Outcome.SAME)):
                seen = f"The fault is gone on a phone with {good[0]}, but no second phone with {self.failed.soc}"
                yield _undecided(f"{seen} shows it. It may be that SoC's, or only that of the phone {serial}.")
            bad = sorted({self.failed.soc, *self._values(Varied.SOC, Outcome.SAME)}, key=soc_order)
            summary = f"The SoC: it fails for {', '.join(bad)}, and not for {', '.join(good)}."
            yield Conclusion(culprit=Culprit.SOC, summary=summary, affected=tuple(bad))

    def _executor(self) -> Iterator[Conclusion]:
        if not self._with(Varied.EXECUTOR, Outcome.GONE):
            return
        if self.failed.run_on is RunOn.EMULATOR:
            yield Conclusion(culprit=Culprit.EMULATOR, summary="The emulator: the fault is gone on a phone.")
        if self._with(Varied.PHONE, Outcome.SAME):
            yield _undecided(f"Two phones with {self.failed.soc} show the fault, and the emulator does not.")
        yield _undecided("The emulator does not show the fault. It may be this phone's, or any with its SoC.")

    def _python_of_lowering(self) -> Iterator[Conclusion]:
        if reason := _executorchs_own(self.failed):
            yield Conclusion(culprit=Culprit.LOWERING, summary=f"ExecuTorch's lowering: {reason}.")

    def _front_end(self) -> Iterator[Conclusion]:
        if not self._carries_over:
            return
        if self._with(Varied.FRONT_END, Outcome.SAME):
            yield self._of_sdk("it has the same fault under ONNX Runtime, without ExecuTorch")
        if self._with(Varied.FRONT_END, Outcome.GONE) and not self._with(Varied.KERNELS, Outcome.SAME):
            if _fails_after_validation(self.failed):
                yield _undecided(
                    "Undecided: QNN's compiler fails on a graph that it accepted, but not on ONNX Runtime's."
                )
            summary = "ExecuTorch's lowering: under ONNX Runtime the same SDK is right, with nothing on the CPU."
            yield Conclusion(culprit=Culprit.LOWERING, summary=summary)

    def _compiler(self) -> Iterator[Conclusion]:
        # ONNX Runtime may yet show that the SDK can compile it.
        is_tried = any(
            each.varied is Varied.FRONT_END and each.outcome is not Outcome.WAITING for each in self.experiments
        )
        if is_tried and _fails_after_validation(self.failed):
            yield self._of_sdk("its validator accepted every op, and its compiler then failed on the graph")

    def _of_sdk(self, reason: str) -> Conclusion:
        bad = sorted({self.failed.runtime_sdk, *self._values(Varied.SDK, Outcome.SAME)}, key=version_order)
        summary = f"QNN SDK {', '.join(bad)}: {reason}."
        on_phone = self.failed.executor is Executor.DEVICE or self._with(Varied.EXECUTOR, Outcome.SAME)
        if self.failed.executor is not Executor.NONE and self.failed.verdict in NEEDS_A_RUN:
            is_only_emulated = self.failed.executor is Executor.VIRTUAL or not on_phone
            summary += " No Snapdragon has shown it, so it may be only the SDK's emulator." * is_only_emulated
        return Conclusion(culprit=Culprit.SDK, summary=summary, affected=tuple(bad))

    def _nothing_helps(self) -> Conclusion:
        if any(each.outcome is Outcome.WAITING for each in self.experiments):
            return _undecided("Undecided so far.")
        if all(each.outcome is Outcome.SKIPPED for each in self.experiments):
            return _undecided("Undecided, as no experiment was run.")
        if self.failed.verdict is Verdict.MISMATCH and self._with(Varied.KERNELS, Outcome.SAME):
            return _undecided("The portable CPU kernels are wrong too, so the fault may not be the backend's.")
        summary = "Undecided: no run tells ExecuTorch's lowering from the SDK."
        if self._with(Varied.SDK, Outcome.SAME):
            summary = "Undecided between ExecuTorch's lowering and a fault in every SDK that was tried."
        if self._with(Varied.FRONT_END, Outcome.DIFFERENT):
            summary += " ONNX Runtime fails too, but in another way."
        if self._with(Varied.PRECISION, Outcome.GONE):
            summary += " It needs the quantized graph."
        return _undecided(summary)


def _executorchs_own(failed: Judgement) -> str | None:
    """How the run itself shows that QNN had no part in the failure."""
    causes = {node.cause for node in failed.delegation.cpu_nodes if not node.allowed} if failed.delegation else set()
    if failed.verdict is Verdict.FALLBACK and causes and "validator" not in causes:
        return "it leaves the op on the CPU, and QNN's validator rejected nothing"
    # Without a diagnostic that has a line in the log, the exception is all that went wrong.
    in_log = any(each.severity == "error" and (each.line or each.code) for each in failed.diagnostics)
    if failed.stage is Stage.LOWER and failed.traceback and not in_log:
        return "its Python raises, and QNN reported no error"
    errors = [each for each in failed.diagnostics if each.severity == "error"]
    if errors and errors[0].kind in AT_RUN_TIME:
        return AT_RUN_TIME[errors[0].kind]
    # A validator may refuse any op. The fault is that the op can't then fall back.
    if failed.stage is Stage.LOWER and failed.traceback and _cannot_fall_back(errors):
        return "an op that QNN's validator refuses should fall back to the CPU, and its Python raises instead"
    return None


def _cannot_fall_back(errors: Sequence[Diagnostic]) -> bool:
    kinds = {each.kind for each in errors}
    has_no_kernel = any("Missing out variants" in each.message for each in errors)
    return ("not_delegated" in kinds or has_no_kernel) and "graph_prepare" not in kinds


def _fails_after_validation(failed: Judgement) -> bool:
    """Tells whether the HTP's compiler fails on a graph that it took in whole, and did not find ill-formed."""
    errors = [each for each in failed.diagnostics if each.severity == "error"]
    is_refused = any(each.kind == "op_rejected" or "mismatched shapes" in each.message for each in failed.diagnostics)
    is_compiler = bool(errors) and (errors[0].kind, errors[0].code) == ("graph_prepare", FAILED_TO_FINALIZE)
    return failed.stage is Stage.LOWER and is_compiler and not is_refused


def _undecided(summary: str) -> Conclusion:
    return Conclusion(culprit=Culprit.UNDECIDED, summary=summary)
