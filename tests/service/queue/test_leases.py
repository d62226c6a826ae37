from hexrig.work import CompileBatch, ExecuteBatch

THREE_SOCS = ["SM8450", "SM8550", "SM8650"]
PERIOD_S = 30


def cells_of(lease):
    batch = lease.batch
    return [each.cell for each in (batch.targets if isinstance(batch, CompileBatch) else batch.executions)]


def test_lease_holds_one_case_and_recipe_across_socs_and_sdks(bench):
    bench.submit(precisions=["fp16", "8a8w"], socs=THREE_SOCS, sdks=["2.47.0", "2.51.0"])
    first, second = bench.claim(), bench.claim()
    assert [lease.batch.recipe.precision for lease in (first, second)] == ["fp16", "8a8w"]
    assert {(t.soc, t.sdk) for t in first.batch.targets} == {(s, v) for s in THREE_SOCS for v in ("2.47.0", "2.51.0")}
    assert bench.claim() is None


def test_job_of_one_batch_is_spread_over_idle_slots(bench):
    bench.announce_worker(slots=2)
    bench.submit(socs=THREE_SOCS, sdks=["2.47.0", "2.51.0"])
    assert [{target.sdk for target in bench.claim().batch.targets} for _ in range(2)] == [{"2.47.0"}, {"2.51.0"}]


def test_job_goes_from_queued_to_running_to_finished(bench):
    job = bench.submit()
    assert bench.job(job)["state"] == "queued"
    lease = bench.claim()
    (cell,) = cells_of(lease)
    bench.report(lease, (cell, bench.evidence.compiled()))
    assert (bench.job(job)["state"], bench.results(job)) == ("running", [])
    bench.report(lease, (cell, bench.evidence.executed()))
    assert (bench.job(job)["state"], bench.job(job)["verdicts"]) == ("finished", {"pass": 1})


def test_report_sent_twice_is_recorded_once(bench):
    job = bench.submit()
    lease = bench.claim()
    (cell,) = cells_of(lease)
    steps = [(cell, bench.evidence.compiled()), (cell, bench.evidence.executed())]
    bench.report(lease, *steps)
    first = bench.results(job)
    bench.report(lease, *steps)
    bench.report(lease, (cell, bench.evidence.failed("execute")))
    assert bench.results(job) == first
    assert bench.attempts(cell) == [("compile", "observed"), ("execute", "observed")]


def test_lost_batch_retries_only_its_unreported_steps_and_singly(bench):
    bench.submit(socs=THREE_SOCS)
    lease = bench.claim()
    done, half_done, untouched = cells_of(lease)
    bench.report(lease, (done, bench.evidence.compiled()), (done, bench.evidence.executed()))
    bench.report(lease, (half_done, bench.evidence.compiled()))
    bench.pass_time(PERIOD_S + 1)

    retries = [bench.claim(), bench.claim()]
    assert [(type(each.batch), cells_of(each)) for each in retries] == [
        (ExecuteBatch, [half_done]),
        (CompileBatch, [untouched]),
    ]
    assert bench.claim() is None
    bench.report(retries[0], (half_done, bench.evidence.executed()))
    assert bench.attempts(half_done) == [("compile", "observed"), ("execute", "lost"), ("execute", "observed")]


def test_late_report_from_expired_lease_is_refused(bench):
    job = bench.submit(run_on="none")
    late = bench.claim()
    (cell,) = cells_of(late)
    bench.pass_time(PERIOD_S + 1)
    current = bench.claim("another")
    assert bench.send(late, [(cell, bench.evidence.failed("lower"))]).status_code == 410
    bench.report(current, (cell, bench.evidence.compiled()))
    assert [result["verdict"] for result in bench.results(job)] == ["compiled"]


def test_report_without_the_fencing_token_is_refused(bench):
    bench.submit()
    lease = bench.claim()
    forged = lease.model_copy(update={"token": "guess"})
    assert bench.send(forged, [(cells_of(lease)[0], bench.evidence.compiled())]).status_code == 410


def test_report_on_another_leases_cell_is_refused(bench):
    job = bench.submit(precisions=["fp16", "8a8w"], run_on="none")
    mine, theirs = bench.claim(), bench.claim()
    response = bench.send(mine, [(cells_of(theirs)[0], bench.evidence.compiled())])
    assert (response.status_code, bench.results(job)) == (422, [])


def test_report_before_its_artifacts_is_refused(bench):
    bench.submit()
    lease = bench.claim()
    observation = bench.evidence.compiled(log="never uploaded")
    del bench.evidence.artifacts[observation.log.digest]
    response = bench.send(lease, [(cells_of(lease)[0], observation)])
    assert response.status_code == 422
    assert observation.log.digest in response.json()["detail"]


def test_heartbeats_keep_a_lease(bench):
    bench.submit()
    lease = bench.claim()
    for _ in range(3):
        bench.pass_time(PERIOD_S - 5)
        bench.post(f"/leases/{lease.id}/heartbeat", {"token": lease.token})
    assert bench.claim("another") is None


def test_lease_gets_one_periods_grace_after_a_restart(bench):
    bench.submit()
    lease = bench.claim()
    bench.restart(after_s=10 * PERIOD_S)
    bench.pass_time(PERIOD_S - 5)
    assert bench.claim("another") is None
    bench.pass_time(10)
    assert cells_of(bench.claim("another")) == cells_of(lease)


def test_job_outlives_a_restart(bench):
    job = bench.submit()
    bench.restart()
    bench.work()
    assert bench.job(job)["verdicts"] == {"pass": 1}


def test_third_lab_fault_is_an_infra_error_with_all_attempts_kept(bench):
    job = bench.submit()
    full_disk = bench.evidence.failed("lower", message="OSError: [Errno 28] No space left on device")
    first = bench.claim()
    (cell,) = cells_of(first)
    bench.report(first, (cell, full_disk))
    bench.claim()
    bench.pass_time(PERIOD_S + 1)
    bench.release(bench.claim(), fault="the SDK folder is gone")

    (result,) = bench.results(job)
    assert (result["verdict"], result["executor"], result["accuracy"]) == ("infra_error", "none", None)
    assert "the SDK folder is gone" in result["summary"]
    assert bench.attempts(cell) == [("compile", "lab_fault"), ("compile", "lost"), ("compile", "lab_fault")]
    assert bench.job(job)["state"] == "finished"


def test_release_without_a_fault_costs_no_attempt(bench):
    job = bench.submit(socs=THREE_SOCS)
    for _ in range(5):
        lease = bench.claim()
        assert len(cells_of(lease)) == 3
        bench.release(lease)
    bench.work()
    assert bench.job(job)["verdicts"] == {"pass": 3}


def test_run_without_outputs_is_no_pass(bench):
    job = bench.submit()
    lease = bench.claim()
    (cell,) = cells_of(lease)
    bench.report(lease, (cell, bench.evidence.compiled()), (cell, bench.evidence.executed(outputs=())))
    assert bench.results(job) == []
    assert cells_of(bench.claim()) == [cell]


def test_worker_cannot_pass_the_emulator_off_as_a_phone(bench):
    job = bench.submit()
    lease = bench.claim()
    (cell,) = cells_of(lease)
    bench.report(
        lease, (cell, bench.evidence.compiled()), (cell, bench.evidence.executed(executor="device", serial="1"))
    )
    assert [(result["executor"], result["serial"]) for result in bench.results(job)] == [("emulator", None)]


def test_cancelling_ends_leases_and_keeps_results(bench):
    job = bench.submit(socs=THREE_SOCS, run_on="none")
    lease = bench.claim()
    first, second, _ = cells_of(lease)
    bench.report(lease, (first, bench.evidence.compiled()))
    assert bench.post(f"/jobs/{job}/cancel")["state"] == "cancelled"

    assert bench.http.post(f"/leases/{lease.id}/heartbeat", json={"token": lease.token}).status_code == 410
    assert bench.send(lease, [(second, bench.evidence.compiled())]).status_code == 410
    bench.pass_time(PERIOD_S + 1)
    assert (bench.claim(), [result["id"] for result in bench.results(job)]) == (None, [first])


def test_higher_priority_goes_first_and_equals_take_turns(bench):
    precisions = ["fp16", "8a8w"]
    for soc, priority in (("SM8450", 0), ("SM8550", 0), ("SM8650", 5)):
        bench.submit(socs=[soc], precisions=precisions, priority=priority)
    order = []
    while lease := bench.claim():
        order.append(lease.batch.targets[0].soc)
        bench.pass_time(1)
    assert order == ["SM8650", "SM8650", "SM8450", "SM8550", "SM8450", "SM8550"]
