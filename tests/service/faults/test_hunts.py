"""The course of a hunt, with the test as the worker that draws and runs its cases."""

from itertools import count

import pytest

from hexrig.case import OpCase
from hexrig.observation import CpuNode, Lowering
from hexrig.work import Drawn, Report
from hexrig_catalogue.catalogue import op_cases
from hexrig_service.faults import hunts, rounds, suspects
from hexrig_service.nightly import advancing
from tests.evidence import SIGNAL
from tests.service.faults.test_register import ABILITIES, SAME_IN_ONNX, SDKS, compiled_as, faults, run
from tests.service.fixtures import ADMIN_TOKEN
from tests.service.nightly.nights import put
from tests.service.triage.test_triage import PORTABLE, REDUCED, tell
from tests.web.visitor import Visitor

BROKEN = "aten.sinh.default"


@pytest.fixture(autouse=True)
def small_catalogue(monkeypatch):
    monkeypatch.setattr(rounds, "op_cases", lambda suite: op_cases("op/tanh/*"))
    monkeypatch.setattr(suspects, "_known_kinds", lambda: ["op/mul/scalar"])


class Worker:
    """Draws two cases of sinh and one of tanh in each round. Only sinh is ever wrong, where `is_wrong` says so."""

    def __init__(self, bench, is_wrong=lambda case, sdk: not case.startswith("op/"), portable=PORTABLE, on_cpu_with=()):
        self.bench, self.is_wrong, self.portable = bench, is_wrong, portable
        self.on_cpu_with = on_cpu_with
        self.sizes, self.draws, self.ran = count(1), [], []

    def step(self):
        bench = self.bench
        bench.announce_worker()
        bench.pass_time(1)
        advancing.advance_sweeps(bench.service)
        hunts.advance(bench.service)
        if lease := bench.claim(abilities=ABILITIES):
            # The budget counts only while the lease is held.
            for seconds in (0, 1):
                bench.pass_time(seconds)
                hunts.advance(bench.service)
            if bench.http.post(f"/leases/{lease.id}/heartbeat", json={"token": lease.token}).is_success:
                getattr(self, f"_{lease.batch.kind}")(lease)

    def finish(self, path):
        for _ in range(200):
            if (found := self.bench.get(path))["state"] in ("finished", "failed", "cancelled"):
                return found
            self.step()
        raise AssertionError(found)

    def hunt(self, **request):
        started = self.bench.post("/hunts", {"budget_s": 40, "precisions": ["fp16"], "sdks": ["2.51.0"]} | request)
        return self.finish(f"/hunts/{started['id']}")

    def _proof(self, lease):
        self.bench.prove(lease)

    def _draw(self, lease):
        self.draws.append(lease.batch.draw)
        ops = (BROKEN, BROKEN, "aten.tanh.default")
        cases = [OpCase(id="drawn", op=op, args=[{"shape": [next(self.sizes)]}]) for op in ops]
        report = Report(token=lease.token, drawn=Drawn(cases=cases))
        assert self.bench.http.post(f"/leases/{lease.id}/reports", content=report.model_dump_json()).is_success
        self.bench.release(lease)

    def _compile(self, lease):
        bench, case = self.bench, lease.batch.case
        self.ran.append(case.id)
        op = getattr(case, "op", BROKEN)
        for target in lease.batch.targets:
            output = -SIGNAL if op == BROKEN and self.is_wrong(case.id, target.sdk) else SIGNAL
            compiled = compiled_as(bench, op)
            if op == BROKEN and target.sdk in self.on_cpu_with:
                compiled = compiled.model_copy(update={"lowering": Lowering(cpu_nodes=[CpuNode(node="y", op=op)])})
            bench.report(lease, (target.cell, compiled), (target.cell, bench.evidence.executed(output)))
        bench.release(lease)

    def _study(self, lease):
        reduced = REDUCED | {"nodes": [{"name": "y", "op": BROKEN}]}
        tell(self.bench, lease, portable=self.portable, front_end=SAME_IN_ONNX, location_note="None.", reduced=reduced)
        self.bench.release(lease)


def test_like_failures_become_one_new_fault_with_one_triage_and_stay_out_of_the_matrix(bench):
    worker = Worker(bench)
    found = worker.hunt()
    (fault,) = found["faults"]
    assert (found["state"], 40 <= found["spent_s"] < 45, found["tried"] >= 6) == ("finished", True, True)
    assert (found["failures"]["filed"], found["failures"]["merged"] >= 3) == (1, True)
    assert (fault["new"], fault["owner"], fault["hunt"], fault["source"]) == (True, "sdk", 1, REDUCED["source"])
    assert len(bench.get("/triages")["items"]) == 1
    assert {case for case in worker.ran if case.startswith("op/")} == {
        "op/mul/scalar",
        *(each.id for each in op_cases("op/sinh/*")),
    }
    assert "hunt/" not in Visitor(bench, ADMIN_TOKEN).get("/ui/matrix").text
    assert [each["case"] for each in bench.results(run(bench, "suite:faults", op=BROKEN))] == [f"fault/{fault['id']}"]


def test_fault_that_a_built_in_case_shows_is_not_new(bench):
    (fault,) = Worker(bench, lambda case, sdk: True).hunt()["faults"]
    assert (fault["new"], fault["hunt"]) == (False, None)


def test_built_in_cases_that_a_sweep_has_run_are_not_run_again(bench):
    run(bench, "op/mul/scalar", "op/sinh/*", bad=[])
    worker = Worker(bench)
    assert [each["new"] for each in worker.hunt()["faults"]] == [True]
    assert not [case for case in worker.ran if case.startswith("op/")]


def test_failure_that_the_cpu_kernels_share_is_no_fault(bench):
    found = Worker(bench, portable=PORTABLE | {"outcome": "same"}).hunt()
    assert (found["faults"], faults(bench), found["failures"]["doubtful"] > 0) == ([], [], True)


@pytest.mark.parametrize(("bad", "first_bad"), [(["2.51.0"], ["2.51.0"]), (["2.50.40", "2.51.0"], [])])
def test_hunt_with_two_sdks_files_only_what_differs(bench, bad, first_bad):
    worker = Worker(bench, lambda case, sdk: sdk in bad and not case.startswith("op/"))
    found = worker.hunt(sdks=["2.50.40", "2.51.0"])
    assert [each["first_bad_sdk"] for each in found["faults"]] == first_bad
    assert ("on_both_sides" in found["failures"]) == (not first_bad)


@pytest.mark.parametrize(
    ("sdks", "on_cpu_with", "verdicts"),
    [(["2.51.0"], ["2.51.0"], []), (SDKS[2:], SDKS[2:], []), (SDKS[2:], ["2.51.0"], ["fallback"])],
)
def test_op_on_the_cpu_is_a_find_only_where_the_other_sdk_has_it_on_the_htp(bench, sdks, on_cpu_with, verdicts):
    found = Worker(bench, lambda case, sdk: False, on_cpu_with=on_cpu_with).hunt(sdks=sdks)
    assert ([each["verdict"] for each in found["faults"]], bool(found["failures"])) == (verdicts, bool(verdicts))


def test_hunt_without_the_catalogue_runs_none_of_it(bench):
    worker = Worker(bench)
    assert len(worker.hunt(from_catalogue=False)["faults"]) == 1
    assert not [case for case in worker.ran if case.startswith("op/")]


def test_hunt_says_so_when_no_worker_can_draw(bench):
    bench.post("/hunts", {"sdks": ["2.51.0"]})
    bench.pass_time(hunts.WORKERS_START_S + 1)
    bench.announce_worker()
    assert "0.1.0" in bench.get("/hunts/1")["notes"][0]


def test_seed_decides_what_is_drawn(bench):
    workers = [Worker(bench, lambda case, sdk: False) for _ in range(3)]
    for worker, seed in zip(workers, (1, 1, 2), strict=True):
        worker.hunt(seed=seed, budget_s=20)
    first, again, other = (worker.draws[:3] for worker in workers)
    assert (len(first), first == again, first == other) == (3, True, False)


def test_hunt_waits_for_other_work_without_spending_and_goes_on_after_a_restart(bench):
    worker = Worker(bench)
    bench.post("/hunts", {"budget_s": 80, "precisions": ["fp16"], "sdks": ["2.51.0"]})
    while not bench.get("/hunts/1")["tried"]:
        worker.step()
    job = bench.submit(cases=["op/add/scalar-alpha"])
    assert bench.claim(abilities=ABILITIES).batch.case.id == "op/add/scalar-alpha"
    bench.post(f"/jobs/{job}/cancel")
    before = bench.get("/hunts/1")
    bench.restart(after_s=3600)
    hunts.advance(bench.service)
    assert bench.get("/hunts/1")["spent_s"] <= before["spent_s"] + hunts.MAX_TICK_S
    found = worker.finish("/hunts/1")
    assert (found["state"], found["tried"] > before["tried"], len(found["faults"])) == ("finished", True, 1)


def test_cancelled_hunt_keeps_its_faults_and_leaves_no_work(bench):
    worker, admin = Worker(bench), Visitor(bench, ADMIN_TOKEN)
    form = {"precisions": "fp16", "socs": "SM8650", "sdks": "2.51.0"}
    assert admin.act("/ui/hunts/new", minutes="soon", **form).status_code == 422
    assert admin.act("/ui/hunts/new", minutes="10", **form).url.path == "/ui/hunts/1"
    while not bench.get("/hunts/1")["faults"]:
        worker.step()
    page = admin.act("/ui/hunts/1/cancel")
    hunts.advance(bench.service)
    assert (bench.get("/hunts/1")["state"], len(faults(bench)), bench.claim(abilities=ABILITIES)) == (
        "cancelled",
        1,
        None,
    )
    assert f"/ui/faults/{faults(bench)[0]['id']}" in page.text


def test_hunt_fails_with_the_labs_reason_if_no_draw_works(bench):
    bench.post("/hunts", {"sdks": ["2.51.0"]})
    for _ in range(10):
        hunts.advance(bench.service)
        if lease := bench.claim(abilities=ABILITIES):
            bench.prove(lease) if lease.batch.kind == "proof" else bench.release(lease, fault="the disk is full")
    found = bench.get("/hunts/1")
    assert (found["state"], "the disk is full" in found["reason"]) == ("failed", True)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"sdks": ["2.47.0", "2.50.40", "2.51.0"]}, "these make 3 toolchains"),
        ({"budget_s": 0}, "budget_s"),
        ({"sdks": ["1.0"]}, "sdks[0]"),
        ({"pool": "mine"}, "run_on must be device"),
    ],
)
def test_bad_request_is_refused_with_its_cause(bench, request_, words):
    response = bench.http.post("/hunts", json=request_)
    assert (response.status_code, words in response.text, bench.get("/hunts")["items"]) == (422, True, [])


def test_schedule_tells_a_fault_once_and_sweeps_its_case_from_then_on(bench):
    put(bench, hunt_s=40)
    worker = Worker(bench)
    first, second = (worker.finish(f"/sweeps/{bench.post('/schedules/nightly/run')['id']}") for _ in range(2))
    assert [(item["kind"], item["owner"]) for item in first["news"]] == [("new_fault", "sdk")]
    assert (second["news"], second["hunt"], f"fault/{first['news'][0]['fault']}" in worker.ran) == ([], 2, True)
