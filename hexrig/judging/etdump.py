"""Reads the HTP's cycles for each op from an ETDump, without ExecuTorch."""

import struct
from collections import Counter
from collections.abc import Iterator

from flatbuffers.table import Table

from hexrig.judging.flatbuffer import number, subtable, subtables, table_at, text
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
        for name, count in _delegate_events(table_at(Table(data, 0), 4)):
            if name.endswith(CYCLES_SUFFIX):
                cycles[name.removesuffix(CYCLES_SUFFIX)] += count
    except (struct.error, TypeError):
        return []
    del cycles[TOTAL]
    return [OpCycles(name=name, cycles=count) for name, count in cycles.most_common()]


def _delegate_events(root: Table) -> Iterator[tuple[str, int]]:
    for run in subtables(root, RUN_DATA):
        for event in subtables(run, EVENTS):
            if profile := subtable(event, PROFILE_EVENT):
                yield text(profile, DELEGATE_NAME), number(profile, END, "Q") - number(profile, START, "Q")
