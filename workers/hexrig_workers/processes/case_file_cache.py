"""Fetches a case's files for a batch, and keeps them for the next, so that only what has changed is downloaded."""

import shutil
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from hexrig.errors import HexrigError, InputError, LabError
from hexrig.files import MAX_BYTES, MAX_FILES, Manifest, read_manifest
from hexrig.observation import Blob
from hexrig.runtime.work_client import HeldLease
from hexrig.toolchain import Progress
from hexrig.values.counts import counted
from hexrig_workers.processes.scratch import Scratch

if TYPE_CHECKING:
    from hexrig_pipeline.messages.requests import Task

# See `hexrig_pipeline.process.case_files`, which moves them to their paths.
EXCHANGED_NAME = "case-file-{}"
MAX_KEPT_FILES = 5 * MAX_FILES


class CaseFileCache:
    """Keeps cases' files in a folder that no batch reaches. A batch gets copies, which it may change."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        # In the order of last use.
        self._kept: dict[Blob, None] = {}

    def provide(self, task: "Task", scratch: Scratch, held: HeldLease) -> Manifest:
        """Puts the files of a task's case in the exchange folder, and gives their manifest, which may be empty."""
        if not (named := cast("dict[str, Any]", task).get("case", {}).get("files")):
            return Manifest(files={})
        with self._lock:
            self._fetch([listing := Blob.model_validate(named)], held)
            try:
                manifest = read_manifest(self._folder / listing.digest)
            except InputError as error:
                (self._folder / listing.digest).unlink()
                raise LabError(f"the list of the case's files is refused: {error}") from error
            self._fetch(manifest.files.values(), held)
            for number, blob in enumerate(manifest.files.values()):
                shutil.copyfile(self._folder / blob.digest, scratch.exchange / EXCHANGED_NAME.format(number))
        return manifest

    def _fetch(self, blobs: Iterable[Blob], held: HeldLease) -> None:
        wanted = dict.fromkeys(blobs)
        lacking = [blob for blob in wanted if not self._has(blob)]
        self._kept = {blob: None for blob in self._kept if blob not in wanted} | wanted
        self._make_room()
        if len(lacking) > 1:
            held.show(Progress(task=f"Fetching {counted(len(lacking), 'file')} of the case"))
        self._folder.mkdir(exist_ok=True)
        try:
            held.client.download_all(lacking, self._folder)
        except HexrigError as error:
            advice = "run the command again, which uploads what the service has lost"
            raise LabError(f"the case's files can't be fetched: {error}; {advice}") from error

    def _has(self, blob: Blob) -> bool:
        try:
            return (self._folder / blob.digest).stat().st_size == blob.size
        except FileNotFoundError:
            return False

    def _make_room(self) -> None:
        """Removes the files that were used longest ago, down to what one case may have."""
        size = sum(blob.size for blob in self._kept)
        for blob in list(self._kept):
            if size <= MAX_BYTES and len(self._kept) <= MAX_KEPT_FILES:
                return
            (self._folder / blob.digest).unlink(missing_ok=True)
            del self._kept[blob]
            size -= blob.size
