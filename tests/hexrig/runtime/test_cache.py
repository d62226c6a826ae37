import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hexrig.runtime.cache import cached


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
