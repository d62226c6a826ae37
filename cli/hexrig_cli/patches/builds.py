"""Prepares the builds that `hexrig before-after` and `hexrig bisect` try."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock

from hexrig.errors import InputError
from hexrig.reach import BACKEND_FOLDER
from hexrig.record import digest_of
from hexrig.runtime.settings import load_settings
from hexrig.runtime.transport import blob_of
from hexrig.values.counts import counted
from hexrig_cli.lab import toolchain_files
from hexrig_cli.lab.checkouts import Checkout
from hexrig_cli.lab.toolchain_add import BuildArguments
from hexrig_workers.toolchains.linked_environments import Packages, patched_environment

# A change to one of these takes effect only when ExecuTorch is built.
BUILT_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp", ".fbs", ".cmake")
BUILT_NAMES = ("CMakeLists.txt",)
IMPORTED_SUFFIXES = (".py", ".yaml", ".json")
TESTS_FOLDER = PurePosixPath("backends/qualcomm/tests")

Patch = dict[PurePosixPath, tuple[bytes | None, bytes | None]]
"""Each changed file's content before and after, which is None where it does not exist."""


@dataclass(frozen=True)
class Side:
    """One of the two builds, with the words by which the report describes it."""

    build: BuildArguments
    words: str
    """What it is, without the paths of this machine."""


@dataclass(frozen=True)
class Sides:
    """The builds before and after a patch, and the changed files that take effect in neither."""

    before: Side
    after: Side
    not_covered: tuple[str, ...] = ()
    patch: Patch | None = None
    """Only for a checkout."""


@dataclass(frozen=True)
class Overlays:
    """Makes builds that are an environment with some of a checkout's files laid over its ExecuTorch."""

    python: Path
    packages: list[Path]
    folder: Path

    def takes(self, path: PurePosixPath) -> bool:
        """Tells whether a change to this file of the checkout takes effect without building anything."""
        return path.suffix in IMPORTED_SUFFIXES and any((each / path.parts[0]).is_dir() for each in self.packages)

    def build(self, name: str, files: dict[PurePosixPath, bytes | None]) -> BuildArguments:
        """Makes the build anew. It keeps its path, so that its warm process can stay if nothing has changed."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        python = patched_environment(self.python, self.folder / name, files)
        return BuildArguments(f"{name}-{self.folder.name}", python=python)


def is_checkout(root: Path) -> bool:
    """Tells whether a folder holds ExecuTorch's sources."""
    return (root / BACKEND_FOLDER).is_dir()


def needs_building(path: PurePosixPath) -> bool:
    """Tells whether a change to this file takes effect only when ExecuTorch is built."""
    return path.suffix in BUILT_SUFFIXES or path.name in BUILT_NAMES


@contextmanager
def overlays_of(root: Path, python: Path | None) -> Iterator[Overlays]:
    """Gives the maker of a checkout's builds, which no other command uses while the block runs."""
    python = _environment_of(root, python)
    if not (packages := Packages.of(python).executorch):
        raise InputError(f"{python} has no ExecuTorch to lay the checkout's changes over", "--python")
    folder = load_settings().home / "checkouts" / digest_of(str(root.resolve()))[:8]
    folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.parent.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        yield Overlays(python, packages, folder)


@contextmanager
def sides_of(patched: str, base: str | None, python: Path | None) -> Iterator[Sides]:
    """Works out both builds from `--patched` and `--base`.

    For a checkout it makes their environments, which are locked while the block runs.
    """
    root = Path(patched).expanduser().absolute()
    if is_checkout(root):
        with overlays_of(root, python) as overlays:
            yield _from_checkout(Checkout(root), base, overlays)
        return
    if python:
        raise InputError(f"it is for a checkout, and {patched} has no backends/qualcomm", "--python")
    after = _side(patched, "--patched")
    before = _side(base, "--base") if base else Side(BuildArguments(), "the default build")
    if not base and after.build.python and after.build.python.parent == Path(sys.executable).parent:
        raise InputError("the patched environment is hexrig's own, so it is also the default base; name one", "--base")
    yield Sides(before, after)


def _side(text: str, option: str) -> Side:
    path = Path(text).expanduser()
    if path.suffix.lower() == ".whl":
        toolchain_files.wheel_version(path, option)
        return Side(BuildArguments(f"wheel-{blob_of(path).digest[:8]}", executorch=str(path)), f"the wheel {path.name}")
    if path.exists() or "/" in text:
        python = toolchain_files.interpreter_in(path, option)
        return Side(BuildArguments(f"env-{digest_of(str(python))[:8]}", python=python), "a local environment")
    return Side(BuildArguments(text), f"the build {text}")


def _environment_of(root: Path, python: Path | None) -> Path:
    own = root / ".venv"
    return toolchain_files.interpreter_in(python or (own if own.is_dir() else Path(sys.executable)), "--python")


def _from_checkout(checkout: Checkout, revision: str | None, overlays: Overlays) -> Sides:
    base = checkout.base(revision)
    changed = checkout.changed_since(base)
    unbuilt = tuple(str(path) for path in changed if needs_building(path))
    patch = {path: (checkout.file_at(base, path), checkout.file_now(path)) for path in changed if overlays.takes(path)}
    if not patch:
        advice = "C++ needs a wheel of each side" if unbuilt else "--base names another revision"
        raise InputError(f"no Python file of ExecuTorch differs from {base[:10]}; {advice}", "--patched")

    count = counted(len(patch), "changed file")
    head = checkout.commit() or ""
    edits = " and uncommitted edits" if any(checkout.file_at(head, p) != now for p, (_, now) in patch.items()) else ""
    # Both sides get the new tests, so that one which the patch adds can be seen to fail before it.
    old = {path: now if TESTS_FOLDER in path.parents else was for path, (was, now) in patch.items()}
    new = {path: now for path, (_, now) in patch.items()}
    before = Side(overlays.build("before", old), f"with the {count} as of {base[:10]}")
    after = Side(overlays.build("after", new), f"with the {count} as of {head[:10]}{edits}")
    return Sides(before, after, unbuilt, patch)
