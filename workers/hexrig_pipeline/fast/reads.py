"""Notices what shared work reads of its targets' SoCs and SDKs, and parts the targets that it would tell apart."""

import linecache
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from types import FrameType
from typing import Any, Protocol, TypeVar
from unittest.mock import patch

from hexrig_pipeline import FOLDER
from hexrig_pipeline.fast.differing import Differing, looked_up, merged
from hexrig_pipeline.fast.tape import Tape
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.process.state import Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.targets import chipset, compiler_spec, is_sdk_loaded

VERSION_QUESTIONS = ("is_qnn_sdk_version_less_than", "is_qnn_sdk_version_greater_than")
SDK_VARIABLE = "QNN_SDK_ROOT"
# They read it only to find the SDK's Python library, which `constraints` sees to, or to fetch an SDK if there is none.
SDK_FINDERS = ("backend_opinfo_adapter.py", "qnn_sdk_setup.py")
ONLY_WHETHER_SET = re.compile(rf"\bnot os\.(environ\.get|getenv)\(.{SDK_VARIABLE}.\)(:| or | and )")
# `is` calls nothing, so no stand-in can notice it.
IDENTITY_TEST = re.compile(r"\bis\s+(not\s+)?[\w.]*(QcomChipset|HtpArch)\b|\blpai_info\s+is\b")

T = TypeVar("T")


class Sharers(Protocol):
    """The targets that this process works for."""

    targets: list[Target]

    def decide(self, question: Callable[[Target], T]) -> T:
        """Leaves this process with only targets that answer the question alike, and gives that answer."""

    def load_own_sdk(self) -> None:
        """Leaves this process with the targets of one SDK, and loads that."""

    def keep_only(self, targets: list[Target], why: str) -> None:
        """Leaves the others to the plain path. With none left, the process ends."""


@cache
def backend_tests_identity() -> bool:
    """Tells whether the backend's source compares a SoC or an arch with `is`."""
    files = (getattr(module, "__file__", None) or "" for module in backend.loaded_modules())
    return any(IDENTITY_TEST.search(Path(file).read_text(errors="replace")) for file in files if file.endswith(".py"))


class Reads:
    """Gives shared work a SoC, compiler options and an SDK's version that stand for those of all its targets."""

    def __init__(self, sharers: Sharers, tape: Tape, recipe: Recipe) -> None:
        self._sharers, self._tape, self._recipe = sharers, tape, recipe
        self.specs: dict[str, list[Any]] = {}
        """Each SoC's compiler options."""

    def soc(self) -> Any:
        """Gives ExecuTorch's enum member for the targets' SoC."""
        return merged({each.soc: chipset(each.soc) for each in self._sharers.targets}, self._decide_by_soc)

    def spec(self) -> list[Any]:
        """Gives compiler options that read as those of each target."""
        self.specs = {soc: compiler_spec(self._recipe, soc) for soc in {each.soc: 0 for each in self._sharers.targets}}
        spec = self.specs[self._sharers.targets[0].soc]
        self._tape.option = spec[0].value
        return spec

    def _decide_by_soc(self, question: Callable[[str], T]) -> T:
        return self._sharers.decide(lambda target: question(target.soc))

    @contextmanager
    def noticed(self, tests_identity: bool = False) -> Iterator[None]:
        """Watches every way to the SoC and the SDK for the block. Where it can't, each SoC goes by itself."""
        parse, table = backend.find("option_formats._convert_to_object"), backend.find("_soc_info_table")
        if tests_identity or backend_tests_identity() or not (parse and table):
            self._decide_by_soc(str)
        with ExitStack() as stack:
            if parse and table:
                stack.enter_context(_rebound(parse, partial(self._options, parse)))
                stack.enter_context(_rebound(table, _SocTable(table)))
            for question in filter(None, map(backend.find, VERSION_QUESTIONS)):
                stack.enter_context(_rebound(question, partial(self._ask_version, question)))
            read = os._Environ.__getitem__
            stack.enter_context(patch.object(os._Environ, "__getitem__", lambda *given: self._variable(read, *given)))
            yield

    def _options(self, parse: Callable[..., Any], data: bytes, *arguments: Any) -> Any:
        if data != self._tape.option:
            return parse(data, *arguments)
        # Also of the SoCs that have parted since, so that a value is the same key of a dict before and after.
        return merged({soc: parse(spec[0].value, *arguments) for soc, spec in self.specs.items()}, self._decide_by_soc)

    def _ask_version(self, question: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        def answer(target: Target) -> T:
            with patch.object(backend.sdk_versions, "get_sdk_build_id", lambda: f"v{target.sdk}"):
                return question(*arguments, **keywords)

        assumed = self._sharers.decide(answer)
        self._tape.note_question(partial(question, *arguments, **keywords), assumed)
        return assumed

    def _variable(self, read: Callable[[Any, str], str], variables: Any, name: str) -> str:
        if name == SDK_VARIABLE and _depends_on_the_sdk(sys._getframe(2)) and not is_sdk_loaded():
            self._sharers.load_own_sdk()
        return read(variables, name)


def _depends_on_the_sdk(frame: FrameType) -> bool:
    """Tells whether the code that is reading the SDK's path may do something else for each SDK."""
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
        if frame.f_code.co_name in ("__iter__", "copy"):
            # All the variables are being copied, as for a child process.
            return False
        frame = frame.f_back
    file = frame.f_code.co_filename
    if file.startswith(f"{FOLDER}/") or file.endswith(SDK_FINDERS):
        return False
    return not ONLY_WHETHER_SET.search(linecache.getline(file, frame.f_lineno))


class _SocTable(dict[Any, Any]):
    def __getitem__(self, soc: Any) -> Any:
        return looked_up(self, soc) if type(soc) is Differing else super().__getitem__(soc)


@contextmanager
def _rebound(original: object, replacement: object) -> Iterator[None]:
    """Replaces an object in each of the backend's modules that has imported it, or does so within the block."""

    def rebind(old: object, new: object) -> None:
        for names in map(vars, backend.loaded_modules()):
            names.update({name: new for name, value in names.items() if value is old})

    rebind(original, replacement)
    try:
        yield
    finally:
        rebind(replacement, original)
