"""Copies artifacts from one storage to another, for backups and for moving a home's artifacts to a bucket and back."""

import shutil
from typing import NamedTuple

from hexrig.errors import InputError, LabError
from hexrig.files import CHUNK_BYTES
from hexrig.runtime.settings import Settings
from hexrig_service.store.artifacts import digest_of_stream, is_sound, storage_of
from hexrig_service.store.folder_storage import FolderStorage
from hexrig_service.store.storage import Storage, Stored, UnreadableArtifactError


class Moved(NamedTuple):
    """How many artifacts were moved, their size in bytes, and where they are now."""

    artifacts: int
    size: int
    place: str


def move_artifacts(settings: Settings, to_folder: bool = False) -> Moved:
    """Moves the artifacts from the home's folder into the bucket, or back.

    It removes none until it has read every copy back, so an interrupted move loses nothing and can be run again.
    """
    if not settings.s3_url:
        raise InputError("is needed, to name the bucket", "HEXRIG_S3_URL")
    if not settings.home.is_dir():
        raise InputError(f"{settings.home} is no folder", "HEXRIG_HOME")
    folder, bucket = FolderStorage(settings.home), storage_of(settings)
    source, target = (bucket, folder) if to_folder else (folder, bucket)
    artifacts = list(source)
    for stored in artifacts:
        if copy_artifact(source, target, stored) and not is_sound(target, stored.digest):
            raise LabError(f"the artifact {stored.digest} arrived damaged in {target}, so nothing was removed")
    source.remove([stored.digest for stored in artifacts])
    return Moved(len(artifacts), sum(stored.size for stored in artifacts), str(target))


def copy_artifact(source: Storage, target: Storage, stored: Stored) -> bool:
    """Copies an artifact unless the target has a sound copy, and tells whether it did. It refuses a damaged one."""
    if is_sound(target, stored.digest):
        return False
    with target.incoming() as file:
        try:
            with source.reading(stored.digest) as stream:
                shutil.copyfileobj(stream, file, CHUNK_BYTES)
        except UnreadableArtifactError:
            if source.find(stored.digest):
                raise
            # Retention has freed it since it was listed.
            return False
        file.seek(0)
        if digest_of_stream(file) != stored.digest:
            fault = "is damaged: its content is not what its name says"
            raise InputError(f"the artifact {stored.digest} in {source} {fault}. Remove it, and go on")
        # With its time, by which retention goes.
        target.keep(file, stored.digest, stored.stored_at)
    return True
