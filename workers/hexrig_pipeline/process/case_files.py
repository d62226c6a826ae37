"""Lays a case's files out in a folder of the batch, and says what to add when the case misses one.

The worker leaves the files in the exchange folder, since it writes nothing in a batch's own.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from hexrig_pipeline.messages.requests import Files
from hexrig_pipeline.process.trouble import chain_of

EXCHANGED_NAME = "case-file-{}"
HOW_TO_ADD = "to `files` in the case file, or give it with --include"


class CaseFiles:
    """The files that came with the batch's case. A case without any has no folder."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self.paths: Sequence[str] = ()
        self.modules: dict[str, str] = {}
        self._work = Path()

    def lay_out(self, files: Files, exchange: Path, work: Path) -> None:
        """Moves the files from the exchange folder to their paths, and makes their folder the working one."""
        self._work = work.resolve()
        if not (paths := files["paths"]):
            return
        # A study runs several batches in one scratch, and an earlier one may have changed the files.
        folder = self._work / f"case-{os.getpid()}"
        for number, path in enumerate(paths):
            if path.startswith("/") or ".." in path.split("/"):
                raise ValueError(f"the case's file {path!r} would lie outside its folder")
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(exchange / EXCHANGED_NAME.format(number), folder / path)
        self.folder, self.paths, self.modules = folder, paths, files["modules"]
        os.chdir(folder)

    def link_here(self) -> None:
        """Keeps relative paths working in a new working folder, by linking the case's files into it."""
        for entry in self.folder.iterdir() if self.folder else ():
            if not os.path.lexists(entry.name):
                Path(entry.name).symlink_to(entry)

    def relative(self, path: str) -> str | None:
        """Gives a path from the case's folder, or None if it leads outside."""
        real = os.path.realpath(path)
        return real.removeprefix(f"{self.folder}/") if self.folder and real.startswith(f"{self.folder}/") else None

    def shortened(self, text: str) -> str:
        """Takes the batch's own folder out of the paths in a text, so that they are the project's."""
        return text.replace(f"{self.folder}/", "") if self.folder else text

    def advice(self, error: BaseException) -> str | None:
        """Says what to add to `files`, if a missing module or file led to this exception."""
        for each in chain_of(error):
            if isinstance(each, ModuleNotFoundError) and each.name:
                return self._advice_on_module(each.name)
            if isinstance(each, FileNotFoundError) and (path := _missing_path(each)):
                return self._advice_on_file(path)
        return None

    def _advice_on_module(self, name: str) -> str:
        path = name.replace(".", "/")
        advice = f'if it is part of your project, add "{path}" or "{path}.py" {HOW_TO_ADD}'
        return advice if "." in name else f"{advice}; otherwise install it in the build's environment"

    def _advice_on_file(self, path: str) -> str:
        folder = self.folder or self._work
        # After an SDK is loaded, the working folder is another.
        absolute = Path(os.path.normpath(folder / path.removeprefix(f"{Path.cwd()}/")))
        if not absolute.is_relative_to(folder):
            return "a case gets only the files in its own folder that `files` or --include names"
        return f'add "{absolute.relative_to(folder)}" {HOW_TO_ADD}'


def _missing_path(error: FileNotFoundError) -> str | None:
    """Finds the path in the error, also where NumPy or safetensors have put it only in the message."""
    if isinstance(error.filename, str | bytes | os.PathLike):
        return os.fsdecode(error.filename)
    text = str(error)
    path = text.removesuffix(" not found.").removeprefix("No such file or directory: ")
    return path.strip("\"'") if path != text else None


case_files = CaseFiles()
