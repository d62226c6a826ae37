"""A service with something on every page, and markup wherever a user can write."""

from dataclasses import dataclass
from urllib.parse import quote

from hexrig.graph import Graph, Node
from hexrig.latency import LatencyRequest
from hexrig.observation import MethodFigures, RunFigures, TimedRun
from hexrig_service.nightly.advancing import advance_sweeps
from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack

MARKUP = '<img src=x onerror="alert(1)">'
SECRET_SOURCE = "import torch  # our secret layer"
SERIAL = "R5CX1234"


@dataclass
class BusyLab:
    job: str
    mismatch: dict
    own_error: dict
    on_phone: dict
    decoding: dict
    troubled: str
    pages: list[str]


def _add_troubles(bench):
    """A third SDK, a second build, run errors, a flaky cell and lab faults. It gives the job with the run errors."""
    cells = {"cases": ["op/relu/rank1", "op/relu/rank3"], "socs": ["SM8650", "SM8750", "SM8850"]}
    bench.submit(**cells, sdks=["2.47.0", "2.48.40"])
    bench.work()
    labels = {"owner": "a\N{NO-BREAK SPACE}b", "triage": "todo"}
    job = bench.submit(**cells, name="conv k=3", labels=labels, baseline="sdk:2.47.0", confirm=False)
    nodes = [Node(name="x", op="input"), Node(name="relu", op="aten.relu.default", inputs=("x",))]
    graph = bench.evidence.blob(Graph(nodes=nodes).model_dump_json())
    crash = bench.evidence.failed("execute")
    while lease := bench.claim():
        for target in lease.batch.targets:
            bench.report(lease, (target.cell, bench.evidence.compiled(exported_graph=graph)))
            bench.report(lease, (target.cell, crash))
        bench.release(lease)

    for output in (-SIGNAL, SIGNAL):
        bench.submit(cases=["op/add/rank1"], sdks=["2.48.40"], socs=["SM8550"], fresh=True)
        bench.work(lambda target, output=output: output)
    bench.submit(cases=["op/sub/rank1"], sdks=["2.48.40"])
    while lease := bench.claim():
        bench.release(lease, "the worker's disk is full")
    bench.post("/builds", {"name": "mine", "kind": "python", "source": "/src/executorch/.venv/bin/python"})
    bench.submit(cases=["op/abs/rank3"], builds=["mine"])
    bench.work()
    return job


def fill(bench):
    rack = Rack(bench, SERIAL)
    rack.phones[SERIAL] |= {"executor": "device", "model": MARKUP, "vitals": {"temperature_c": 31.5}}
    latency = LatencyRequest(warm_up=0, samples=3)
    phone_job = rack.submit(latency=latency.model_dump())
    timed = TimedRun(
        request=latency, log=bench.evidence.blob("".join(f"1 inference took {n}.5 ms\n" for n in (1, 2, 4)))
    )
    rack.check(SERIAL)
    rack.run(SERIAL, bench.evidence.executed(executor="device", serial=SERIAL, timed_run=timed))
    decoding_job = rack.submit(latency=latency.model_dump())
    methods = (
        MethodFigures(name=MARKUP, load_ms=70, times_ms=(40,)),
        MethodFigures(name="decode", load_ms=50, times_ms=(7, 8, 9, 12)),
    )
    figures = RunFigures(
        runner_version="0.2.0",
        executorch="1.6.0",
        load_ms=120,
        times_ms=(40, 7, 8, 9, 12),
        peak_memory_bytes=300 * 10**6,
        methods=methods,
        first_token_ms=41.5,
        tokens_per_s=104.25,
    )
    timed = timed.model_copy(update={"figures": figures})
    rack.run(SERIAL, bench.evidence.executed(executor="device", serial=SERIAL, timed_run=timed))

    cases = ["op/mul/scalar", "op/mul/same-shape"]
    job = bench.submit(cases=cases, socs=["SM8550", "SM8650"], sdks=["2.47.0", "2.51.0"])
    bench.work(lambda target: -SIGNAL if (target.soc, target.sdk) == ("SM8550", "2.51.0") else SIGNAL)
    mismatch = next(result for result in bench.results(job) if result["verdict"] == "mismatch")

    own = [{"id": f"{MARKUP}/{name}", "source": f"{SECRET_SOURCE} {name} {MARKUP}"} for name in "ab"]
    own_job = bench.submit(name=MARKUP, labels={"note": MARKUP}, cases=own, baseline="sdk:2.47.0", confirm=False)
    log = f"a private line\n[ERROR] [Qnn ExecuTorch]:  <E> {MARKUP} has incorrect Rank 6.\n"
    bench.work(compiled=bench.evidence.failed("lower", message=MARKUP, log=log))
    own_error = bench.results(own_job)[0]
    bench.post(f"/results/{own_error['id']}/known-issue", {"reason": MARKUP})

    troubled = _add_troubles(bench)
    schedule = {"cron": "0 2 * * *", "job": {"cases": cases[:1], "precisions": ["8a8w"], "sdks": ["2.51.0"]}}
    assert bench.http.put("/schedules/nightly", json=schedule).is_success
    sweep = bench.post("/schedules/nightly/run")
    for _ in range(4):
        bench.work(lambda target: -SIGNAL)
        bench.pass_time(0)
        advance_sweeps(bench.service)
    triage = bench.post(f"/results/{mismatch['id']}/triage")
    for _ in range(2):
        bench.work(lambda target: -SIGNAL if target.sdk == "2.51.0" else SIGNAL)
        bench.pass_time(0)
    rack.announce()
    faults = [bench.get(f"/results/{result['id']}/fault") for result in (mismatch, own_error)]
    hunt = bench.post("/hunts", {"sdks": ["2.51.0"]})

    on_phone, decoding = (bench.results(each)[0] for each in (phone_job, decoding_job))
    pages = [
        "/",
        "/ui/matrix",
        "/ui/compare?base=sdk:2.47.0&candidate=sdk:2.51.0",
        "/ui/failures?show=all",
        f"/ui/failures/group?signature={quote(mismatch['signature'])}",
        "/ui/known-issues",
        "/ui/faults",
        *(f"/ui/faults/{fault['id']}" for fault in faults),
        "/ui/hunts/new",
        f"/ui/hunts/{hunt['id']}",
        "/ui/jobs",
        "/ui/jobs/new",
        f"/ui/jobs/{own_job}",
        *(f"/ui/results/{result['id']}" for result in (mismatch, own_error, on_phone, decoding)),
        f"/ui/results/{own_error['id']}/logs/1",
        f"/ui/triages/{triage['id']}",
        "/ui/devices",
        "/ui/devices/agreement",
        f"/ui/devices/history?serial={SERIAL}",
        "/ui/toolchains",
        "/ui/schedules",
        "/ui/schedules/new",
        "/ui/schedules/edit?name=nightly",
        f"/ui/jobs/{troubled}",
        f"/ui/jobs/new?like={own_error['id']}",
        f"/ui/compare/changes?base=sdk:2.47.0&candidate=sdk:2.51.0&change=regressed&cause={quote(mismatch['signature'])}",
        f"/ui/sweeps/{sweep['id']}",
    ]
    return BusyLab(job, mismatch, own_error, on_phone, decoding, troubled, pages)
