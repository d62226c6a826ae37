from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace

import pytest

from hexrig_workers import room as room_module
from hexrig_workers.room import Room, host_memory_mb

IDS = count()


def offered(room, stack, needed_mb):
    """Gives the memory that a claim offers, or None if the room makes none, and holds a lease of this need."""
    offers = []

    def claim(free_mb):
        offers.append(free_mb)
        return SimpleNamespace(id=next(IDS), batch=SimpleNamespace(limits=SimpleNamespace(needed_mb=needed_mb)))

    stack.enter_context(room.lease(claim))
    return offers[0] if offers else None


@pytest.mark.parametrize(
    ("needs", "offers"),
    [
        ([0, 0, 0, 6000], [8000, 8000, 8000, 8000]),
        ([3000, 3000, 0, 0], [8000, 5000, 2000, None]),
        ([0, 6000, 0], [8000, 8000, None]),
    ],
)
def test_large_lease_has_its_memory_set_aside_until_it_ends(needs, offers):
    room = Room(memory_mb=8000)
    with ExitStack() as stack:
        assert [offered(room, stack, need) for need in needs] == offers
    with ExitStack() as stack:
        assert offered(room, stack, 0) == 8000


def test_containers_limit_counts_where_it_has_one(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "some").write_text(f"{300 * 2**20}\n")
    monkeypatch.setattr(room_module, "LIMIT_FILES", [tmp_path / name for name in ("missing", "none", "some")])

    assert host_memory_mb() == 300
