import os
import subprocess
import sys
from pathlib import Path

import pytest

from hexrig.errors import InputError
from hexrig.toolchain import BACKEND, BUILD_ANDROID_FILES, OWN_RUNNER, RUNNER, RUNNERS
from hexrig_cli.lab.toolchain_files import android_build_files, runner_commit
from hexrig_cli.patches.builds import sides_of
from hexrig_workers.toolchains.linked_environments import empty_environment
from tests.cli.patches.repositories import commit, repository, write

FILES = {f"backends/qualcomm/{name}.py": "VALUE = 'base'" for name in ("kept", "edited", "deleted")}
SHOW_MODULES = """
import importlib, pkgutil, other, executorch.backends.qualcomm as qnn
names = sorted(each.name for each in pkgutil.iter_modules(qnn.__path__))
print(*(f"{name}={importlib.import_module(f'{qnn.__name__}.{name}').VALUE}" for name in names))
"""


@pytest.fixture
def checkout(tmp_path):
    """With an environment in which it is installed for editing."""
    root = repository(tmp_path / "executorch", FILES | {".gitignore": ".venv\nsrc\n__pycache__\n"})
    packages = empty_environment(Path(sys.executable), root / ".venv")
    write(packages, {"other.py": "", "_executorch.pth": str(root / "src")})
    (root / "src/executorch").mkdir(parents=True)
    (root / "src/executorch/backends").symlink_to(root / "backends")
    return root


def modules(python):
    return subprocess.run([python, "-I", "-c", SHOW_MODULES], check=True, capture_output=True, text=True).stdout.split()


def test_sides_of_a_checkout_are_its_merge_base_and_its_files_as_they_are(checkout):
    commit(checkout, {"backends/qualcomm/edited.py": "VALUE = 'new'", "backends/qualcomm/deleted.py": None}, "fix")
    write(checkout, {"backends/qualcomm/added.py": "VALUE = 'new'", "backends/qualcomm/a.cpp": ""})
    with sides_of(str(checkout), None, None) as sides:
        assert modules(sides.before.build.python) == ["deleted=base", "edited=base", "kept=base"]
        assert modules(sides.after.build.python) == ["added=new", "edited=new", "kept=base"]
    assert (sides.not_covered, "uncommitted edits" in sides.after.words) == (("backends/qualcomm/a.cpp",), True)
    assert modules(checkout / ".venv/bin/python") == ["added=new", "edited=new", "kept=base"]


def test_what_cannot_be_compared_says_why(checkout):
    write(checkout, {"backends/qualcomm/a.cpp": ""})
    for patched, base, words in [
        (checkout, None, "needs a wheel of each side"),
        (checkout, "--nowhere", "has no '--nowhere'"),
        (checkout / "missing", None, "--patched: there is no Python interpreter"),
        (sys.executable, None, "hexrig's own"),
    ]:
        with pytest.raises(InputError, match=words), sides_of(str(patched), base, None):
            pass


def test_runner_has_its_sources_commit_only_if_they_have_not_moved_since(tmp_path):
    head = commit(repository(tmp_path / "source", FILES), {"README": ""})
    cache = f"CMAKE_HOME_DIRECTORY:INTERNAL={tmp_path / 'source'}\n"
    write(tmp_path / "build", dict.fromkeys(BUILD_ANDROID_FILES, "") | {"CMakeCache.txt": cache})
    built_at = (tmp_path / "build" / RUNNER).stat().st_mtime
    for offset_s, expected in ((60, head), (-60, None)):
        os.utime(tmp_path / "build" / RUNNER, (0, built_at + offset_s))
        assert runner_commit(tmp_path / "build") == expected


def test_own_runner_is_preferred_and_has_the_commit_of_executorch_not_of_hexrig(tmp_path):
    head = commit(repository(tmp_path / "source", FILES), {"README": ""})
    commit(repository(tmp_path / "hexrig", FILES), {"README": "another"})
    for checkout, expected in ((tmp_path / "source", head), ("", None)):
        cache = f"EXECUTORCH_CHECKOUT:PATH={checkout}\nCMAKE_HOME_DIRECTORY:INTERNAL={tmp_path / 'hexrig'}\n"
        write(tmp_path / "build", dict.fromkeys((*RUNNERS, BACKEND), "") | {"CMakeCache.txt": cache})
        os.utime(runner := tmp_path / "build" / OWN_RUNNER, (0, runner.stat().st_mtime + 60))
        assert list(android_build_files(tmp_path / "build")) == [OWN_RUNNER, BACKEND]
        assert runner_commit(tmp_path / "build") == expected
