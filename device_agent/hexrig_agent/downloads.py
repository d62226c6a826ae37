"""Brings what an execution needs from the service to the agent's host."""

from pathlib import Path

from hexrig.observation import Blob
from hexrig.runtime.cache import cached
from hexrig.runtime.transport import Transport, blob_of
from hexrig.work import ExecuteBatch, Execution
from hexrig_agent.attempt import Order
from hexrig_agent.transfer import HostFile
from hexrig_runner.driver import files


def fetch_order(client: Transport, batch: ExecuteBatch, execution: Execution, cache: Path, scratch: Path) -> Order:
    """Downloads an execution's files. The toolchain's stay in `cache`, and the cell's own go to `scratch`."""

    def for_good(blob: Blob) -> HostFile:
        entry = cached(
            cache / "android" / blob.digest,
            lambda folder: client.download(blob, folder / "file"),
            looks_whole=lambda folder: (folder / "file").is_file() and blob_of(folder / "file") == blob,
        )
        return HostFile(blob, entry / "file")

    def for_now(blob: Blob) -> HostFile:
        path = scratch / blob.digest
        if not path.exists():
            client.download(blob, path)
        return HostFile(blob, path)

    return Order(
        execution=execution,
        files={name: for_now(blob) for name, blob in files(execution).items()},
        android_files={name: for_good(blob) for name, blob in batch.android_files.items()},
        timeout_s=batch.limits.timeout_s,
        latency=batch.latency,
    )
