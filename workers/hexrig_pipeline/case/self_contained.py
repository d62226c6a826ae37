"""Finds out whether a case's weights and inputs follow from its definition alone.

Only then may its results be reused: the definition's digest says nothing of a weights file or the clock.
"""

import ast
import os
import sys
from typing import Any

from hexrig_pipeline import FOLDER
from hexrig_pipeline.case.cases import Case, load_case
from hexrig_pipeline.case.content import tensors_digest
from hexrig_pipeline.messages.definitions import ModuleDefinition
from hexrig_pipeline.process.children import Family

# Other packages may read files from native code, where no audit hook sees it.
TRANSPARENT_PACKAGES = {"executorch", "numpy", "torch", "torchao", *sys.stdlib_module_names}
OPAQUE_NAMES = {"__import__", "ctypes", "datetime", "from_file", "importlib", "sqlite3", "time"}
# These are part of the key of reuse. Seeding torch reads hexrig's own source, to note who called it.
INSTALLED_FOLDERS = (f"{sys.prefix}/lib", f"{sys.base_prefix}/lib", f"{FOLDER}/")
OUTSIDE_EVENTS = {"os.exec", "os.fork", "os.posix_spawn", "os.system", "socket.connect", "subprocess.Popen"}


def is_self_contained(definition: ModuleDefinition, case: Case, probe: str | None) -> bool:
    """Tells whether the loaded case follows from its definition alone. `probe` is what `probe_case` gave."""
    if case.quantizer or case.lowering_options:
        # The probe never calls these, so it cannot see what they read.
        return False
    return "source" not in definition or (probe is not None and probe == tensors_digest(case))


def probe_case(definition: ModuleDefinition, family: Family) -> str | None:
    """Loads a case file in a child, and gives its tensors' digest; or None if it may read anything from outside.

    An audit hook watches the loading. It needs the child, since such a hook cannot be removed.
    """
    if "source" not in definition or not _is_transparent(definition["source"]):
        return None

    def load() -> str:
        sys.addaudithook(_leave_on_outside_access)
        return tensors_digest(load_case(definition))

    return family.ask(load)


def _is_transparent(source: str) -> bool:
    nodes = list(ast.walk(ast.parse(source)))
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
    packages = {module.partition(".")[0] for module in modules}
    names = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
    return packages <= TRANSPARENT_PACKAGES and not OPAQUE_NAMES & (packages | names)


def _leave_on_outside_access(event: str, arguments: tuple[Any, ...]) -> None:
    is_outside_file = (
        event == "open"
        and not isinstance(arguments[0], int)
        and not os.fsdecode(arguments[0]).startswith(INSTALLED_FOLDERS)
    )
    if is_outside_file or event in OUTSIDE_EVENTS:
        os._exit(1)
