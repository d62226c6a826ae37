"""The fast path: one quantization and lowering serves every target that it is shown to hold for.

    case ─▶ group: quantize, edge passes ─▶ assumption: partition, emit ─▶ SDK ─▶ cell: validate, compile, run

A target that this path does not report, for whatever reason, is left to the plain path.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from pathlib import Path

from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset, _soc_info_table
from executorch.exir._serialize._serialize import serialize_for_executorch
from torch.export import ExportedProgram

from hexrig_pipeline.case.graphs import graph_data
from hexrig_pipeline.compile.stages import Stages
from hexrig_pipeline.fast.shortcuts import lowering_shortcuts
from hexrig_pipeline.fast.tape import Playback, Tape, is_older, play, start_sdk
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.messages.graphs import Graph
from hexrig_pipeline.messages.observations import Failure
from hexrig_pipeline.process.children import MAX_LOG_BYTES, Death
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.targets import chipset, compiler_spec

FIRST_BLOCKWISE_ARCH = 69
# From here on, an SDK pays for its first context again once its last backend is destroyed.
FIRST_FORGETFUL_SDK = "2.50"


def compile_together(subject: Stages, targets: list[Target]) -> None:
    """Groups the targets that ExecuTorch treats alike, and quantizes and lowers once for each group."""
    shareable = [target for target in targets if _can_share(target)]
    for group in _grouped(shareable, lambda target: _differences(subject.exported_graph, subject.recipe, target)):
        _attempt(subject.batch, group, _Group(subject, group).lower)


def _can_share(target: Target) -> bool:
    # With a full SDK's Python library, the quantizer checks the graph against that SDK and SoC.
    return target.soc in QcomChipset.__members__ and not Path(target.sdk_root, "lib/python").exists()


def _differences(graph: Graph, recipe: Recipe, target: Target) -> Hashable:
    """Gives all that the quantizer and the passes read of a target, as far as it can matter to this graph."""
    htp = _soc_info_table[chipset(target.soc)].htp_info
    ops = " ".join(node["op"] for node in graph["nodes"])
    dilations = [node.get("args", {}).get("dilation") or [1] for node in graph["nodes"] if "conv" in node["op"]]
    is_dilated = any(set(each if isinstance(each, list) else [each]) != {1} for each in dilations)
    return (
        is_older(target.sdk, "2.47"),
        "per_channel_group" in ops and htp.htp_arch < FIRST_BLOCKWISE_ARCH,
        is_dilated and recipe["precision"] == "fp16" and htp.vtcm_size_in_mb,
    )


def _builders_differences(graph: Graph, target: Target) -> Hashable:
    """Gives all that the op builders read of a target, as far as it can matter to this graph."""
    return any("embedding" in node["op"] for node in graph["nodes"]) and is_older(target.sdk, "2.48")


def _grouped(targets: Iterable[Target], key: Callable[[Target], Hashable]) -> list[list[Target]]:
    groups = defaultdict(list)
    for target in targets:
        groups[key(target)].append(target)
    return list(groups.values())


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
    # Any other crash is left to the plain path, so that sharing cannot be its cause.
    if death and (death.is_breach or death.stage == "execute"):
        batch.fail_by(death, batch.in_hand())


class _Group:
    def __init__(self, subject: Stages, targets: list[Target]) -> None:
        self._subject = subject
        self._batch = subject.batch
        self._family = subject.batch.family
        self._targets = targets
        self._tape = Tape(lambda: self._family.log, targets[0].sdk)
        self._lowering = Lowering()
        self._failure: Failure | None = None
        self._has_branched = False

    def lower(self) -> None:
        subject, lead = self._subject, self._targets[0]
        with lowering_shortcuts(), self._tape.recording():
            try:
                quantized = subject.quantized(lead.soc)
                self._family.enter("lower")
                subject.lower(self._lowering, quantized, compiler_spec(subject.recipe, lead.soc), self._branch)
            except Exception as error:  # noqa: BLE001 - it is the result of each target that agrees so far
                self._failure = self._batch.failure_of(error)
        if self._family.log.position() <= MAX_LOG_BYTES:
            self._fan_out()

    def _branch(self, program: ExportedProgram) -> None:
        """Forks for each set of answers that the SDKs' validators give. Only those children return.

        The first assumes that every node is accepted; targets that disagree say what they answered.
        """
        if self._has_branched:
            return
        self._has_branched = True
        graph = graph_data(program)
        alike = _grouped(self._targets, partial(_differences, graph, self._subject.recipe))[0]
        for built_alike in _grouped(alike, partial(_builders_differences, graph)):
            if self._split(built_alike, []):
                return
            disagreeing = [target for target in self._batch.waiting(built_alike) if self._answers(target).exists()]
            for targets in _grouped(disagreeing, lambda target: self._answers(target).read_text()):
                if self._split(targets, json.loads(self._answers(targets[0]).read_text())):
                    return
        self._family.finish()

    def _split(self, targets: list[Target], support: list[bool]) -> bool:
        self._batch.take_in_hand(targets)
        is_child, death = self._family.split()
        if is_child:
            self._targets = targets
            self._tape.assume(targets[0].sdk, support)
        _settle(self._batch, death)
        return is_child

    def _answers(self, target: Target) -> Path:
        return self._batch.scratch / f"answers-{target.cell}.json"

    def _fan_out(self) -> None:
        subject = self._subject
        self._log = self._family.log.read()
        socs = {target.soc for target in self._targets}
        self._specs = {soc: compiler_spec(subject.recipe, soc) for soc in socs}
        profiled_socs = socs if subject.wants_schematics(self._lowering) else ()
        self._profiled_specs = {soc: compiler_spec(subject.recipe, soc, profiled=True) for soc in profiled_socs}
        self._batch.facts["shared_lowering"] = True
        if self._family.stage == "lower":
            subject.note_graph(self._lowering)
        _finish_with(self._batch, _grouped(self._targets, lambda target: target.sdk), self._on_one_sdk)

    def _on_one_sdk(self, targets: list[Target]) -> None:
        self._subject.load_sdk(targets[0])
        if is_older(targets[0].sdk, FIRST_FORGETFUL_SDK) and (len(targets) > 1 or self._profiled_specs):
            start_sdk(self._specs[targets[0].soc][0].value)
        _finish_with(self._batch, [[target] for target in targets], lambda alone: self._cell(*alone))

    def _play(self, option: bytes) -> Playback:
        return play(self._tape, self._log, option, self._family)

    def _cell(self, target: Target) -> None:
        subject, spec = self._subject, self._specs[target.soc]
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
        program = self._program(playback, spec)
        with self._batch.failing([target]):
            subject.deliver(target, self._lowering, program, schematics)

    def _program(self, playback: Playback, spec: list[object]) -> bytes:
        """Serializes the emitted program, with this target's binaries and options in the place of the assumed ones."""
        emitted = self._lowering.program
        for delegate_data in emitted.executorch_program.backend_delegate_data:
            delegate_data.data = playback.binaries[bytes(delegate_data.data)]
        for plan in emitted.executorch_program.execution_plan:
            for delegate in plan.delegates:
                delegate.compile_specs = spec
        program, _ = serialize_for_executorch(
            emitted._emitter_output, self._lowering.config, emitted._data_serializer, emitted._named_data
        )
        return bytes(program)
