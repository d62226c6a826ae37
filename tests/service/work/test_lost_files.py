"""A stored file that is damaged or missing never changes a verdict, and the lab recovers by itself."""

import numpy as np
import pytest

from hexrig.observation import Reference, Sample, TensorType
from hexrig_service.lab import toolchains
from hexrig_service.results import cell_facts
from tests.damage import DAMAGES, truncate, zero_some_bytes
from tests.service.fixtures import on_each_storage
from tests.service.phone_rack import Rack
from tests.service.stored_files import spoil, stored_bytes

# Too large for the store to keep in memory.
LARGE = np.linspace(1, 2, 20_000, dtype=np.float32)

each_damage = pytest.mark.parametrize("damage", DAMAGES)


def compiled(bench):
    tensor = bench.evidence.tensor
    sample = Sample(inputs=(tensor(-LARGE),), references=(Reference(float_value=tensor(LARGE)),))
    return bench.evidence.compiled(samples=(sample,), program_outputs=(TensorType(dtype="float32", shape=LARGE.shape),))


def work(bench):
    bench.work(lambda _: LARGE * 1.0001, compiled(bench))


def reference(bench):
    return bench.evidence.tensor(LARGE).data.digest


def report_only_a_run(bench, lease, cell):
    bench.evidence.artifacts.clear()
    bench.report(lease, (cell, bench.evidence.executed(LARGE * 1.0001)))


@each_damage
@pytest.mark.parametrize("fresh", [False, True])
def test_damaged_reference_is_not_reused_and_a_good_copy_replaces_it(bench, damage, fresh):
    bench.submit()
    work(bench)
    spoil(bench, reference(bench), damage)
    jobs = [bench.submit(fresh=fresh)]
    work(bench)
    jobs.append(bench.submit())
    work(bench)
    assert [(r["verdict"], r["reused"]) for job in jobs for r in bench.results(job)] == [
        ("pass", False),
        ("pass", True),
    ]
    assert stored_bytes(bench.service.artifacts.storage, reference(bench)) == LARGE.tobytes()


@pytest.mark.parametrize("damage", [zero_some_bytes, truncate])
@on_each_storage
def test_upload_replaces_a_damaged_copy_which_is_never_served(bench, damage):
    route = f"/artifacts/{reference(bench)}"
    for is_asked_for in (False, True):
        bench.http.put(route, content=LARGE.tobytes())
        spoil(bench, reference(bench), damage)
        assert not is_asked_for or bench.http.get(route).status_code == 404
        bench.http.put(route, content=LARGE.tobytes())
        assert bench.http.get(route).content == LARGE.tobytes()


@each_damage
def test_cell_is_compiled_again_when_its_reference_is_lost_before_the_run_is_judged(bench, damage):
    job = bench.submit()
    lease = bench.claim()
    (cell,) = bench.reuse(lease)
    bench.report(lease, (cell, compiled(bench)))
    spoil(bench, reference(bench), damage)
    report_only_a_run(bench, lease, cell)
    bench.release(lease)
    work(bench)
    assert [result["verdict"] for result in bench.results(job)] == ["pass"]
    once = [("compile", "observed"), ("execute", "observed")]
    assert bench.attempts(cell) == [("compile", "observed"), ("execute", "lab_fault"), *once]


@on_each_storage
def test_store_that_damages_every_copy_ends_in_infra_error(bench):
    job = bench.submit()
    while lease := bench.claim():
        (cell,) = bench.reuse(lease)
        bench.report(lease, (cell, compiled(bench)))
        spoil(bench, reference(bench), zero_some_bytes)
        report_only_a_run(bench, lease, cell)
    (result,) = bench.results(job)
    assert (result["verdict"], "was damaged" in result["summary"]) == ("infra_error", True)
    assert (bench.job(job)["state"], len(bench.attempts(result["id"]))) == ("finished", 6)


@on_each_storage
def test_program_that_a_worker_cannot_download_is_compiled_again(bench):
    bench.submit(run_on="none")
    work(bench)
    job = bench.submit()
    bench.reuse(bench.claim())
    lease = bench.claim()
    program = lease.batch.executions[0].program
    spoil(bench, program.digest, truncate)
    bench.release(lease, bench.http.get(f"/artifacts/{program.digest}").json()["detail"])
    work(bench)
    assert [(result["verdict"], result["reused"]) for result in bench.results(job)] == [("pass", False)]


@pytest.mark.parametrize("stage", ["case", "export", "quantize", "lower", "execute"])
@pytest.mark.parametrize(
    ("cause", "message"),
    [
        ("exception", "OSError: [Errno 28] No space left on device"),
        ("exception", "OSError: [Errno 122] Disk quota exceeded"),
        ("exception", "OSError: [Errno 24] Too many open files: 'model.json'"),
        ("exception", "FileNotFoundError: [Errno 2] No usable temporary directory found in ['/tmp']"),
        ("exception", "CalledProcessError: Command '['flatc']' died with <Signals.SIGKILL: 9>."),
        ("exception", "RuntimeError: DataLoader worker (pid 71) is killed by signal: Killed."),
        ("signal", "killed by SIGKILL"),
        ("signal", "qnn_executor_runner was killed by SIGTERM"),
    ],
)
def test_stored_fault_of_the_lab_is_judged_as_one(new_bench, stage, cause, message):
    """As release 0.1.0 stored them, with the program's causes."""
    with new_bench("sqlite") as bench:
        bench.submit()
        (target,) = bench.claim().batch.targets
        failed, good = bench.evidence.failed(stage, cause, message), bench.evidence.compiled()
        bench.service.artifacts.put(bench.evidence.artifacts)
        with bench.service.database.read() as tx:
            cell = cell_facts.cell_by_id(tx, target.cell)
        observed = (good, failed) if stage == "execute" else (failed, None)
        judgement = cell_facts.judge_cell(bench.service.artifacts, cell, *observed)
    assert (judgement.verdict, judgement.diagnostics[0].blame) == ("infra_error", "lab")


@pytest.mark.parametrize("stage", ["lower", "execute"])
@pytest.mark.parametrize(("adjustments", "is_reused"), [(None, False), ((), True)], ids=["0.1.0", "later"])
def test_failure_that_release_0_1_0_observed_is_not_reused(bench, stage, adjustments, is_reused):
    """On a nearly full disk it made a damaged program, with nothing in the log to show that."""
    bench.submit()
    lease, failed = bench.claim(), bench.evidence.failed(stage)
    (cell,) = bench.reuse(lease)
    first, *others = [bench.evidence.compiled(), failed] if stage == "execute" else [failed]
    bench.report(lease, *((cell, each) for each in (first.model_copy(update={"adjustments": adjustments}), *others)))
    bench.submit()
    assert (bench.reuse(bench.claim()) == []) == is_reused


@pytest.mark.parametrize(
    ("cause", "message"), [("signal", "killed by SIGKILL"), ("exception", "OSError: No space left on device")]
)
def test_labs_fault_in_a_proof_does_not_refuse_the_toolchain(bench, cause, message):
    job = bench.submit(proven=False)
    bench.prove(bench.claim(), {"2.51.0": bench.evidence.failed("lower", cause, message)})
    bench.work()
    assert bench.job(job)["verdicts"] == {"pass": 1}


def test_toolchain_that_release_0_1_0_refused_for_a_kill_is_proven_again(bench):
    bench.submit()
    with bench.service.database.write() as tx:
        toolchains.refuse(tx, "1.6.0", "2.51.0", None, "Lowering failed: killed by SIGKILL.")
    job = bench.submit()
    bench.work()
    assert bench.job(job)["verdicts"] == {"pass": 1}


def fail_to_download(rack, lease):
    program = lease.batch.executions[0].program
    spoil(rack.bench, program.digest, truncate)
    rack.bench.release(lease, rack.bench.http.get(f"/artifacts/{program.digest}").json()["detail"])


def test_damaged_known_good_program_is_made_again_and_no_phone_is_blamed(bench):
    rack = Rack(bench, "a")
    job = rack.submit()
    for _ in range(4):
        fail_to_download(rack, rack.claim("a"))
    rack.run("a")
    assert (rack.verdicts(job), rack.state("a")) == (["pass"], "ready")


@on_each_storage
def test_damaged_program_for_a_phone_is_compiled_again(bench):
    rack = Rack(bench, "a")
    job = rack.submit()
    fail_to_download(rack, rack.cells("a"))
    assert rack.state("a") == "ready"
    bench.work()
    rack.run("a")
    assert rack.verdicts(job) == ["pass"]
