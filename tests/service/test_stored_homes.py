"""Homes that releases wrote. Every later release must open them, and give every answer that they gave.

They are never edited. To add the present release's: `python -m tests.service.test_stored_homes`.
"""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from hexrig import __version__
from hexrig_service.ops.backups import back_up, restore
from tests.service.fixtures import DATABASES, Bench, bearer
from tests.web import busy_lab

pytestmark = pytest.mark.real

HOMES = Path(__file__).with_name("stored_homes")
# These follow the clock, or who is there.
PASSING = {"waiting", "next_times"}


def holds(now, then):
    """An answer may have gained fields."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(key in PASSING or holds(now.get(key), then[key]) for key in then)
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("release", sorted(path.name for path in HOMES.glob("*")) or ["none is stored"])
def test_stored_home_opens_whole_and_goes_on(release, database, new_bench, tmp_path):
    stored = json.loads((HOMES / release / "answers.json").read_text(encoding="utf-8"))
    home = shutil.copytree(HOMES / release, tmp_path / "stored")
    with closing(Bench(home)) if database == "sqlite" else new_bench(database) as bench:
        if database != "sqlite":
            restore(bench.service.settings, home)
            bench.restart()
        for path, answer in stored["answers"].items():
            assert holds(bench.http.get(path, headers=bearer(stored["token"])).json(), answer), path
        for path in stored["pages"]:
            assert bench.http.get(path).status_code == 200, path
        job = bench.submit(baseline="sdk:2.47.0")
        bench.work()
        bench.pass_time(0)
        assert (bench.get(f"/jobs/{job}/gate")["exit_status"], bench.results(job)[0]["reused"]) == (0, True)


def store_present_release():
    with tempfile.TemporaryDirectory() as home, closing(Bench(Path(home))) as bench:
        busy = busy_lab.fill(bench)
        token = bench.post("/tokens", {"name": "reader", "scopes": ["read"]})["secret"]
        jobs = bench.get("/jobs")["items"]
        results = [result["id"] for job in jobs for result in bench.results(job["id"])]
        paths = ["/known-issues", "/toolchains", "/inventory", "/schedules", "/sweeps", "/triages"]
        paths += ["/compare?base=sdk:2.47.0&candidate=sdk:2.51.0", f"/devices/{busy_lab.SERIAL}/history"]
        paths += [f"/jobs/{job['id']}{part}" for job in jobs for part in ("", "/results")]
        paths += [f"/results/{result}/attempts" for result in results]
        pages = [*busy.pages, f"/results/{busy.mismatch['id']}/repro.zip"]
        stored = {"token": token, "pages": pages, "answers": {path: bench.get(path) for path in paths}}
        (folder := HOMES / __version__).mkdir(parents=True)
        back_up(bench.service.settings, folder)
        (folder / "answers.json").write_text(json.dumps(stored) + "\n", encoding="utf-8")


if __name__ == "__main__":
    store_present_release()
