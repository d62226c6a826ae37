"""The client's calls that upload a case's files."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from hexrig.errors import InputError
from hexrig.files import MAX_FILES, BlobList, Manifest, Parcel, in_parcels
from hexrig.inputs.project_files import project_files
from hexrig.observation import Blob
from hexrig.runtime.transport import Transport, blob_of


@dataclass
class Uploads:
    """The files that a request names, gathered so that the service can be asked at once which it lacks."""

    contents: dict[Blob, Path | bytes] = field(default_factory=dict)
    _blobs: dict[Path, Blob] = field(default_factory=dict)

    def add_file(self, path: Path) -> Blob:
        """Adds a file, and gives the digest and size by which a request names it."""
        if path not in self._blobs:
            try:
                self._blobs[path] = blob_of(path)
            except OSError as error:
                raise InputError(f"can't read {path}: {error.strerror}") from error
            self.contents[self._blobs[path]] = path
        return self._blobs[path]

    def add_case_files(self, files: Mapping[str, Path]) -> Blob:
        """Adds a case's files, by their paths from its folder, and gives the manifest for the case's `files`."""
        content = Manifest(files={name: self.add_file(path) for name, path in files.items()}).content()
        blob = Blob(digest=hashlib.sha256(content).hexdigest(), size=len(content))
        self.contents[blob] = content
        return blob


class UploadCalls(Transport):
    """The part of `Client` that uploads files, and sends only those that the service lacks."""

    def upload_files(self, folder: Path | str, entries: Iterable[str]) -> Blob:
        """Uploads the folders, files and globs that `entries` name from `folder`, and gives a case's `files`."""
        uploads = Uploads()
        listed = [entries] if isinstance(entries, str) else entries
        manifest = uploads.add_case_files(project_files(Path(folder), listed))
        self.upload_all(uploads)
        return manifest

    def upload_all(self, uploads: Uploads) -> list[Blob]:
        """Sends those of the files that the service lacks, and gives them. Large ones are streamed."""
        blobs, missing = iter(uploads.contents), []
        try:
            while asked := list(islice(blobs, MAX_FILES)):
                missing += self._missing(asked)
            groups = list(in_parcels(missing))
        except InputError as error:
            # A service of release 0.1.0 lacks that route, but takes a model's files one by one.
            if any(isinstance(content, bytes) for content in uploads.contents.values()):
                raise InputError(f"the service takes no `files` with a case; upgrade it ({error})") from error
            missing, groups = list(uploads.contents), [[blob] for blob in uploads.contents]
        for group in groups:
            if len(group) == 1:
                self._put(group[0], uploads.contents[group[0]])
            else:
                contents = {blob.digest: b64encode(_bytes(uploads.contents[blob], blob)) for blob in group}
                self._request("POST", "/uploads/parcel", Parcel(contents=contents))
        return missing

    def _missing(self, blobs: list[Blob]) -> list[Blob]:
        return BlobList.read(self._request("POST", "/uploads/missing", BlobList(blobs=blobs)).content).blobs

    def _put(self, blob: Blob, content: Path | bytes) -> None:
        if isinstance(content, bytes):
            self._patiently(lambda: self._checked(self._http.put(f"/uploads/{blob.digest}", content=content)))
        elif self.upload(content, "uploads") != blob:
            raise _changed(content)


def _bytes(content: Path | bytes, blob: Blob) -> bytes:
    if isinstance(content, bytes):
        return content
    if hashlib.sha256(data := content.read_bytes()).hexdigest() != blob.digest:
        raise _changed(content)
    return data


def _changed(path: Path) -> InputError:
    return InputError(f"{path} changed while it was uploaded; run the command again")
