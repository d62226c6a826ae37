import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hexrig.runtime.cache import cached, damage_in
from tests.damage import DAMAGES


def test_entry_is_built_once_for_all_who_ask_together(tmp_path):
    builds, together = [], threading.Barrier(4)

    def build(folder):
        builds.append(folder)
        (folder / "library").write_bytes(bytes(20_000_000))

    def use(_):
        together.wait()
        return (cached(tmp_path / "sdk", build) / "library").stat().st_size

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(4))) == [20_000_000] * 4
    assert len(builds) == 1


def test_entry_that_a_killed_process_left_half_built_is_built_anew(tmp_path):
    (tmp_path / "sdk").mkdir()
    (tmp_path / "sdk" / "half").touch()
    entry = cached(tmp_path / "sdk", lambda folder: (folder / "whole").touch())
    assert [path.name for path in entry.glob("[!.]*")] == ["whole"]


def test_failed_build_leaves_no_entry(tmp_path):
    with pytest.raises(ZeroDivisionError):
        cached(tmp_path / "sdk", lambda _: 1 / 0)
    assert not (tmp_path / "sdk").exists()


def build_sdk(folder):
    (folder / "lib").mkdir()
    (folder / "lib/library").write_bytes(b"code" * 100)
    (folder / "link").symlink_to("lib")


@pytest.mark.parametrize(
    "damage",
    [
        *(lambda entry, damage=damage: damage(entry / "lib/library") for damage in DAMAGES),
        lambda entry: (entry / "link").unlink(),
        lambda entry: shutil.rmtree(entry / "lib"),
    ],
)
def test_damaged_entry_is_built_anew(tmp_path, damage):
    entry = cached(tmp_path / "sdk", build_sdk, lambda _: True)
    assert damage_in(entry) is None
    # The clock for files may not tick between building and damaging.
    os.utime(entry / "lib/library", (0, 0))
    damage(entry)
    assert damage_in(entry)
    assert (cached(entry, build_sdk, lambda _: True) / "link/library").read_bytes() == b"code" * 100


def test_entry_that_was_copied_with_new_times_is_kept(tmp_path):
    entry = cached(tmp_path / "sdk", build_sdk, lambda _: True)
    os.utime(entry / "lib/library", (0, 0))
    cached(entry, lambda _: pytest.fail("it was built again"), lambda _: False)


@pytest.mark.parametrize("looks_whole", [False, True])
def test_entry_of_release_0_1_0_is_kept_only_if_it_looks_whole(tmp_path, looks_whole):
    entry = cached(tmp_path / "sdk", lambda folder: (folder / "old").touch())
    cached(entry, build_sdk, lambda _: looks_whole)
    assert ((entry / "old").exists(), damage_in(entry)) == (looks_whole, None)
