"""Prepares the two builds that `hexrig before-after` compares."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock

from hexrig.errors import InputError
from hexrig.record import digest_of
from hexrig.runtime.settings import load_settings
from hexrig.runtime.transport import blob_of
from hexrig_cli.lab import toolchain_files
from hexrig_cli.lab.checkouts import Checkout
from hexrig_cli.lab.toolchain_add import BuildArguments
from hexrig_workers.toolchains.linked_environments import Packages, patched_environment

# A change to one of these takes effect only when ExecuTorch is built.
BUILT_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp", ".fbs", ".cmake")
BUILT_NAMES = ("CMakeLists.txt",)
IMPORTED_SUFFIXES = (".py", ".yaml", ".json")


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


@contextmanager
def sides_of(patched: str, base: str | None, python: Path | None) -> Iterator[Sides]:
    """Works out both builds from `--patched` and `--base`.

    For a checkout it makes their environments, which are locked while the block runs.
    """
    root = Path(patched).expanduser().absolute()
    if (root / "backends" / "qualcomm").is_dir():
        name = digest_of(str(root.resolve()))[:8]
        folder = load_settings().home / "checkouts" / name
        folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(exist_ok=True)
        # Its environments are made anew for each run, under the same names, so that a warm process can stay.
        with FileLock(folder.with_suffix(".lock")):
            yield _from_checkout(Checkout(root), base, _environment_of(root, python), folder)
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


def _from_checkout(checkout: Checkout, revision: str | None, python: Path, folder: Path) -> Sides:
    if not (packages := Packages.of(python).executorch):
        raise InputError(f"{python} has no ExecuTorch to lay the checkout's changes over", "--python")
    base = checkout.base(revision)
    changed = checkout.changed_since(base)
    unbuilt = tuple(str(path) for path in changed if path.suffix in BUILT_SUFFIXES or path.name in BUILT_NAMES)
    laid = [path for path in changed if _is_imported(path, packages)]
    if not laid:
        advice = "C++ needs a wheel of each side" if unbuilt else "--base names another revision"
        raise InputError(f"no Python file of ExecuTorch differs from {base[:10]}; {advice}", "--patched")

    shutil.rmtree(folder, ignore_errors=True)
    count = f"{len(laid)} changed file{'' if len(laid) == 1 else 's'}"
    head = checkout.commit() or ""
    edits = " and uncommitted edits" if any(checkout.file_at(head, p) != checkout.file_now(p) for p in laid) else ""

    def side(name: str, files: dict[PurePosixPath, bytes | None], commit: str) -> Side:
        build = BuildArguments(f"{name}-{folder.name}", python=patched_environment(python, folder / name, files))
        return Side(build, f"with the {count} as of {commit}")

    before = side("before", {path: checkout.file_at(base, path) for path in laid}, base[:10])
    after = side("after", {path: checkout.file_now(path) for path in laid}, head[:10] + edits)
    return Sides(before, after, unbuilt)


def _is_imported(path: PurePosixPath, packages: list[Path]) -> bool:
    return path.suffix in IMPORTED_SUFFIXES and any((package / path.parts[0]).is_dir() for package in packages)
