"""What tests do to stored artifacts behind the store's back, in either storage."""

import tempfile
from pathlib import Path

from hexrig.values.durations import DAY_S
from hexrig_service.store.artifacts import ArtifactStore


def stored_bytes(storage, digest):
    with storage.reading(digest) as stream:
        return stream.read()


def all_stored(storage):
    return {each.digest: stored_bytes(storage, each.digest) for each in storage}


def is_stored(bench, digest):
    return bench.service.artifacts.storage.find(digest) is not None


def spoil(bench, digest, damage):
    """`damage` is one of tests.damage."""
    storage = bench.service.artifacts.storage
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, digest)
        path.write_bytes(stored_bytes(storage, digest))
        damage(path)
        if path.exists():
            storage.write({digest: path.read_bytes()})
        else:
            storage.remove([digest])


def age(service, days=31):
    """Lets so many days pass for the artifacts alone."""
    store = service.artifacts
    store.uses.flush()
    clock = store.uses.clock
    store.uses.clock = lambda: clock() + days * DAY_S
    service.artifacts = ArtifactStore(store.storage, store.uses)
