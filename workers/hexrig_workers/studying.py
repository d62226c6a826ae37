"""Runs a triage's study: one batch looks inside the failing cell, then each cut of it runs as a case file.

A cut is a part of the case's graph. The smallest cut that still shows the fault is the reduced case.
Last, ONNX Runtime runs that case, or the whole one if there is none.
For wrong numbers from a phone, the study leaves its lease once it has a program for the phone to dump its tensors with.
A later lease locates the fault from those, and reduces the case.
Where remedies are sought, it also leaves its lease once it has located the fault, and again once it has ranked the
modules, so that they can run before the rest.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hexrig.case import Expectation, SourceCase
from hexrig.errors import LabError
from hexrig.findings import DEFAULT_BUDGET_S, Outcome, ReducedCase
from hexrig.inputs.case_file import MAX_SOURCE_CHARS
from hexrig.judging.accuracy import Thresholds
from hexrig.judging.accuracy.metrics import Read
from hexrig.judging.judge import judge
from hexrig.judging.lab_faults import lab_fault
from hexrig.observation import Blob, CompileObservation, ExecuteObservation, Executor, Failure, blobs_in
from hexrig.result import Judgement, Verdict
from hexrig.runtime.work_client import HeldLease
from hexrig.study import DumpProgram, Ranking, Study
from hexrig.toolchain import Progress
from hexrig.triage import trials
from hexrig.triage.case_text import case_text
from hexrig.triage.cut import Cut
from hexrig.triage.front_ends import ONNX_RUNTIME, FrontEnds, OnnxFacts, Steps, front_end_experiment
from hexrig.triage.likeness import has_backends_fault, is_only_quantizers_loss, is_quantizers_loss, is_same_fault
from hexrig.triage.location import in_context, locate
from hexrig.triage.location.measurements import NodeErrors
from hexrig.triage.outline import Outline
from hexrig.triage.reduction import ever_smaller, first_guess
from hexrig.triage.remedies.plan import goal_db
from hexrig.work import StepReport, StudyBatch
from hexrig_workers.processes.batch_process import files_of
from hexrig_workers.processes.scratch import Scratch
from hexrig_workers.processes.tasks import front_end_task, rank_task, study_task, trial_task

if TYPE_CHECKING:
    from hexrig_pipeline.messages.requests import StudyPart, Task

MAX_STEM_CHARS = 180
# Of the budget that the lease began with.
SHARE_FOR_RANKING = 0.4
TASKS: "dict[StudyPart, str]" = {
    "outline": "Recording the value of each node",
    "errors": "Dumping the HTP's tensors",
    "portable": "Running the portable CPU kernels",
}

Run = Callable[["Task", Scratch, list[bool]], Iterator[StepReport]]
"""Runs a task in a scratch folder, with a target for each flag, which says whether to emulate it."""
OnnxSource = Callable[[], Path | None]
"""Gives the folder that holds ONNX Runtime, or None if the SDK has no provider for it."""


class Studying:
    """One study in progress. It reports each finding as it comes, and skips those that the batch already knows."""

    def __init__(self, batch: StudyBatch, scratch: Scratch, run: Run, held: HeldLease, onnx: OnnxSource) -> None:
        self._onnx = onnx
        self._batch = batch
        self._failed = batch.failed
        self._scratch = scratch
        self._run = run
        self._held = held
        self._known = batch.known
        self._expect = batch.case.expect or Expectation()
        self._limits = Thresholds.of(batch.recipe.precision, self._expect)
        self._traces_loss = trials.traces_loss(batch.failed, self._limits)
        self._read = _reader(scratch)
        self._id = f"{batch.case.id[:MAX_STEM_CHARS]}-reduced"
        self._trials = 0

    def run(self) -> None:
        """Locates the fault, ranks the modules, tries the portable kernels, reduces, and tries ONNX Runtime."""
        if self._known.remedy_search == "open" and not self._known.is_located:
            self._look_inside(with_portable=False)
            return
        if self._known.awaits_ranking:
            self._rank()
            return
        if not (self._known.portable and self._known.is_located and self._known.is_reduced):
            self._locate_and_reduce()
        if self._known.awaits_front_end and not self._known.awaits_phone:
            self._try_onnx_runtime()

    def _locate_and_reduce(self) -> None:
        failure = self._look_inside(with_portable=not self._known.portable)
        if self._known.is_reduced or self._known.awaits_phone:
            return
        if (outline := self._scratch.written("outline", Outline)) is None:
            self._report(reduced_note=f"Its graph could not be read: {failure.message if failure else 'no reason'}")
        elif note := trials.why_irreducible(self._failed):
            self._report(reduced_note=note)
        else:
            self._reduce(outline)

    def _try_onnx_runtime(self) -> None:
        def report(outcome: Outcome, summary: str) -> None:
            self._report(front_end=front_end_experiment(outcome, summary))

        batch, reduced = self._batch, self._known.reduced
        if self._failed.methods and not reduced:
            return report(Outcome.SKIPPED, "It takes only a reduced case of a program with a script.")
        try:
            packages = self._onnx()
        except LabError as error:
            return report(Outcome.NO_ANSWER, f"It could not be installed: {error}")
        if packages is None:
            return report(Outcome.SKIPPED, "Only an SDK from Qualcomm's wheel has its QNN provider.")
        self._show(f"Running it through {ONNX_RUNTIME}")
        case = SourceCase(id=reduced.id, source=reduced.source) if reduced else batch.case
        reports = list(self._run(front_end_task(case, batch.recipe, packages), self._scratch, [self._runs, True, True]))
        own, on_cpu, on_htp = (_steps([each for each in reports if each.cell == at], self._read) for at in range(3))
        judgement = self._judged(own, self._read)
        if not self._shows_backends_fault(judgement):
            return report(Outcome.NO_ANSWER, "ExecuTorch does not show the fault beside it, on the emulator.")
        both = FrontEnds(
            judgement, own, on_cpu, on_htp, self._scratch.written("onnx", OnnxFacts), self._limits, self._read
        )
        found = both.experiment()
        return self._report(front_end=found, onnx_case=both.onnx_case() if found.outcome is Outcome.SAME else None)

    def _rank(self) -> None:
        self._show("Ranking the modules by what quantizing costs")
        location, time_s = self._known.location, SHARE_FOR_RANKING * (self._batch.budget_s or DEFAULT_BUDGET_S)
        sample = location.quantizer_sample if location else None
        task = rank_task(self._batch, sample or 0, goal_db(self._limits), time_s)
        failures = [_sound(report, self._read).failure for report in self._run(task, self._scratch, [False])]
        if ranking := self._scratch.written("ranking", Ranking):
            self._report(ranking=ranking)
        else:
            reason = next((each.message for each in failures if each), "there is nothing to quantize anew")
            self._report(ranking_note=f"Its modules could not be ranked: {reason[: trials.MAX_MESSAGE_CHARS]}")

    def _show(self, task: str) -> None:
        self._held.show(Progress(task=task))

    def _report(self, **news: Any) -> None:
        study = Study(**news)
        self._held.report_study(study, files_of(study, self._scratch.exchange))
        self._known = self._known.with_news(study)

    def _look_inside(self, with_portable: bool) -> Failure | None:
        """Runs the study's batch, and gives any failure from before the graph was outlined and quantized."""
        known = self._known
        wanted: dict[StudyPart, bool] = {
            "outline": True,
            "errors": not known.is_located,
            "portable": with_portable,
        }
        parts = [name for name, is_wanted in wanted.items() if is_wanted]
        self._show(TASKS["outline"])
        is_only_loss = is_only_quantizers_loss(self._failed, self._limits.min_sqnr_float_db)
        if "errors" in parts and known.dump_program and known.phone_dump:
            blobs = set(blobs_in([known.dump_program.legend, known.phone_dump]))
            self._held.client.download_all(blobs, self._scratch.exchange)
        task = study_task(self._batch, parts, self._traces_loss, bool(self._failed.serial) and not is_only_loss)
        # The quantizer's figures come long before the HTP's, and are enough where the HTP passes its checks.
        is_early = "errors" in parts and is_only_loss
        compiled: dict[str, CompileObservation] = {}
        for report in self._run(task, self._scratch, [name == "portable" for name in parts]):
            part, observation = parts[report.cell], _sound(report, self._read)
            if isinstance(observation, CompileObservation):
                compiled[part] = observation
                if (following := report.cell + 1) < len(parts):
                    self._show(TASKS[parts[following]])
            executed = observation if isinstance(observation, ExecuteObservation) else None
            if part == "errors" or (part == "outline" and is_early):
                self._locate(observation.failure)
            elif part == "portable" and (executed or observation.failure):
                found = trials.portable_experiment(self._failed, compiled[part], executed, self._limits, self._read)
                self._report(portable=found)
        return compiled["outline"].failure

    def _locate(self, failure: Failure | None) -> None:
        outline, errors = self._scratch.written("outline", Outline), self._scratch.written("errors", NodeErrors)
        reason = " ".join(failure.message.split())[: trials.MAX_MESSAGE_CHARS] if failure else "no reason"
        if phone := self._known.phone_dump:
            if outline and errors and not failure:
                location = locate(outline, errors, self._limits, self._traces_loss, phone)
                self._report(location=in_context(location, self._known.location, self._failed.serial))
            else:
                self._report(phone_note=f"Those of {phone.serial} could not be read: {reason}.")
            return
        note, program = f"Its tensors could not be dumped: {reason}", self._dump_program()
        if outline and errors and (self._traces_loss or not failure):
            location = locate(outline, errors, self._limits, self._traces_loss)
            summary = f"{location.summary} {note}" if failure else location.summary
            self._report(location=location.model_copy(update={"summary": summary}), dump_program=program)
        else:
            self._report(location_note=note, dump_program=program)

    def _dump_program(self) -> DumpProgram | None:
        # A case's code could write the file too, and must get no phone that its job did not have.
        return self._scratch.written("dump_program", DumpProgram) if self._failed.serial else None

    @property
    def _reduces_loss(self) -> bool:
        """Tells whether the fault to reduce is the quantizer's. Of two it is the HTP's, which is the one to report."""
        limit_db, location = self._limits.min_sqnr_float_db, self._known.location
        has_broken_node = location is not None and location.kind == "own"
        return is_only_quantizers_loss(self._failed, limit_db) or (
            is_quantizers_loss(self._failed, limit_db) and not has_broken_node
        )

    def _reduce(self, outline: Outline) -> None:
        location = self._known.location
        loss = next((each for each in location.faults if each.is_quantizers), None) if location else None
        if location and loss and self._reduces_loss:
            location = location.model_copy(update={"suspects": loss.suspects})
        guess = first_guess(outline, self._failed, location)
        # Fixed encodings would keep a fault of the quantizer in the file after the quantizer was mended. But a cut is
        # calibrated on its own input, so only they can clip it.
        keeps_encodings = not self._reduces_loss or (loss is not None and loss.kind == "clipped")
        last = None
        for last in ever_smaller(outline, guess, keeps_encodings, self._fails):
            if reduced := self._as_case(last, is_minimal=False):
                self._report(reduced=reduced)
        if last is None:
            on_phone = " It ran on a phone, and cuts run on the emulator." if self._failed.serial else ""
            self._report(reduced_note=f"No cut shows the fault, not even the whole graph as a case file.{on_phone}")
        elif reduced := self._as_case(last, is_minimal=True):
            self._report(reduced=reduced)
        else:
            names = ", ".join(name for name in outline.calls if name in last.calls)
            self._report(reduced_note=f"It comes down to {names}, but only with tensors too large for a case file.")

    def _source(self, cut: Cut) -> str:
        batch = self._batch
        cell = f"{batch.recipe.key} for {batch.soc} with ExecuTorch {batch.build.name} and QNN SDK {batch.sdk.version}"
        heading = f"Reduced from {batch.case.id}: {self._failed.verdict} at {cell}."
        return case_text(cut, heading, trials.expectation_of_part(self._expect, self._failed), self._read)

    def _as_case(self, cut: Cut, is_minimal: bool) -> ReducedCase | None:
        if len(source := self._source(cut)) >= MAX_SOURCE_CHARS:
            return None
        outline = cut.outline
        return ReducedCase(
            id=self._id,
            source=source,
            nodes=tuple(outline.place(name) for name in outline.calls if name in cut.calls),
            original_ops=len(outline.calls),
            trials=self._trials,
            keeps_encodings=cut.keeps_encodings,
            keeps_values=not cut.seeded,
            is_minimal=is_minimal,
        )

    def _fails(self, cut: Cut) -> bool:
        self._trials += 1
        self._show(f"Reducing: trial {self._trials}, with {len(cut.calls)} of {len(cut.outline.calls)} ops")
        with self._scratch.part() as scratch:
            read, case = _reader(scratch), SourceCase(id=self._id, source=self._source(cut))
            reports = self._run(trial_task(case, self._batch.recipe), scratch, [self._runs])
            judgement = self._judged(_steps(reports, read), read)
        if self._reduces_loss:
            return is_quantizers_loss(judgement, self._limits.min_sqnr_float_db)
        return self._shows_backends_fault(judgement)

    @property
    def _runs(self) -> bool:
        """Tells whether the fault shows only when the program runs."""
        failed = self._failed
        return failed.executor is not Executor.NONE and failed.verdict in (Verdict.MISMATCH, Verdict.RUN_ERROR)

    def _judged(self, steps: Steps, read: Read) -> Judgement:
        expect = Expectation.model_validate(trials.expectation_of_part(self._expect, self._failed))
        return judge(self._batch.recipe.precision, self._batch.soc, expect, *steps, read)

    def _shows_backends_fault(self, judgement: Judgement) -> bool:
        is_alike = has_backends_fault if self._failed.verdict is Verdict.MISMATCH else is_same_fault
        return is_alike(self._failed, judgement, self._limits.min_sqnr_float_db)


def _steps(reports: Iterable[StepReport], read: Read) -> Steps:
    compiled, *executed = [_sound(report, read) for report in reports]
    assert isinstance(compiled, CompileObservation)
    return Steps(compiled, next((each for each in executed if isinstance(each, ExecuteObservation)), None))


def _reader(scratch: Scratch) -> Read:
    def read(blob: Blob) -> bytes:
        return files_of(blob.check_readable(), scratch.exchange)[blob.digest].read_bytes()

    return read


def _sound(report: StepReport, read: Read) -> CompileObservation | ExecuteObservation:
    if fault := lab_fault(report.observation, read):
        raise LabError(fault)
    if report.observation.step == "score":
        raise LabError("a study's batch reported a score step")
    return report.observation
