MISMATCH_LOG = (
    "[ERROR] [Qnn ExecuTorch]:  <E> Failed to set scatter gather parameters: unknown custom config socModel 0\n"
)
PHONE = {"serial": "A1", "soc": "SM8650"}


def refuse_2_49(bench):
    failure = bench.evidence.failed("lower", message="RuntimeError: Failed to initialize", log=MISMATCH_LOG)
    bench.prove(bench.claim(), {"2.49.40": failure})


def test_no_cell_is_leased_before_its_toolchain_is_proven(bench):
    bench.submit(proven=False)
    proof = bench.claim()
    assert (proof.batch.kind, bench.claim()) == ("proof", None)
    bench.prove(proof)
    assert bench.claim().batch.kind == "compile"


def test_failing_pair_is_refused_with_the_pair_that_works_and_leaves_no_failed_cells(bench):
    job = bench.submit(proven=False, sdks=["2.49.40", "2.51.0"])
    refuse_2_49(bench)

    view = bench.job(job)
    assert (view["state"], bench.results(job), bench.claim()) == ("cancelled", [], None)
    assert [each["state"] for each in view["toolchains"]] == ["refused", "ready"]
    for words in ("unknown custom config socModel 0", "--build 1.4.1", "2.48.40, 2.50.40, 2.51.0"):
        assert words in view["reason"]

    again = bench.http.post("/jobs", json={"cases": ["op/mul/scalar"], "sdks": ["2.49.40"]})
    assert (again.status_code, again.json()["detail"]) == (422, f"sdks: {view['reason']}")


def test_adding_a_folder_gives_a_refused_sdk_another_proof(bench):
    bench.submit(proven=False, sdks=["2.49.40"])
    refuse_2_49(bench)
    bench.post("/sdks", {"version": "2.49.40", "root": "/opt/qairt"})
    assert bench.claim().batch.sdks["2.49.40"].root == "/opt/qairt"


def test_failed_download_is_not_held_against_the_pair(bench):
    job = bench.submit(proven=False)
    for _ in range(3):
        bench.prove(bench.claim(), {"2.51.0": bench.evidence.failed("setup", "lab", "no network")})
    assert (bench.job(job)["state"], bench.job(job)["toolchains"][0]["state"]) == ("cancelled", "unavailable")
    assert "no network" in bench.job(job)["reason"]

    retried = bench.submit()
    bench.work()
    assert bench.job(retried)["verdicts"] == {"pass": 1}


def test_lost_proof_is_given_out_again(bench):
    bench.submit(proven=False)
    bench.claim()
    bench.pass_time(31)
    assert bench.claim().batch.kind == "proof"


def test_latest_sdk_is_one_that_works_with_the_build(bench):
    job = bench.submit(proven=False, builds=["1.4.1"], sdks=["latest"])
    assert [(each["build"], each["sdk"]) for each in bench.job(job)["toolchains"]] == [("1.4.1", "2.49.40")]


def test_release_name_cannot_be_given_to_another_build(bench):
    response = bench.http.post("/builds", json={"name": "1.6.0", "kind": "python", "source": "/opt/env/bin/python"})
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "name")


def test_job_without_a_worker_says_so_and_then_ends(bench):
    job = bench.submit(proven=False, unserved_timeout_s=60)
    assert "No worker is connected" in bench.job(job)["waiting"][0]
    bench.pass_time(0)
    bench.pass_time(59)
    assert bench.job(job)["state"] == "queued"
    bench.pass_time(2)
    (result,) = bench.results(job)
    assert (bench.job(job)["state"], result["verdict"]) == ("finished", "infra_error")
    assert "No worker is connected" in result["summary"]


def test_job_does_not_time_out_while_a_worker_is_there(bench):
    job = bench.submit(unserved_timeout_s=5)
    for _ in range(3):
        bench.announce_worker()
        bench.pass_time(10)
    assert (bench.job(job)["state"], bench.job(job)["waiting"]) == ("queued", [])


def test_job_that_no_phone_can_serve_gives_every_reason(bench):
    bench.announce_worker()
    job = bench.submit(run_on="device", socs=["SM8750"], unserved_timeout_s=1)
    bench.post("/presence", {"name": "rack", "role": "agent", "phones": [PHONE]})
    reasons = " ".join(bench.job(job)["waiting"])
    for words in ("SM8750", "A1", "no Android runner", "no Android libraries"):
        assert words in reasons

    bench.work()
    assert bench.claim("rack", PHONE | {"soc": "SM8750"}) is None
    bench.pass_time(0)
    bench.pass_time(2)
    assert [(r["verdict"], r["executor"]) for r in bench.results(job)] == [("infra_error", "none")]
