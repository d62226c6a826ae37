"""Says which cases reach which of the backend's code, as a traced job has shown."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple, Self

from hexrig.graph import op_matches
from hexrig.record import Record

BACKEND_FOLDER = "backends/qualcomm"
"""Files are named from here."""

Traced = Mapping[str, Mapping[str, Mapping[int, int]]]
"""What one cell ran: by file and function, each line's number and `line_key`."""


def line_key(text: str) -> int:
    """Gives the number by which a line of a function is found again, wherever an edit has moved it."""
    return zlib.crc32(text.strip().encode())


class CellReach(NamedTuple):
    """The code that one cell ran, and the ops of its exported and lowered graphs."""

    case: str
    traced: Traced
    ops: Iterable[str]


class Reach(Record):
    """The cases that run each line of the backend, and those that have each op."""

    cases: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """Sets of cases, each as ranges of their places, such as `0-4,9`. The fields below name a set by its place."""
    code: dict[str, dict[str, dict[int, int]]] = {}
    """By file, function and `line_key`."""
    ops: dict[str, int] = {}
    lines: dict[str, tuple[int, ...]] = {}
    """By file, the numbers of the lines that any of the cases ran."""

    @classmethod
    def of(cls, cells: Iterable[CellReach]) -> Self:
        """Gathers what the cells of one build ran."""
        places: dict[str, int] = {}
        # Each set is an integer with a bit for each case.
        by_line: defaultdict[tuple[str, str, int], int] = defaultdict(int)
        by_op: defaultdict[str, int] = defaultdict(int)
        lines = defaultdict[str, set[int]](set)
        for case, traced, ops in cells:
            bit = 1 << places.setdefault(case, len(places))
            for op in ops:
                by_op[op] |= bit
            for file, functions in traced.items():
                for function, keys in functions.items():
                    lines[file].update(keys)
                    for key in keys.values():
                        by_line[file, function, key] |= bit
        groups = {bits: at for at, bits in enumerate(sorted({*by_line.values(), *by_op.values()}))}
        code: dict[str, dict[str, dict[int, int]]] = {}
        for (file, function, key), bits in sorted(by_line.items()):
            code.setdefault(file, {}).setdefault(function, {})[key] = groups[bits]
        return cls(
            cases=tuple(places),
            groups=tuple(map(_as_ranges, groups)),
            code=code,
            ops={op: groups[bits] for op, bits in sorted(by_op.items())},
            lines={file: tuple(sorted(numbers)) for file, numbers in sorted(lines.items())},
        )

    def cases_in(self, groups: Iterable[int]) -> list[str]:
        """Lists the cases that are in any of these sets."""
        spans = (span.split("-") for group in set(groups) for span in self.groups[group].split(","))
        return [
            self.cases[at] for at in sorted({at for span in spans for at in range(int(span[0]), int(span[-1]) + 1)})
        ]

    def cases_with(self, ops: Iterable[str]) -> list[str]:
        """Lists the cases that have any of these ops in their exported or lowered graphs."""
        return self.cases_in(group for op in ops for known, group in self.ops.items() if op_matches(op, known))


def _as_ranges(bits: int) -> str:
    ranges, start = [], 0
    for digit, run in groupby(reversed(f"{bits:b}")):
        end = start + len(list(run))
        if digit == "1":
            ranges.append(str(start) if end == start + 1 else f"{start}-{end - 1}")
        start = end
    return ",".join(ranges)
