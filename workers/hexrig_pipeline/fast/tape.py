"""Records a lowering's calls into the QNN SDK once, without an SDK, and plays them to each target's real one.

The op wrappers that ExecuTorch's builders make belong to no SDK. So a lowering can run against assumed
answers, and holds for every target whose SDK then gives those same answers.
"""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from executorch.backends.qualcomm.python import PyQnnManagerAdaptor
from executorch.backends.qualcomm.utils.check_qnn_version import is_qnn_sdk_version_less_than

from hexrig_pipeline.process.children import Family, Log
from hexrig_pipeline.qnn.schematics import take_schematic

VERSION_ASKERS = (
    "executorch.backends.qualcomm._passes.recompose_hadamard",
    "executorch.backends.qualcomm.builders.op_embedding",
)
VERSION_QUESTION = "is_qnn_sdk_version_less_than"
# Holds a call's place in the log, for what the real SDK will print there.
LOG_MARK = b"\x1e"


class DivergenceError(Exception):
    """A target's SDK did something that the recording did not assume."""


@dataclass(frozen=True)
class Call:
    """One recorded call into the SDK, with the answer that was assumed and its place in the log."""

    name: str
    arguments: tuple[Any, ...]
    assumed: Any
    log_position: int


def is_older(sdk: str, limit: str) -> bool:
    """Tells whether an SDK's version is below the limit, as ExecuTorch is expected to; each target checks that."""
    (major, minor), (limit_major, limit_minor) = (map(int, v.split(".")[:2]) for v in (sdk, limit))
    return major == limit_major and minor < limit_minor


class Tape:
    """Records a lowering's calls into the SDK. It stands in for ExecuTorch's QnnManager, and has its methods."""

    def __init__(self, current_log: Callable[[], Log], sdk: str) -> None:
        self._current_log = current_log
        self._sdk = sdk
        self.calls: list[Call] = []
        self._assumed_support: Iterator[bool] = iter(())

    def assume(self, sdk: str, answers: Sequence[bool]) -> None:
        """Sets the SDK's version, and the answers that its validator gives, in order. After them it accepts."""
        self._sdk = sdk
        self._assumed_support = iter(answers)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Takes the place of QnnManager, and of ExecuTorch's check of the SDK's version, for the block."""
        first, second = (patch(f"{module}.{VERSION_QUESTION}", self._ask_version) for module in VERSION_ASKERS)
        with first, second, patch.object(PyQnnManagerAdaptor, "QnnManager", lambda _: self):
            yield

    def _record(self, name: str, arguments: tuple[Any, ...] = (), assumed: Any = None) -> Any:
        log = self._current_log()
        self.calls.append(Call(name, arguments, assumed, log.position()))
        log.file.write(LOG_MARK)
        return assumed

    def _ask_version(self, limit: str) -> Any:
        return self._record(VERSION_QUESTION, (limit,), is_older(self._sdk, limit))

    def InitBackend(self) -> Any:  # noqa: N802
        """Records the start of the backend, and assumes that it succeeds."""
        return self._record("InitBackend", assumed=SimpleNamespace(value=0))

    def IsNodeSupportedByBackend(self, wrappers: list[Any]) -> Any:  # noqa: N802
        """Records a question to the validator, and gives the next assumed answer."""
        return self._record("IsNodeSupportedByBackend", (wrappers,), next(self._assumed_support, True))

    def InitContext(self, graph_names: list[str]) -> None:  # noqa: N802
        """Records the start of a context."""
        self._record("InitContext", (graph_names,))

    def Compile(self, graph_names: list[str], wrappers: list[list[Any]]) -> Any:  # noqa: N802
        """Records a compile, and gives a placeholder for its binary."""
        return self._record("Compile", (graph_names, wrappers), b"binary of call %d" % len(self.calls))

    def DestroyContext(self) -> None:  # noqa: N802
        """Records the end of a context."""
        self._record("DestroyContext")

    def Destroy(self) -> None:  # noqa: N802
        """Records the end of the backend."""
        self._record("Destroy")


@dataclass
class Playback:
    """The answers, binaries and schematics that one target's SDK gave for a tape."""

    support: list[bool] = field(default_factory=list)
    support_as_assumed: bool = True
    binaries: dict[bytes, bytes] = field(default_factory=dict)
    """Each context binary, by what stood in for it."""
    schematics: list[bytes | None] = field(default_factory=list)
    _marks: list[int] = field(default_factory=list)
    _growth: list[int] = field(default_factory=lambda: [0])

    def log_position(self, recorded_position: int) -> int:
        """Maps a position in the recorded log to the same place in the played one, which has the SDK's output too."""
        return recorded_position + self._growth[bisect_left(self._marks, recorded_position)]


def start_sdk(option: bytes) -> None:
    """Makes and destroys one context, so that the cells forked afterwards do not each pay for the first.

    A process's first context takes several times as long as a small compile. The backend can't be kept: it has
    threads, without which a forked cell hangs.
    """
    manager = PyQnnManagerAdaptor.QnnManager(option)
    if manager.InitBackend().value == 0:
        manager.InitContext(["forward"])
        manager.DestroyContext()
        manager.Destroy()


def play(tape: Tape, recorded_log: bytes, option: bytes, family: Family) -> Playback:
    """Makes the tape's calls for real, into a new log that reads as if the whole lowering had run here.

    A compile changes the wrappers, so a process can play a tape only once.
    """
    playback = Playback()
    family.start_new_log()
    manager = PyQnnManagerAdaptor.QnnManager(option)
    copied = 0
    for call in tape.calls:
        if call.name == "InitContext" and not playback.support_as_assumed:
            break
        os.write(2, recorded_log[copied : call.log_position])
        copied = call.log_position + len(LOG_MARK)
        _make_call(call, manager, playback)
        playback._marks.append(call.log_position)
        playback._growth.append(family.log.position() - copied)
    os.write(2, recorded_log[copied:])
    return playback


def _make_call(call: Call, manager: Any, playback: Playback) -> None:
    function = is_qnn_sdk_version_less_than if call.name == VERSION_QUESTION else getattr(manager, call.name)
    answer = function(*call.arguments)
    if call.name == "IsNodeSupportedByBackend":
        playback.support.append(answer)
        playback.support_as_assumed &= answer == call.assumed
    elif call.name == "Compile":
        if len(answer) == 0:
            raise DivergenceError("the compiler gave no binary")
        playback.binaries[call.assumed] = bytes(answer)
        playback.schematics.append(take_schematic())
    elif (call.name == "InitBackend" and answer.value) or (call.name == VERSION_QUESTION and answer != call.assumed):
        raise DivergenceError(f"{call.name} answered {answer}")
