"""Works out how a repro's phone.sh starts either runner, which is as an agent would."""

from dataclasses import dataclass
from pathlib import Path
from shlex import join

from hexrig.tensors import Blob
from hexrig.work import Execution
from hexrig_runner.calls import input_files
from hexrig_runner.driver import Run, RunnerError
from hexrig_runner.executorch_driver import ExecuTorchDriver
from hexrig_runner.own_driver import OwnDriver


@dataclass(frozen=True)
class PhoneScript:
    """What phone.sh needs beside the program."""

    inputs: dict[str, Blob]
    """By their files' names."""
    texts: dict[str, str]
    """The manifest and the lists, by their files' names."""
    arguments: dict[str, str]
    """By the runner's name."""
    executorch_limit: str | None
    """Why ExecuTorch's runner can't run the program, if it can't."""

    @classmethod
    def of(cls, execution: Execution, program: Path, has_dsp: bool) -> "PhoneScript":
        """Describes the judged run of an execution, whose program is at this path."""
        drivers = [kind(execution, program, has_dsp=has_dsp) for kind in (OwnDriver, ExecuTorchDriver)]
        try:
            drivers[-1].check()
            limit = None
        except RunnerError as error:
            limit = str(error)
        if execution.script:
            drivers.pop()
        texts = {name: text for driver in drivers for name, text in driver.texts().items()}
        arguments = {driver.runner: join(driver.arguments(Run.JUDGED)) for driver in drivers}
        return cls(input_files(execution), texts, arguments, limit)
