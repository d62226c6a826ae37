"""Decides how this worker confines batches, and whose code it still runs on a host that cannot confine."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hexrig.case import Case, OpCase
from hexrig.errors import LabError
from hexrig.runtime.settings import Settings
from hexrig.toolchain import Build
from hexrig_workers.processes.scratch import Scratch
from hexrig_workers.toolchains.fingerprints import pipeline_folder

if TYPE_CHECKING:
    from hexrig_pipeline.messages.requests import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Confinement:
    """This worker's sandbox: whether it is on, and which paths a batch may and may not read."""

    readable: tuple[Path, ...]
    """Besides the system, the build and the batch's SDKs."""
    hidden: tuple[Path, ...]
    is_on: bool = True
    refusal: str | None = None
    """Why users' code is not run here."""

    @classmethod
    def of(cls, settings: Settings, scratch: Scratch) -> "Confinement":
        """Sets the sandbox up from the settings, and tries it once to learn whether this host can confine code."""
        # A rule for a folder that does not exist yet would not hold for it later.
        with suppress(OSError):
            hub_cache().mkdir(parents=True, exist_ok=True)
        readable = (hub_cache(), torch_home() / "hub", *settings.readable)
        hidden = (settings.home, hub_home() / "token", hub_home() / "stored_tokens")
        if settings.sandbox == "off":
            return cls(readable, hidden, is_on=False)
        confinement = cls(readable, hidden)
        tried = subprocess.run(confinement.launcher([], scratch, ["/bin/true"]), capture_output=True, text=True)
        if tried.returncode == 0:
            return confinement
        lack = f"this worker's host cannot confine code ({tried.stderr.strip().splitlines()[-1]})"
        if settings.sandbox == "preferred":
            log.warning("%s, so cases run with all the rights of this user", lack)
            return cls(readable, hidden, is_on=False)
        refusal = (
            f"{lack}, so it runs only built-in cases and op cases. It needs Linux 5.13 or later with Landlock on;"
            " HEXRIG_SANDBOX=preferred runs users' code unconfined"
        )
        log.warning(refusal)
        return cls(readable, hidden, is_on=False, refusal=refusal)

    def plan(self, readable: Iterable[Path], scratch: Scratch) -> "Plan":
        """Gives the sandbox's plan for a batch that also reads these paths, and writes in this scratch."""
        return {
            "readable": [*map(str, (*self.readable, *readable))],
            "hidden": [*map(str, self.hidden)],
            "work": str(scratch.work),
            "exchange": str(scratch.exchange),
        }

    def launcher(self, readable: Iterable[Path], scratch: Scratch, command: list[str]) -> list[str]:
        """Wraps a command so that it is confined from its start."""
        plan = json.dumps(self.plan(readable, scratch))
        return [sys.executable, "-I", str(pipeline_folder() / "__main__.py"), "confined", plan, *command]

    def admit(self, build: Build, case: Case | None) -> None:
        """Raises LabError if the build or the case is a user's code, and this worker refuses to run that unconfined."""
        if self.refusal and (build.kind == "wheel" or not (case is None or _is_trusted(case))):
            raise LabError(self.refusal)


def _is_trusted(case: Case) -> bool:
    from hexrig.inputs.case_file import check_case
    from hexrig_catalogue.catalogue import is_built_in

    return isinstance(case, OpCase) or is_built_in(case.id, check_case(case).digest)


def hub_home() -> Path:
    """Gives the Hugging Face client's folder, which holds its tokens."""
    return _folder("HF_HOME", _user_cache() / "huggingface")


def hub_cache() -> Path:
    """Gives the folder in which the Hugging Face client keeps its downloads."""
    return _folder("HF_HUB_CACHE", hub_home() / "hub")


def torch_home() -> Path:
    """Gives the folder in which torch keeps downloaded weights."""
    return _folder("TORCH_HOME", _user_cache() / "torch")


def _user_cache() -> Path:
    return _folder("XDG_CACHE_HOME", Path.home() / ".cache")


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()
