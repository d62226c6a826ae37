"""A worker gets only the work that it can do, and work that nobody can do says why."""

import hashlib

import pytest

from hexrig.abilities import USERS_CODE, all_abilities
from hexrig.observation import CompiledMethod, TensorType
from hexrig.script import Call, Script
from hexrig.toolchain import BACKEND, OWN_RUNNER
from hexrig.work import Lease
from tests.archives import wheel
from tests.end_to_end.fixtures import case
from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack

OWN_CODE = case("own", "return x.relu()")
BUILT_IN_FILE = "report/where-two-scalars"
NO_SANDBOX = {"version": "0.2.0", "abilities": sorted(all_abilities() - {USERS_CODE})}


def claims_without_sandbox(bench):
    """Gives the batches that such a worker is handed, until it gets no more."""
    return [lease["batch"] for lease in iter(lambda: bench.post("/leases", {"holder": "bare", **NO_SANDBOX}), None)]


def announce_without_sandbox(bench):
    bench.post("/presence", {"name": "bare", "role": "worker", "slots": 1, **NO_SANDBOX})


def test_users_code_is_left_to_a_worker_with_a_sandbox_and_loses_no_attempt(bench):
    impostor = OWN_CODE | {"id": "report/mean-rank0"}
    job = bench.submit(cases=[OWN_CODE, impostor, BUILT_IN_FILE, "op/mul/scalar"])
    assert [batch["case"]["id"] for batch in claims_without_sandbox(bench)] == [BUILT_IN_FILE, "op/mul/scalar"]
    bench.work()
    own, _ = bench.results(job)
    assert (own["verdict"], bench.attempts(own["id"])) == ("pass", [("compile", "observed"), ("execute", "observed")])


def test_work_that_no_worker_can_do_says_why_and_ends_alone(bench):
    job = bench.submit(cases=[OWN_CODE, "op/mul/scalar"], unserved_timeout_s=1)
    announce_without_sandbox(bench)
    (reason,) = bench.job(job)["waiting"]
    assert reason.startswith("No connected worker can do this work: bare has no sandbox")
    bench.pass_time(0)
    bench.pass_time(2)
    (ended,) = bench.results(job)
    assert (ended["case"], ended["verdict"], "HEXRIG_SANDBOX" in ended["summary"]) == ("own", "infra_error", True)
    assert (bench.job(job)["waiting"], len(claims_without_sandbox(bench))) == ([], 1)


def test_option_for_buffers_is_kept_from_a_worker_of_the_first_release(bench):
    job = bench.submit(recipes=[{"precision": "fp16", "delegate_mutable_buffers": True}])
    bench.announce_worker()
    bench.work()
    assert [result["recipe"] for result in bench.results(job)] == ["fp16"]
    assert "Recipe.delegate_mutable_buffers" in bench.job(job)["waiting"][0]
    assert [batch["recipe"]["delegate_mutable_buffers"] for batch in claims_without_sandbox(bench)] == [True]


def test_swept_options_that_the_first_release_lacks_are_kept_from_its_worker(bench):
    options = {"cpu_ops": [[], ["aten.mul"]], "module_precisions": [[], ["a:float"]]}
    job = bench.submit(precisions=["8a8w"], options=options)
    bench.announce_worker()
    bench.work()
    assert [result["recipe"] for result in bench.results(job)] == ["8a8w"]
    assert len(claims_without_sandbox(bench)) == 3


def test_program_that_is_not_row_major_is_kept_from_an_agent_of_the_first_release(bench):
    rack = Rack(bench, "one")
    job = bench.submit(run_on="device")
    transposed = TensorType(dtype="float32", shape=SIGNAL.shape, dim_order=(1, 0))
    bench.work(compiled=bench.evidence.compiled(program_outputs=(transposed,)))
    row_major = rack.submit()
    rack.run("one")
    assert (rack.verdicts(row_major), rack.claim("one")) == (["pass"], None)
    assert "rack runs hexrig 0.1.0, which does not know" in bench.job(job)["waiting"][0]
    lease = bench.post("/leases", {"holder": "rack", "phone": rack.phones["one"], **NO_SANDBOX})
    assert lease["batch"]["executions"][0]["outputs"][0]["dim_order"] == [1, 0]


@pytest.mark.parametrize(
    "fields", [{"method": "kv_forward"}, {"script": Script(calls=(Call(method="forward", inputs=()),))}]
)
def test_other_method_or_a_script_is_kept_from_an_agent_of_the_first_release(bench, fields):
    rack = Rack(bench, "one")
    job = bench.submit(run_on="device")
    compiled = bench.evidence.compiled().model_copy(update=fields)
    if compiled.script:
        parts = compiled.model_dump(include={"lowering", "program_outputs", "outputs", "samples"})
        compiled = compiled.model_copy(update={"methods": (CompiledMethod(name="forward", **parts),)})
    bench.work(compiled=compiled)
    plain = rack.submit()
    rack.run("one")
    assert (rack.verdicts(plain), rack.claim("one")) == (["pass"], None)
    assert "rack runs hexrig 0.1.0, which does not know" in bench.job(job)["waiting"][0]
    lease = Lease.model_validate(bench.post("/leases", {"holder": "rack", "phone": rack.phones["one"], **NO_SANDBOX}))
    assert {name: getattr(lease.batch.executions[0], name) for name in fields} == fields


def test_build_with_hexrigs_runner_is_kept_from_an_agent_of_the_first_release_but_not_from_its_worker(bench):
    rack = Rack(bench, "one")
    rack.add_build("1.6.0", names=(OWN_RUNNER, BACKEND))
    job = rack.submit()
    assert rack.claim("one") is None
    (reason,) = bench.job(job)["waiting"]
    assert ("rack runs hexrig 0.1.0" in reason, "own_runner" in reason) == (True, True)
    todays = {"holder": "rack", "phone": rack.phones["one"], **NO_SANDBOX}
    assert bench.post("/leases", todays) is None
    bench.prove(bench.claim())
    assert OWN_RUNNER in bench.post("/leases", todays)["batch"]["android_files"]


def test_cell_that_failed_on_a_phone_does_not_wait_for_one_whose_agent_lacks_its_runner(bench):
    rack = Rack(bench, "old")
    rack.add_build("1.6.0", names=(OWN_RUNNER, BACKEND))
    job, phone = rack.submit(), {"serial": "new", "soc": "SM8650"}

    def claim():
        answer = bench.post("/leases", {"holder": "upgraded", "phone": phone, **NO_SANDBOX})
        return answer and Lease.model_validate(answer)

    assert claim() is None
    bench.prove(bench.claim())
    for observation in (rack.ran(), rack.fault(), rack.ran(), rack.ran()):
        rack.end(claim(), observation)
    assert rack.verdicts(job) == ["pass"]


def test_one_able_worker_is_enough(bench):
    job = bench.submit(cases=[OWN_CODE])
    announce_without_sandbox(bench)
    bench.announce_worker()
    assert bench.job(job)["waiting"] == []


def test_uploaded_wheel_is_proven_only_in_a_sandbox(bench):
    content = wheel({"executorch/__init__.py": ""})
    blob = {"digest": hashlib.sha256(content).hexdigest(), "size": len(content)}
    assert bench.http.put(f"/uploads/{blob['digest']}", content=content).is_success
    bench.post("/builds", {"name": "pr", "kind": "wheel", "source": "executorch-1.7.0-py3-none-any.whl", "wheel": blob})
    announce_without_sandbox(bench)
    job = bench.submit(builds=["pr"], proven=False)
    assert claims_without_sandbox(bench) == []
    assert "has no sandbox" in bench.job(job)["toolchains"][0]["waiting"]
    bench.prove(bench.claim())
    assert claims_without_sandbox(bench) == []
    assert bench.claim().batch.build.name == "pr"


def test_study_of_users_code_is_left_too(bench):
    job = bench.submit(cases=[OWN_CODE])
    bench.work(lambda _: -SIGNAL)
    bench.post(f"/results/{bench.results(job)[0]['id']}/triage")
    assert "study" not in {batch["kind"] for batch in claims_without_sandbox(bench)}
    assert bench.claim().batch.kind == "study"
