"""Keeps a case's samples or labels on disk once they are many, so that their number does not bound its memory."""

import io
import os
import tempfile
from collections.abc import Iterable, Sequence
from typing import IO, Any, NamedTuple, TypeVar, overload

import torch
from torch.utils import _pytree as pytree

Item = TypeVar("Item")
IN_MEMORY_BYTES = 64 * 2**20


class _Place(NamedTuple):
    start: int
    size: int


class Spool(Sequence[Item]):
    """A sequence that holds its first items in memory, and reads each of the others from a file when it is asked for.

    The file has no name, and a forked child can read it too.
    """

    def __init__(self, items: Iterable[Item]) -> None:
        self._entries: list[Item | _Place] = []
        self._file: IO[bytes] | None = None
        total = 0
        for item in items:
            total += sum(getattr(leaf, "nbytes", 0) for leaf in pytree.tree_leaves(item))
            self._entries.append(self._written(item) if self._entries and total > IN_MEMORY_BYTES else item)

    @property
    def is_in_memory(self) -> bool:
        """Tells whether no item had to go to the file."""
        return self._file is None

    def _written(self, item: Item) -> _Place:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the spool
        torch.save(item, saved := io.BytesIO())
        place = _Place(self._file.tell(), self._file.write(saved.getbuffer()))
        self._file.flush()
        return place

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, at: int) -> Item: ...

    @overload
    def __getitem__(self, at: slice) -> list[Item]: ...

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return [self[index] for index in range(len(self))[at]]
        entry = self._entries[at]
        if not isinstance(entry, _Place):
            return entry
        assert self._file
        # Processes share the file's position, so it is not used for reading.
        saved = os.pread(self._file.fileno(), entry.size, entry.start)
        return torch.load(io.BytesIO(saved), weights_only=False)
