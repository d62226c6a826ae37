from hexrig.job import Job
from hexrig_cli.output.progress import ProgressDisplay


def test_long_cell_shows_its_stage_and_time_until_it_is_done(bench, capsys):
    job = bench.submit(
        cases=[{"id": "<b>slow", "op": "aten.relu", "args": [{"shape": [2]}]}], socs=["SM8550", "SM8650"]
    )
    lease = bench.claim()
    assert bench.job(job)["running"] == []
    bench.pass_time(12)
    assert [(each["stage"], each["stage_s"]) for each in bench.job(job)["running"]] == [("compile", None)]

    progress = {"task": "quantize", "stage": "quantize", "stage_began_s": 9}
    bench.post(f"/leases/{lease.id}/heartbeat", {"token": lease.token, "progress": progress})
    (running,) = (shown := Job.model_validate(bench.job(job))).running
    assert (running.case, running.recipe, running.cells, running.stage) == ("<b>slow", "fp16", 2, "quantize")
    assert running.elapsed_s >= 12
    assert round(running.elapsed_s - running.stage_s) == 9
    assert "&lt;b&gt;slow</b> at fp16: quantizing for " in bench.http.get(f"/ui/jobs/{job}").text
    with ProgressDisplay() as display:
        display.show_job(shown)
        display.show_job(shown)
    assert capsys.readouterr().err.count("<b>slow at fp16: quantizing for 0:") == 1

    bench.release(lease)
    assert bench.job(job)["running"] == []
