"""Does the work of one lease: a compile batch, runs on the emulator, scoring, a proof, a study or a draw."""

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from hexrig.case import OpCase, TensorSpec
from hexrig.errors import LabError
from hexrig.observation import Cause, CompileObservation, ExecuteObservation, Failure, Stage, blobs_in
from hexrig.recipe import Recipe
from hexrig.runtime.cache import damage_in
from hexrig.runtime.work_client import HeldLease
from hexrig.toolchain import HOST_LIBRARIES, Progress, Sdk
from hexrig.values.memory import is_large
from hexrig.work import (
    ASKED_PLAIN,
    PROOF_PRECISION,
    PROOF_SOC,
    CompileBatch,
    DrawBatch,
    Drawn,
    Environment,
    ExecuteBatch,
    ProofBatch,
    ProofReport,
    Remaining,
    ScoreBatch,
    StepReport,
    StudyBatch,
    Target,
)
from hexrig_workers.processes.batch_process import StoppedError, files_of, run_batch
from hexrig_workers.processes.scratch import Scratch
from hexrig_workers.processes.tasks import compile_task, draw_task, execute_task, score_task
from hexrig_workers.processes.warm import Interpreter, WarmPool
from hexrig_workers.room import Room
from hexrig_workers.studying import Studying
from hexrig_workers.toolchains import fingerprints
from hexrig_workers.toolchains.builds import cache_entry_of, interpreter
from hexrig_workers.toolchains.onnx_runtime import PROVIDER_LIBRARY, onnx_packages
from hexrig_workers.toolchains.sdks import folders_of, sdk_root

if TYPE_CHECKING:
    from hexrig_pipeline.messages.requests import Request, Task

PROOF_CASE = OpCase(id="proof", op="aten.mul.Tensor", args=[TensorSpec(shape=(4, 64)), TensorSpec(shape=(4, 64))])
# More stages than a batch goes through for all its cells together, and for each.
SHARED_STAGES, STAGES_OF_CELL = 12, 12
# One cell in so many is run on both paths. It is prime, so that the choice does not fall in step with a job's targets.
CHECKED_EVERY = 199


@dataclass(frozen=True)
class Host:
    """Holds what a worker's slots share: its cache folder, its warm processes, its memory and the signal to stop."""

    cache: Path
    warm: WarmPool
    room: Room
    stop: threading.Event


def work_on(held: HeldLease, host: Host) -> None:
    """Installs what a lease's batch needs, runs it and reports it. Raises LabError or OSError if the lab fails."""
    batch = held.lease.batch
    host.warm.confinement.admit(
        batch.build, None if isinstance(batch, ExecuteBatch | ProofBatch | DrawBatch) else batch.case
    )
    try:
        python = interpreter(batch.build, host.cache, held.client, held.show)
        with host.warm.scratch_of(python).part() as scratch:
            work = _Work(held, host, python, scratch)
            if isinstance(batch, CompileBatch):
                work.compile(batch)
            elif isinstance(batch, ExecuteBatch):
                work.execute(batch)
            elif isinstance(batch, ScoreBatch):
                work.score(batch)
            elif isinstance(batch, StudyBatch):
                work.study(batch)
            elif isinstance(batch, DrawBatch):
                work.draw(batch)
            else:
                work.prove(batch)
    except StoppedError:
        return
    except (LabError, OSError):
        # Stopping kills the warm process, which is no fault of the lab.
        if not host.stop.is_set():
            raise


class _Work:
    def __init__(self, held: HeldLease, host: Host, python: Path, scratch: Scratch) -> None:
        self._held = held
        self._host = host
        self._scratch = scratch
        self._artifacts = scratch.exchange
        self._roots: dict[str, Path] = {}
        self._python = python
        self._cache_entries = set(filter(None, [cache_entry_of(python, host.cache)]))
        self._build_digest, self._native_digest = fingerprints.build_digests(held.lease.batch.build, python)

    def compile(self, batch: CompileBatch) -> None:
        environment = Environment(
            token=self._held.lease.token,
            build_digest=self._build_digest,
            sdk_digests={name: fingerprints.sdk_digest(sdk, self._install(sdk)) for name, sdk in batch.sdks.items()},
            pipeline_digest=fingerprints.pipeline_digest(),
            host_cpu=fingerprints.host_cpu(),
            native_digest=self._native_digest,
        )
        if unchanged := self._compile(batch, self._held.reuse(environment)):
            self._compile(batch, self._held.reuse(environment.model_copy(update={"calls": unchanged})))

    def _compile(self, batch: CompileBatch, remaining: Remaining) -> dict[int, str]:
        """Compiles and reports the remaining cells, but for those whose calls into QNN are known, which it gives."""
        if not (targets := [target for target in batch.targets if target.cell in remaining.to_compile]):
            return {}
        self._held.client.download_all(set(blobs_in(batch.case)), self._artifacts)
        large = is_large(batch.limits.needed_mb)
        # Idle slots can then run a large case's programs, and no run keeps the lowering in memory.
        left = [each.cell for each in targets if each.emulate and large]
        targets = [each.model_copy(update={"emulate": False}) if each.cell in left else each for each in targets]
        checked = [each.cell for each in targets if each.cell % CHECKED_EVERY == 0 and not large]
        known = [each for each in remaining.known_calls if each[0] not in checked]
        why_plain = (batch.why_plain or ASKED_PLAIN) if batch.plain else None
        task = compile_task(batch.case, batch.recipe, why_plain, checked, known, batch.traces)
        return self._report_all(task, targets, left)

    def execute(self, batch: ExecuteBatch) -> None:
        self._install(batch.sdk)
        self._held.client.download_all(set(blobs_in(batch.executions)), self._artifacts)
        targets = [
            Target(cell=each.cell, soc=each.soc, sdk=batch.sdk.version, emulate=True) for each in batch.executions
        ]
        self._report_all(execute_task(batch.executions), targets)

    def score(self, batch: ScoreBatch) -> None:
        self._install(batch.sdk)
        self._held.client.download_all(set(blobs_in((batch.case, batch.scorings))), self._artifacts)
        targets = [
            Target(cell=each.cell, soc=each.soc, sdk=batch.sdk.version, emulate=False) for each in batch.scorings
        ]
        self._report_all(score_task(batch.case, batch.scorings), targets)

    def prove(self, batch: ProofBatch) -> None:
        compiled: dict[str, CompileObservation] = {}
        executed: dict[str, ExecuteObservation] = {}
        for version, sdk in batch.sdks.items():
            try:
                self._install(sdk)
            except LabError as error:
                failure = Failure(stage=Stage.SETUP, cause=Cause.LAB, message=str(error))
                compiled[version] = CompileObservation(failure=failure)
        self._held.show(Progress(task=f"Proving the build {batch.build.name} with SDK {', '.join(self._roots)}"))
        targets = [Target(cell=at, soc=batch.soc, sdk=sdk, emulate=True) for at, sdk in enumerate(self._roots)]
        task = compile_task(PROOF_CASE, Recipe(precision=PROOF_PRECISION), checked_cells=[0])
        for reports in self._run(task, targets, self._scratch) if targets else ():
            for report in reports:
                if isinstance(report.observation, CompileObservation):
                    compiled[targets[report.cell].sdk] = report.observation
                elif isinstance(report.observation, ExecuteObservation):
                    executed[targets[report.cell].sdk] = report.observation
        proofs = [ProofReport(sdk=sdk, compiled=each, executed=executed.get(sdk)) for sdk, each in compiled.items()]
        self._held.report(files_of(proofs, self._artifacts), proofs=proofs)

    def study(self, batch: StudyBatch) -> None:
        root = self._install(batch.sdk)
        self._held.client.download_all(set(blobs_in(batch.case)), self._artifacts)

        def onnx() -> Path | None:
            has_provider = (root / HOST_LIBRARIES / PROVIDER_LIBRARY).is_file()
            return onnx_packages(batch.build, self._python, self._host.cache, self._held.show) if has_provider else None

        def run(task: "Task", scratch: Scratch, emulate: list[bool]) -> Iterator[StepReport]:
            targets = [
                Target(cell=at, soc=batch.soc, sdk=batch.sdk.version, emulate=each) for at, each in enumerate(emulate)
            ]
            with closing(self._run(task, targets, scratch)) as batches_of_reports:
                yield from chain.from_iterable(batches_of_reports)

        Studying(batch, self._scratch, run, self._held, onnx).run()

    def draw(self, batch: DrawBatch) -> None:
        self._install(batch.sdk)
        target = Target(cell=0, soc=PROOF_SOC, sdk=batch.sdk.version, emulate=False)
        for report in chain.from_iterable(list(self._run(draw_task(batch.draw), [target], self._scratch))):
            if failure := report.observation.failure:
                raise LabError(f"drawing cases failed: {failure.message}")
        if not (drawn := self._scratch.written("drawn", Drawn)) or (batch.draw.parents and not drawn.cases):
            raise LabError(f"the PyTorch of the build {batch.build.name} ran none of the cases to draw from")
        self._held.report_drawn(drawn)

    def _install(self, sdk: Sdk) -> Path:
        root = self._roots[sdk.version] = sdk_root(sdk, self._host.cache, self._held.show)
        if sdk.root is None:
            self._cache_entries.add(root)
        return root

    def _check_toolchain(self) -> None:
        """Raises LabError if the build or an SDK has been damaged since the batch began, which fails it in any way."""
        for entry in self._cache_entries:
            if damage := damage_in(entry):
                raise LabError(damage)

    def _report_all(self, task: "Task", targets: Sequence[Target], left: Sequence[int] = ()) -> dict[int, str]:
        unchanged: dict[int, str] = {}
        with closing(self._run(task, targets, self._scratch)) as batches_of_reports:
            for reports in batches_of_reports:
                unchanged |= {each.cell: digest for each in reports if (digest := _known_calls(each))}
                if steps := [each for each in reports if each.cell not in unchanged]:
                    self._held.report(files_of(steps, self._artifacts), steps=steps, left_runs=left)
        return unchanged

    def _run(
        self, task: "Task", targets: Sequence[Target], scratch: Scratch
    ) -> Generator[list[StepReport], None, None]:
        pool, limits = self._host.warm, self._held.lease.batch.limits
        files = pool.case_files.provide(task, scratch, self._held)
        time_s = limits.timeout_s * (SHARED_STAGES + STAGES_OF_CELL * len(targets))
        output_mb = pool.allowance.output_mb + files.disk_mb
        allowance = pool.allowance._replace(memory_mb=limits.memory_mb, time_s=time_s, output_mb=output_mb)
        sdks = folders_of(self._roots.values(), self._host.cache)
        request: Request = {
            "task": task,
            "files": {"paths": list(files.files), "modules": files.modules()},
            "plan": pool.confinement.plan(sdks, scratch),
            "is_confined": pool.confinement.is_on,
            "timeout_s": limits.timeout_s,
            "memory_mb": limits.memory_mb,
            "output_mb": allowance.output_mb,
            "targets": [
                {
                    "cell": each.cell,
                    "soc": each.soc,
                    "sdk": each.sdk,
                    "sdk_root": str(self._roots[each.sdk]),
                    "emulate": each.emulate,
                }
                for each in targets
            ],
        }
        unfinished = {target.cell: target for target in targets}
        with pool.process(self._interpreter(sdks)) as warm:
            for reports in run_batch(warm, request, allowance, scratch, self._should_stop, self._show_stage):
                if any(report.observation.failure for report in reports):
                    self._check_toolchain()
                yield [report for report in reports if _take(report, unfinished)]
        if unfinished:
            raise LabError(f"the batch's process died with {len(unfinished)} of its cells unreported")

    def _show_stage(self, stage: str, began: float) -> None:
        # A proof and a study say in their own words what they are doing.
        if not isinstance(self._held.lease.batch, ProofBatch | StudyBatch):
            self._held.show(Progress(task=stage, stage=stage, stage_began_s=round(began - self._held.began, 1)))

    def _should_stop(self) -> bool:
        return self._host.stop.is_set() or self._held.lost.is_set()

    def _interpreter(self, sdks: tuple[Path, ...]) -> Interpreter:
        is_users = self._held.lease.batch.build.kind == "wheel"
        return Interpreter(self._python, self._build_digest, (self._python.parents[1], *sdks) if is_users else None)


def _known_calls(report: StepReport) -> str | None:
    """Gives the digest of a cell's calls into QNN, if it was not compiled because the service knows those."""
    seen = report.observation
    return seen.calls_digest if isinstance(seen, CompileObservation) and seen.has_known_calls else None


def _take(report: StepReport, unfinished: dict[int, Target]) -> bool:
    """Tells whether the report is of an unfinished cell, and strikes the cell off if this is its last step here."""
    target, observation = unfinished.get(report.cell), report.observation
    if target and (observation.step == "execute" or observation.failure or not target.emulate or _known_calls(report)):
        del unfinished[report.cell]
    return target is not None
