"""One attempt at one cell on one phone: push, run, pull. It knows nothing of the service."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hexrig.observation import Cause, ExecuteObservation, Failure, Stage, Tensor
from hexrig.work import Execution, Phone
from hexrig_agent import runner, scripts, transfer
from hexrig_agent.adb import Link, PhoneError
from hexrig_agent.transfer import HostFile, Toolchains

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """An execution, with all of its files on the host under their names on the phone."""

    execution: Execution
    files: Mapping[str, HostFile]
    android_files: Mapping[str, HostFile]
    timeout_s: float


class Attempt:
    def __init__(self, link: Link, phone: Phone, toolchains: Toolchains, order: Order, scratch: Path) -> None:
        self.artifacts: dict[str, Path] = {}
        """The files in `scratch` that the observation names, by digest."""
        self._link = link
        self._phone = phone
        self._toolchains = toolchains
        self._order = order
        self._scratch = scratch
        self._cell = f"{scripts.CELLS}/{uuid.uuid4().hex}"
        self._stage = Stage.SETUP
        self._log: HostFile | None = None
        self._timings_s: dict[str, float] = {}

    def run(self) -> ExecuteObservation:
        """Whatever the phone or the runner does is observed. Only a cancelled link raises."""
        outputs: tuple[tuple[Tensor, ...], ...] = ()
        try:
            with self._timed("push"):
                toolchain = self._set_up()
            self._stage = Stage.EXECUTE
            with self._timed("execute"):
                failure = self._execute(toolchain)
            if failure is None:
                with self._timed("pull"):
                    outputs = self._collect()
        except PhoneError as error:
            failure = Failure(stage=self._stage, cause=Cause.LAB, message=str(error))
        finally:
            self._clean_up()
        if failure:
            self._toolchains.doubt()
        return ExecuteObservation(
            executor=self._phone.executor,
            serial=self._phone.serial,
            outputs=outputs,
            failure=failure,
            log=self._log.blob if self._log else None,
            timings_s=self._timings_s,
        )

    def _set_up(self) -> str:
        order, execution = self._order, self._order.execution
        if execution.soc != self._phone.soc:
            raise PhoneError(f"the program is for {execution.soc}, and the phone has {self._phone.soc}")
        if problem := runner.toolchain_problem(order.android_files) or runner.input_problem(execution):
            raise PhoneError(problem)
        input_list = self._scratch / runner.INPUT_LIST
        input_list.write_bytes(runner.input_list(execution).encode())
        self._link.shell("making the cell's folder", scripts.open_cell(self._cell))
        toolchain = self._toolchains.install(self._link, order.android_files)
        transfer.deliver(self._link, self._cell, {**order.files, runner.INPUT_LIST: HostFile.at(input_list)})
        return toolchain

    def _execute(self, toolchain: str) -> Failure | None:
        timeout_s = self._order.timeout_s
        script = scripts.run(self._cell, toolchain, runner.arguments(self._order.execution), timeout_s)
        started = time.monotonic()
        status = self._link.shell("running the program", script, timeout_s).strip()
        failure = runner.failure_of(int(status) if status.isdigit() else None, time.monotonic() - started, timeout_s)
        path = self._scratch / "log"
        path.write_bytes(self._link.shell("reading the log", scripts.read_log(self._cell, bool(failure))))
        self._log = HostFile.at(path)
        self.artifacts[self._log.blob.digest] = path
        return failure

    def _collect(self) -> tuple[tuple[Tensor, ...], ...]:
        execution = self._order.execution
        folder = f"{self._cell}/{runner.OUTPUT_FOLDER}"
        listing = scripts.parse_listing(self._link.shell("listing the outputs", scripts.list_sizes(folder)))
        sizes = {name: int(size) for name, size in listing.items()}
        if problem := runner.output_problem(execution, sizes):
            raise PhoneError(problem)
        names = [
            [runner.output_name(sample, index) for index in range(len(execution.outputs))]
            for sample in range(len(execution.samples))
        ]
        wanted = {name: sizes[name] for row in names for name in row}
        files = transfer.collect(self._link, folder, wanted, self._scratch)
        self.artifacts |= {file.blob.digest: file.path for file in files.values()}
        return tuple(
            tuple(
                Tensor(dtype=output.dtype, shape=output.shape, data=files[name].blob)
                for output, name in zip(execution.outputs, row, strict=True)
            )
            for row in names
        )

    def _clean_up(self) -> None:
        try:
            # This is what stops the runner of a cancelled cell, so it cannot be cancelled itself.
            self._link.until(threading.Event()).shell("removing the cell's folder", scripts.CLEAR_CELLS)
        except PhoneError as error:
            log.info("%s; the next cell will do it", error)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._timings_s[name] = time.monotonic() - started
