"""Builds, SDKs, and the toolchains that pair them."""

from collections.abc import Collection
from typing import Annotated, Literal

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from hexrig import patterns
from hexrig.errors import InputError
from hexrig.observation import Blob, ToolchainFacts
from hexrig.record import OPEN, OpenEnum, Record, UserRecord
from hexrig.values.sdks import bare_version

BuildName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=patterns.BUILD_NAME, max_length=80)]
SdkVersion = Annotated[
    str,
    StringConstraints(pattern=patterns.SDK_VERSION),
    BeforeValidator(lambda value: bare_version(value) if isinstance(value, str) else value),
]
Commit = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=patterns.COMMIT)]

HOST_LIBRARIES = "lib/x86_64-linux-clang"
OWN_RUNNER = "hexrig_runner"
RUNNER = "qnn_executor_runner"
"""ExecuTorch's runner."""
RUNNERS = (OWN_RUNNER, RUNNER)
BACKEND = "libqnn_executorch_backend.so"
BUILD_ANDROID_FILES = (RUNNER, BACKEND)
"""The Android files of a build that has ExecuTorch's runner."""


def runner_among(names: Collection[str]) -> str | None:
    """Names the runner that a phone uses of these files: hexrig's own, or else ExecuTorch's."""
    return next((runner for runner in RUNNERS if runner in names), None)


def sdk_android_files(htp_arch: int) -> dict[str, str]:
    """Lists what a phone of this arch needs from an SDK folder: each file's name, and where it is there."""
    on_cpu = ("libQnnHtp.so", f"libQnnHtpV{htp_arch}Stub.so", "libQnnHtpPrepare.so", "libQnnSystem.so")
    skel = f"libQnnHtpV{htp_arch}Skel.so"
    return {name: f"lib/aarch64-android/{name}" for name in on_cpu} | {skel: f"lib/hexagon-v{htp_arch}/unsigned/{skel}"}


def executorch_wheel_version(file_name: str) -> str | None:
    """Reads the version from the file name of an ExecuTorch wheel. Any other name gives None."""
    try:
        name, version, _, _ = parse_wheel_filename(file_name)
    except InvalidWheelFilename:
        return None
    return str(version) if name == "executorch" and "/" not in file_name else None


class Build(UserRecord):
    """A named ExecuTorch installation."""

    name: BuildName
    kind: Annotated[Literal["release", "python", "wheel"], OPEN]
    source: str
    """The release's version, the interpreter's path on the workers, or the wheel's file name."""
    wheel: Blob | None = None
    android_files: dict[str, Blob] = {}
    runner_commit: Commit | None = None
    """The commit of ExecuTorch that the Android files were built from."""

    @model_validator(mode="after")
    def _wheel_has_its_file(self) -> "Build":
        if (self.kind == "wheel") != (self.wheel is not None):
            raise InputError("a build of the kind `wheel`, and no other, names an uploaded wheel")
        return self

    @property
    def runner(self) -> str | None:
        """Names the runner that phones use for it, or gives None if its Android files lack one or the backend."""
        return runner_among(self.android_files) if BACKEND in self.android_files else None

    def runner_warning(self, facts: ToolchainFacts | None) -> str | None:
        """Warns if its Android runner is not from the commit of its ExecuTorch.

        Only a wheel's runner must say where it is from.
        """
        if not (self.android_files and facts and (self.runner_commit or self.kind == "wheel")):
            return None
        commits = (self.runner_commit, facts.executorch_commit)
        if self.runner_commit and (facts.executorch_commit or "").startswith(self.runner_commit):
            return None
        runner, own = (f"the commit {commit[:10]}" if commit else "an unknown commit" for commit in commits)
        return (
            f"The Android runner of the build {self.name} is from {runner}, and its ExecuTorch from {own}:"
            " results on phones may be of a mix of the two."
        )


class Sdk(UserRecord):
    """A QNN SDK that jobs can name."""

    version: SdkVersion
    root: str | None = None
    """A full SDK folder on the workers. Without it, they fetch Qualcomm's wheel."""
    android_files: dict[str, Blob] = {}


class ToolchainState(OpenEnum):
    """Whether a pair of a build and an SDK has been shown to work."""

    UNPROVEN = "unproven"
    READY = "ready"
    REFUSED = "refused"
    """The pair failed on the tiny model."""
    UNAVAILABLE = "unavailable"
    """It could not be installed. The next job that asks for it tries again."""


class Progress(Record):
    """What a worker is busy with, where that takes long."""

    task: str
    done_bytes: int | None = None
    total_bytes: int | None = None
    notice: str | None = None
    stage: str | None = None
    """The stage of the cells in hand, such as `quantize`."""
    stage_began_s: float | None = Field(None, allow_inf_nan=False)
    """How long after the lease's start that stage began."""


class Toolchain(Record):
    """A pair of a build and an SDK, and whether it works."""

    build: str
    sdk: str
    state: ToolchainState
    reason: str | None = None
    facts: ToolchainFacts | None = None
    progress: Progress | None = None
    waiting: str | None = None
    """Why nobody can prove it at present."""
    warning: str | None = None
    """That the build's Android runner is not from the commit of its ExecuTorch."""
    why_plain: str | None = None
    """Why its jobs may not take the fast path."""


class ProofRequest(UserRecord):
    """A request to try each of these builds with each of these SDKs on a tiny model."""

    builds: list[BuildName] = Field([], max_length=100)
    """The default build, if empty."""
    sdks: list[str] = Field([], max_length=100)
    """The latest SDK that the builds are not known to fail with, if empty."""


class Inventory(Record):
    """The builds and SDKs that a service knows."""

    default_build: str
    builds: list[Build]
    sdks: list[Sdk]
