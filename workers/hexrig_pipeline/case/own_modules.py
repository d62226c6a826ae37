"""Makes the modules among a case's files importable, before any of the same name in the build's environment.

Their code is compiled under the project's relative paths, which tracebacks and source lines then show.
"""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from hexrig_pipeline.process.case_files import case_files

# The batch has them loaded already, and they are what it tests.
OF_THE_BUILD = ("executorch", "numpy", "torch", "torchao")


def place_of(file_name: str) -> str:
    """Gives a case file's `__file__`: beside the case's files, if it has any."""
    return str(case_files.folder / Path(file_name).name) if case_files.folder else file_name


@cache
def make_importable() -> None:
    """Puts the case's modules first, and forgets any module of the same name that this process has imported."""
    if case_files.folder is None:
        return
    homes = own_modules()
    if clash := next((name for name in OF_THE_BUILD if name in homes), None):
        raise ImportError(f"the case's files hold a module {clash}, which can't replace the build's; leave it out")
    for name in [name for name in sys.modules if name.partition(".")[0] in homes]:
        del sys.modules[name]
    sys.path[:0] = map(str, dict.fromkeys([case_files.folder, *homes.values()]))
    sys.meta_path.insert(0, _Finder(homes))


def own_modules() -> dict[str, Path]:
    """Gives the folder that holds each of the case's top-level modules that Python would import from there."""
    folder = case_files.folder
    homes = {name: folder / home for name, home in case_files.modules.items() if folder}
    return {name: home for name, home in homes.items() if not _yields(name, home)}


def _yields(name: str, home: Path) -> bool:
    """Tells whether the environment's module stays: a loaded standard one, or any against a mere folder."""
    if name in sys.stdlib_module_names and name in sys.modules:
        return True
    own, installed = PathFinder.find_spec(name, [str(home)]), PathFinder.find_spec(name)
    return not (own and own.origin) and bool(installed and installed.origin)


class _Finder(MetaPathFinder):
    def __init__(self, homes: dict[str, Path]) -> None:
        self._homes = homes

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is None and name in self._homes:
            spec = PathFinder.find_spec(name, [str(self._homes[name])])
            if spec and spec.origin is None:
                # A folder without `__init__.py` would be merged with the environment's of the same name.
                spec.submodule_search_locations = [str(self._homes[name] / name)]
        elif path is None or name.partition(".")[0] in self._homes:
            spec = PathFinder.find_spec(name, path)
            if not (spec and spec.origin and case_files.relative(spec.origin)):
                return None
        else:
            return None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), case_files.relative(self.path) or self.path)
