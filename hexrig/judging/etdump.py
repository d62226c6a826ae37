"""Reads the HTP's cycles for each op from an ETDump, without ExecuTorch."""

import struct
from collections import Counter
from collections.abc import Iterator

from flatbuffers import number_types
from flatbuffers.table import Table

from hexrig.latency import OpCycles

# The file starts with its size, the root's offset and this.
IDENTIFIER = b"ED00"
# Each field's place in its table, from etdump_schema_flatcc.fbs.
RUN_DATA, EVENTS, PROFILE_EVENT = 1, 3, 0
DELEGATE_NAME, START, END = 4, 6, 7
CYCLES_SUFFIX = " (cycles)"
# Each partition's first event, which is the sum of its ops.
TOTAL = "Accelerator (execute) time"


def op_cycles(data: bytes) -> list[OpCycles]:
    """Lists each op's cycles, the costliest first. A damaged file, or one from a run without profiling, has none."""
    if data[8:12] != IDENTIFIER:
        return []
    cycles = Counter[str]()
    try:
        for name, count in _delegate_events(Table(data, Table(data, 0).Indirect(4))):
            if name.endswith(CYCLES_SUFFIX):
                cycles[name.removesuffix(CYCLES_SUFFIX)] += count
    except (struct.error, TypeError):
        return []
    del cycles[TOTAL]
    return [OpCycles(name=name, cycles=count) for name, count in cycles.most_common()]


def _delegate_events(root: Table) -> Iterator[tuple[str, int]]:
    for run in _tables(root, RUN_DATA):
        for event in _tables(run, EVENTS):
            if not (offset := _offset(event, PROFILE_EVENT)):
                continue
            profile = Table(event.Bytes, event.Indirect(event.Pos + offset))
            if offset := _offset(profile, DELEGATE_NAME):
                start, end = (profile.GetSlot(_slot(field), 0, number_types.Uint64Flags) for field in (START, END))
                yield profile.String(profile.Pos + offset).decode(errors="replace"), end - start


def _tables(table: Table, field: int) -> Iterator[Table]:
    if offset := _offset(table, field):
        for index in range(table.VectorLen(offset)):
            yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))


def _offset(table: Table, field: int) -> int:
    return int(table.Offset(_slot(field)))


def _slot(field: int) -> int:
    return 4 + 2 * field
