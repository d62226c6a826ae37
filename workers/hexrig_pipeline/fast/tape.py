"""Records a lowering's calls into the QNN SDK once, without an SDK, and plays them to each target's real one.

The op wrappers that ExecuTorch's builders make belong to no SDK. So a lowering can run against assumed
answers, and holds for every target whose SDK then gives those same answers.
"""

import operator
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest.mock import patch

from hexrig_pipeline.process.children import Family, Log
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.schematics import take_schematic

VERSION_QUESTION = "version"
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

    @property
    def is_lowerings(self) -> bool:
        """Whether it bears on the program, as all do but the start of the backend and questions about its version."""
        return self.name not in ("InitBackend", VERSION_QUESTION)


class Tape:
    """Records a lowering's calls into the SDK. It stands in for ExecuTorch's QnnManager, and has its methods."""

    def __init__(self, current_log: Callable[[], Log]) -> None:
        self._current_log = current_log
        self.option = b""
        """The options that a manager is expected to be made with."""
        self.calls: list[Call] = []
        self.surprise: str | None = None
        """What the backend did that can't be played, even if it caught the exception."""
        self._assumed_support: Iterator[bool] = iter(())

    def assume(self, answers: Sequence[bool]) -> None:
        """Sets the answers that the SDK's validator gives, in order. After them it accepts."""
        self._assumed_support = iter(answers)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Takes the place of QnnManager for the block."""
        with patch.object(backend.native, "QnnManager", self._as_manager):
            yield

    def _as_manager(self, option: bytes, *others: object) -> "Tape":
        if option != self.option or others or any(call.name == "InitBackend" for call in self.calls):
            self._refuse("makes a QnnManager of its own")
        return self

    def __getattr__(self, name: str) -> NoReturn:
        if name[0].isupper():
            self._refuse(f"calls QnnManager.{name}")
        raise AttributeError(name)

    def _refuse(self, what: str) -> NoReturn:
        self.surprise = f"The backend {what}, which the fast path can't record."
        raise DivergenceError(self.surprise)

    def _record(self, name: str, arguments: tuple[Any, ...] = (), assumed: Any = None) -> Any:
        log = self._current_log()
        self.calls.append(Call(name, arguments, assumed, log.position()))
        log.file.write(LOG_MARK)
        return assumed

    def note_question(self, ask: Callable[[], object], assumed: object) -> None:
        """Records a question about the SDK's version, to be asked again of the real one."""
        self._record(VERSION_QUESTION, (ask,), assumed)

    def IsTensorDump(self) -> Any:  # noqa: N802
        """Records the question whether all tensors are to be dumped, which only a study asks for."""
        return self._record("IsTensorDump", assumed=False)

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
    manager = backend.QnnManager(option)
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
    manager = backend.QnnManager(option)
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
    function = operator.call if call.name == VERSION_QUESTION else getattr(manager, call.name)
    answer = function(*call.arguments)
    if call.name == "IsNodeSupportedByBackend":
        playback.support.append(answer)
        playback.support_as_assumed &= answer == call.assumed
    elif call.name == "Compile":
        if len(answer) == 0:
            raise DivergenceError("the compiler gave no binary")
        playback.binaries[call.assumed] = bytes(answer)
        playback.schematics.append(take_schematic())
    elif answer.value if call.name == "InitBackend" else call.assumed is not None and answer != call.assumed:
        raise DivergenceError(f"{call.name} answered {answer}")
