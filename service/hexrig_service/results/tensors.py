"""Streams a result's tensors as a .npz archive, with one tensor in memory at a time."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hexrig.errors import InputError, NotFoundError
from hexrig.judging.accuracy import metrics
from hexrig.observation import Output, Tensor
from hexrig.script import Given
from hexrig.values.counts import counted
from hexrig_service.results import cell_facts, results
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction


class Entry(NamedTuple):
    """An array of the archive. `output` is set for one that the program gave, which may need dequantizing."""

    name: str
    tensor: Tensor
    output: Output | None = None


def entries_of(tx: Transaction, store: ArtifactStore, result_id: int, samples: Sequence[int] = ()) -> list[Entry]:
    """Lists a result's tensors as KIND/SAMPLE/INDEX, for these samples or for all, and checks that they are stored.

    Each call of a script counts as a sample, and has only those of its inputs that are given.
    """
    result = results.by_id(tx, result_id)
    compiled = cell_facts.compile_observations(tx, [result_id]).get(result_id)
    executed = cell_facts.execute_observations(tx, [result_id]).get(result_id)
    if compiled is None or not (calls := compiled.calls()):
        raise NotFoundError(f"the result {result_id} has no tensors: it ended as {result.verdict} before any were made")
    count = len(calls)
    if any(number >= count for number in samples):
        raise InputError(f"the result {result_id} has {counted(count, 'sample')}, numbered from 0", "sample")
    has_run = executed and not executed.failure and not executed.incompleteness(compiled)
    entries = []
    for number in sorted(set(samples)) or range(count):
        outputs, sample = calls[number]
        sources = compiled.script.calls[number].inputs if compiled.script else ()
        given = {at: source.tensor for at, source in enumerate(sources) if isinstance(source, Given)}
        entries += [
            Entry(f"inputs/{number}/{at}", each) for at, each in (given or dict(enumerate(sample.inputs))).items()
        ]
        for at, (output, reference) in enumerate(zip(outputs, sample.references, strict=True)):
            entries.append(Entry(f"float/{number}/{at}", reference.float_value))
            if reference.quantized_value:
                entries.append(Entry(f"quantized/{number}/{at}", reference.quantized_value))
            if executed and has_run:
                entries.append(Entry(f"program/{number}/{at}", executed.outputs[number][output.position], output))
    if not all(store.has(entry.tensor.data.check_readable()) for entry in entries):
        raise NotFoundError(f"the files of the result {result_id} have been freed as old; run its cell again")
    return entries


def npz_chunks(store: ArtifactStore, entries: Sequence[Entry]) -> Iterator[bytes]:
    """Yields the archive piece by piece."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for entry in entries:
            with archive.open(f"{entry.name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _array(store, entry), allow_pickle=False)
            yield from pipe.drained()
    yield from pipe.drained()


def _array(store: ArtifactStore, entry: Entry) -> metrics.Array:
    if entry.output and entry.output.stored_as:
        return metrics.load_output(entry.output, entry.tensor, store.read).astype(np.float32)
    return metrics.load(entry.tensor, store.read)


class _Pipe(io.RawIOBase):
    """Collects what is written to it. It can't seek, so `zipfile` writes each member once and in order."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._chunks.append(bytes(data))
        return len(data)

    def drained(self) -> Iterator[bytes]:
        chunks, self._chunks = self._chunks, []
        yield b"".join(chunks)
