"""The fast path: one quantization and lowering serves every target that it is shown to hold for.

    case ─▶ quantize, edge passes ─▶ assumption: partition, emit ─▶ SDK ─▶ cell: validate, compile, run

The process forks wherever its targets would part: at a read of the SoC or the SDK, and at a validator's answer. Reports
are kept back until a cell has ended well. What is left is for `cross_check`.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from torch.export import ExportedProgram

from hexrig_pipeline.compile.stages import Stages
from hexrig_pipeline.fast.constraints import checking_each_target
from hexrig_pipeline.fast.reads import IDENTITY_TEST, Reads
from hexrig_pipeline.fast.shortcuts import changed_functions, lowering_shortcuts
from hexrig_pipeline.fast.tape import DivergenceError, Playback, Tape, play, start_sdk
from hexrig_pipeline.fast.wrapper_digest import WrapperDigest
from hexrig_pipeline.messages.observations import Failure
from hexrig_pipeline.messages.requests import CompileTask
from hexrig_pipeline.process.case_files import case_files
from hexrig_pipeline.process.children import MAX_LOG_BYTES, Death
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.targets import compiler_spec, is_sdk_loaded

# From here on, an SDK pays for its first context again once its last backend is destroyed.
FIRST_FORGETFUL_SDK = (2, 50)
LOG_TIME = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d+")

T = TypeVar("T")


def compile_together(subject: Stages, task: CompileTask, targets: list[Target]) -> None:
    """Quantizes and lowers once for all the targets that ExecuTorch treats alike."""
    _attempt(subject.batch, targets, _Group(subject, task, targets).lower)


def why_left(batch: Batch, target: Target) -> str:
    """Says why the fast path gave no report for a target."""
    note = _note_on(batch, target)
    return note.read_text() if note.exists() else "The SDK's validator did not answer as the fast path assumed."


def _note_on(batch: Batch, target: Target) -> Path:
    return batch.scratch / f"why-plain-{target.cell}.txt"


def _leave(batch: Batch, targets: Iterable[Target], why: str) -> None:
    for target in filter(batch.is_open, targets):
        _note_on(batch, target).write_text(why)


def _grouped(targets: Iterable[Target], question: Callable[[Target], T]) -> list[tuple[T, list[Target]]]:
    groups: list[tuple[T, list[Target]]] = []
    for target in targets:
        answer = question(target)
        if alike := next((its for known, its in groups if known == answer), None):
            alike.append(target)
        else:
            groups.append((answer, [target]))
    return groups


def _attempt(batch: Batch, targets: list[Target], work: Callable[[], None]) -> None:
    batch.take_in_hand(targets)
    _settle(batch, batch.family.run(work))


def _finish_with(batch: Batch, groups: list[list[Target]], work: Callable[[list[Target]], None]) -> None:
    """Does `work` for each group in a child, but for the last group in this process, which must then end.

    That saves a fork, which costs as much as a small compile.
    """
    for targets in groups[:-1]:
        _attempt(batch, targets, partial(work, targets))
    batch.take_in_hand(groups[-1])
    work(groups[-1])


def _settle(batch: Batch, death: Death | None) -> None:
    if death and (death.is_breach or death.stage == "execute"):
        batch.fail_by(death, batch.in_hand())
    elif death:
        _leave(batch, batch.in_hand(), "The fast path's process died.")


class _Group:
    """The targets that this process works for, and their lowering."""

    def __init__(self, subject: Stages, task: CompileTask, targets: list[Target]) -> None:
        self.targets = targets
        self._subject, self._task = subject, task
        self._batch = subject.batch
        self._family = subject.batch.family
        self._tape = Tape(lambda: self._family.log)
        self._reads = Reads(self, self._tape, subject.recipe)
        self._wrappers = WrapperDigest() if subject.batch.facts["self_contained"] else None
        self._lowering = Lowering()
        self._profiled_specs: dict[str, list[Any]] = {}
        self._failure: Failure | None = None
        self._has_branched = False

    def decide(self, question: Callable[[Target], T]) -> T:
        """Forks for each answer that the targets give. Each child, and at last this process, returns with its own."""
        groups = _grouped(self.targets, question)
        for answer, targets in groups[:-1]:
            if self._split(targets):
                return answer
        if len(groups) > 1:
            self._go_on_with(groups[-1][1])
        return groups[-1][0]

    def load_own_sdk(self) -> None:
        """Leaves this process with the targets of one SDK, and loads that."""
        self.decide(lambda target: target.sdk)
        if not is_sdk_loaded():
            self._subject.load_sdk(self.targets[0])

    def keep_only(self, targets: list[Target], why: str) -> None:
        """Leaves the others to the plain path. With none left, the process ends."""
        _leave(self._batch, [each for each in self.targets if each not in targets], why)
        if not targets:
            self._family.finish()
        self._go_on_with(targets)

    def _go_on_with(self, targets: list[Target]) -> None:
        self.targets = targets
        self._batch.take_in_hand(targets)

    def _split(self, targets: list[Target]) -> bool:
        self._batch.take_in_hand(targets)
        is_child, death = self._family.split()
        if is_child:
            self.targets = targets
        _settle(self._batch, death)
        return is_child

    def lower(self) -> None:
        subject, reads = self._subject, self._reads
        with (
            lowering_shortcuts(),
            self._tape.recording(),
            reads.noticed(self._case_tests_identity()),
            self._wrappers.watching() if self._wrappers else nullcontext(),
        ):
            try:
                spec = reads.spec()
                with checking_each_target(self, self._family):
                    quantized = subject.quantized(reads.soc())
                self._family.enter("lower")
                subject.lower(self._lowering, quantized, spec, self._branch)
                for soc in {each.soc for each in self.targets} if subject.wants_schematics(self._lowering) else ():
                    self._profiled_specs[soc] = compiler_spec(subject.recipe, soc, profiled=True)
            except Exception as error:  # noqa: BLE001 - it is the result of each target that agrees so far
                self._failure = self._batch.failure_of(error)
        if self._tape.surprise:
            _leave(self._batch, self.targets, self._tape.surprise)
        elif self._family.log.position() > MAX_LOG_BYTES:
            _leave(self._batch, self.targets, "The lowering's log is too long to be shared.")
        else:
            self._fan_out()

    def _case_tests_identity(self) -> bool:
        own = (Path(case_files.folder or "", path) for path in case_files.paths if path.endswith(".py"))
        sources = [str(self._task["case"].get("source", "")), *(path.read_text(errors="replace") for path in own)]
        return any(map(IDENTITY_TEST.search, sources))

    def _branch(self, _: ExportedProgram) -> None:
        """Forks for each set of answers that the SDKs' validators give. Only those children return.

        The first assumes that every node is accepted; targets that disagree say what they answered.
        """
        if self._has_branched:
            return
        self._has_branched = True
        if self._split(self.targets):
            return
        disagreeing = [target for target in self._batch.waiting(self.targets) if self._answers(target).exists()]
        for answers, targets in _grouped(disagreeing, lambda target: self._answers(target).read_text()):
            if self._split(targets):
                self._tape.assume(json.loads(answers))
                return
        self._family.finish()

    def _answers(self, target: Target) -> Path:
        return self._batch.scratch / f"answers-{target.cell}.json"

    def _fan_out(self) -> None:
        self._log = self._family.log.read()
        self._batch.facts["shared_lowering"] = True
        if changed := changed_functions():
            self._batch.facts["path_reason"] = f"It has no shortcut for {', '.join(changed)}, which has changed."
        if self._family.stage == "lower":
            self._subject.note_graph(self._lowering)
        self._digests = self._calls_digests()
        for target in self.targets:
            if (target.cell, self._digests.get(target.soc)) in map(tuple, self._task["known_calls"]):
                self._batch.report_compile(target, {"calls_digest": self._digests[target.soc], "has_known_calls": True})
                self._release(target)
        if by_sdk := _grouped(self._batch.waiting(self.targets), lambda target: target.sdk):
            _finish_with(self._batch, [targets for _, targets in by_sdk], self._on_one_sdk)

    def _calls_digests(self) -> dict[str, str]:
        """Hashes, for each SoC, all that a cell's observation gets from the shared work. QNN makes the rest of that."""
        if self._failure or not self._wrappers:
            return {}
        calls = [(call.name, call.arguments, call.assumed) for call in self._tape.calls if call.is_lowerings]
        log = LOG_TIME.sub(b"", self._log).replace(bytes(backend.folder().parents[2]), b"")
        reached = self._batch.reached() if self._batch.reached else None
        facts = json.dumps([self._batch.facts, reached, self._subject.frame_of(self._lowering)])
        if not (shared := self._wrappers.with_(calls, log, facts, self._serialized([]))):
            return {}
        options = {soc: [*spec, *self._profiled_specs.get(soc, ())] for soc, spec in self._reads.specs.items()}
        return {soc: str(WrapperDigest().with_(shared, [each.value for each in its])) for soc, its in options.items()}

    def _on_one_sdk(self, targets: list[Target]) -> None:
        self._subject.load_sdk(targets[0])
        is_forgetful = tuple(map(int, targets[0].sdk.split(".")[:2])) >= FIRST_FORGETFUL_SDK
        if self._tape.option and not is_forgetful and (len(targets) > 1 or self._profiled_specs):
            start_sdk(self._reads.specs[targets[0].soc][0].value)
        _finish_with(self._batch, [[target] for target in targets], lambda alone: self._end_cell(*alone))

    def _end_cell(self, target: Target) -> None:
        try:
            self._cell(target)
        except DivergenceError as error:
            _leave(self._batch, [target], f"The SDK did not answer as the fast path assumed: {error}.")
        self._release(target)

    def _release(self, target: Target) -> None:
        outbox = self._batch.outbox
        is_clean = not any("failure" in report["observation"] for report in outbox.held(target.cell))
        if is_clean and target.cell not in self._task["checked_cells"]:
            outbox.release(outbox.take(target.cell))

    def _play(self, option: bytes) -> Playback:
        return play(self._tape, self._log, option, self._family)

    def _cell(self, target: Target) -> None:
        if self._failure and not self._tape.option:
            self._batch.fail([target], self._failure)
            return
        subject, spec = self._subject, self._reads.specs[target.soc]
        profiled = self._profiled_specs.get(target.soc)
        schematics = subject.schematics_from(lambda: self._play(profiled[0].value).schematics) if profiled else []
        self._family.enter(self._family.stage)
        playback = self._play(spec[0].value)
        if not playback.support_as_assumed:
            self._answers(target).write_text(json.dumps(playback.support))
            return
        if self._family.stage == "lower":
            log = self._family.log
            subject.note_refusals(self._lowering, lambda *span: log.read(*map(playback.log_position, span)))
        if self._failure:
            self._batch.fail([target], self._failure)
            return
        if digest := self._digests.get(target.soc):
            self._batch.facts["calls_digest"] = digest
        program = self._program(playback, spec)
        with self._batch.failing([target]):
            subject.deliver(target, self._lowering, program, schematics)

    def _program(self, playback: Playback, spec: list[object]) -> bytes:
        """Serializes the emitted program, with this target's binaries and options in the place of the assumed ones."""
        emitted = self._lowering.program
        for delegate_data in emitted.executorch_program.backend_delegate_data:
            delegate_data.data = playback.binaries[bytes(delegate_data.data)]
        return self._serialized(spec)

    def _serialized(self, spec: list[object]) -> bytes:
        emitted = self._lowering.program
        for plan in emitted.executorch_program.execution_plan:
            for delegate in plan.delegates:
                delegate.compile_specs = spec
        program, _ = backend.serialize_for_executorch(
            emitted._emitter_output, self._lowering.config, emitted._data_serializer, emitted._named_data
        )
        return bytes(program)
