"""Finds out whether a case's weights and inputs follow from its definition alone.

Only then may its results be reused: the definition's digest says nothing of a weights file or the clock. The case's
own files are part of its definition.
"""

import ast
import os
import sys
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from hexrig_pipeline import FOLDER
from hexrig_pipeline.case.cases import Case, load_case
from hexrig_pipeline.case.content import tensors_digest
from hexrig_pipeline.case.own_modules import own_modules
from hexrig_pipeline.messages.definitions import ModuleDefinition
from hexrig_pipeline.process.case_files import case_files
from hexrig_pipeline.process.children import Family

# Other packages may read files from native code, where no audit hook sees it.
TRANSPARENT_PACKAGES = {"executorch", "hexrig_pipeline", "numpy", "torch", "torchao", *sys.stdlib_module_names}
OPAQUE_NAMES = {"__import__", "ctypes", "datetime", "from_file", "importlib", "sqlite3", "time"}
# These are part of the key of reuse. Seeding torch reads hexrig's own source, to note who called it.
INSTALLED_FOLDERS = (f"{sys.prefix}/lib", f"{sys.base_prefix}/lib", f"{FOLDER}/")
OUTSIDE_EVENTS = {"os.exec", "os.fork", "os.posix_spawn", "os.system", "socket.connect", "subprocess.Popen"}


def is_self_contained(definition: ModuleDefinition, case: Case, probe: str | None) -> bool:
    """Tells whether the loaded case follows from its definition alone. `probe` is what `probe_case` gave."""
    if case.quantizer or case.lowering_options:
        # The probe never calls these, so it cannot see what they read.
        return False
    if case.metric and "source" not in definition:
        return False
    return "source" not in definition or (probe is not None and probe == tensors_digest(case))


def probe_case(definition: ModuleDefinition, family: Family) -> str | None:
    """Loads a case file in a child, and gives its tensors' digest; or None if it may read anything from outside.

    An audit hook watches the loading. It needs the child, since such a hook cannot be removed.
    """
    packages = TRANSPARENT_PACKAGES | own_modules().keys()
    has_native_code = any(".so" in PurePosixPath(path).suffixes for path in case_files.paths)
    if "source" not in definition or has_native_code or not _is_transparent(definition["source"], packages):
        return None

    def load() -> str | None:
        opened: set[str] = set()
        sys.addaudithook(partial(_leave_on_outside_access, opened))
        if not isinstance(case := load_case(definition), Case):
            return None
        digest = tensors_digest(case)
        sources = [Path(path).read_bytes() for path in list(opened) if path.endswith(".py") and Path(path).is_file()]
        return digest if all(_is_transparent(source, packages) for source in sources) else None

    return family.ask(load)


def _is_transparent(source: str | bytes, transparent: set[str]) -> bool:
    nodes = list(ast.walk(ast.parse(source)))
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    packages = {module.partition(".")[0] for module in modules}
    names = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
    return packages <= transparent and not OPAQUE_NAMES & (packages | names)


def _leave_on_outside_access(own_files: set[str], event: str, arguments: tuple[Any, ...]) -> None:
    """Ends the process if it reaches outside the case, and adds to `own_files` each of the case's that it opens."""
    if event in OUTSIDE_EVENTS:
        os._exit(1)
    if event == "open" and not isinstance(arguments[0], int):
        path = os.fsdecode(arguments[0])
        if path.startswith(INSTALLED_FOLDERS):
            return
        if case_files.relative(path) is None:
            os._exit(1)
        own_files.add(os.path.realpath(path))
