"""Fetches files of the Hugging Face Hub for a confined case. They are only stored and hashed here, never parsed."""

import hashlib
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from hexrig.errors import LabError
from hexrig.record import Record
from hexrig_workers.processes.confinement import hub_cache

MAX_BATCH_BYTES = 32 * 2**30
GIT_ID_CHARS = 40
REPOSITORY = re.compile(r"([\w.-]+/)?[\w.-]+", re.ASCII)


class Wanted(Record):
    """A case's request to the Hub: for one file, or without a `filename` for those of a repository that match."""

    repo_id: str
    repo_type: Literal["model", "dataset"] | None = None
    revision: str | None = None
    subfolder: str | None = None
    filename: str | None = None
    allow_patterns: list[str] | str | None = None
    ignore_patterns: list[str] | str | None = None


class HubFiles:
    """Fetches the Hub's files for one batch, up to a limit on their total size."""

    def __init__(self) -> None:
        self.fault: LabError | None = None
        """The Hub could not be reached, so a case that then fails to load is not to blame."""
        self._fetched_bytes = 0
        self._folders: set[Path] = set()

    def remove_damaged(self) -> LabError | None:
        """Removes the damaged files of the repositories that the batch asked for, and gives a fault if there were any.

        It reads them all, so call it only once a case has failed to load.
        """
        damaged = [path for folder in set(self._folders) for path in folder.glob("blobs/*") if _is_damaged(path)]
        for path in damaged:
            path.unlink(missing_ok=True)
        return LabError(f"the cached file {damaged[0]} was damaged") if damaged else None

    def fetch(self, request: bytes) -> str | None:
        """Downloads what a request names into the Hub's cache. Gives None, or the reason why it did not."""
        from huggingface_hub import errors

        try:
            wanted = Wanted.model_validate_json(request)
        except ValidationError:
            return "only files of models and datasets are fetched from the Hub"
        name = "/".join(filter(None, (wanted.repo_id, wanted.subfolder, wanted.filename)))
        leads_outside = any(".." in part.split("/") or part.startswith("/") for part in (name, wanted.revision or ""))
        if leads_outside or not REPOSITORY.fullmatch(wanted.repo_id):
            return f"{name} is no name of a file on the Hub"
        self._folders.add(hub_cache() / f"{wanted.repo_type or 'model'}s--{wanted.repo_id.replace('/', '--')}")
        try:
            return self._fetch(wanted, name)
        except Exception as error:  # noqa: BLE001 - the Hub's client raises its HTTP library's errors too
            cause = error.__cause__ or error
            status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
            reason = f"{name} could not be fetched from the Hub: {f'HTTP {status}' if status else type(cause).__name__}"
            if status not in (400, 401, 403, 404) and not isinstance(error, errors.HFValidationError):
                self.fault = LabError(reason)
            # A missing file is no news: libraries try several names.
            return None if isinstance(cause, errors.RemoteEntryNotFoundError) else reason

    def _fetch(self, wanted: Wanted, name: str) -> str | None:
        import huggingface_hub as hub
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        repository: dict[str, Any] = wanted.model_dump(include={"repo_id", "repo_type", "revision"})
        download: Any
        if wanted.filename:
            download, which = hub.hf_hub_download, {"filename": name.removeprefix(f"{wanted.repo_id}/")}
            # What is cached stays, so that a model does not change between two nights.
            if hub.try_to_load_from_cache(**repository, filename=which["filename"]) is not None:
                return None
        else:
            download, which = hub.snapshot_download, wanted.model_dump(include={"allow_patterns", "ignore_patterns"})
        found = download(**repository, **which, dry_run=True)
        new_bytes = sum(each.file_size for each in ([found] if wanted.filename else found) if each.will_download)
        if self._fetched_bytes + new_bytes > MAX_BATCH_BYTES:
            return f"{name} is not fetched: a case may fetch {MAX_BATCH_BYTES // 2**30} GB"
        self._fetched_bytes += new_bytes
        download(**repository, **which)
        return None


def _is_damaged(path: Path) -> bool:
    """Checks a file of the Hub's cache against its name: its SHA-256, or for a small file its id in git."""
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", path.name):
        return False
    is_gits = len(path.name) == GIT_ID_CHARS
    start = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if is_gits else hashlib.sha256()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest() != path.name
