"""How a triage submits, orders and reports its remedies. The observations are made up."""

from hexrig.abilities import RANKING, all_abilities
from hexrig.observation import Reference, Sample
from hexrig.work import Lease
from tests.evidence import SIGNAL
from tests.service.triage.test_triage import PORTABLE, SOURCE, tell

RUNGS = [{"changes": {"observer": "minmax"}, "sqnr_db": 25.0}]
MASK = {"name": "add", "op": "aten.add.Tensor", "sqnr_db": 2.0, "source": {"file": "net.py", "line": 9, "code": "x"}}


def claim(bench, abilities=None):
    lease = bench.post("/leases", {"holder": "worker", "abilities": sorted(abilities or all_abilities())})
    return lease and Lease.model_validate(lease)


def run(bench, lease, quantized):
    """Ends a lease's cells with a program that agrees with this quantized graph."""
    tensor = bench.evidence.tensor
    reference = Reference(float_value=tensor(SIGNAL), quantized_value=tensor(quantized))
    compiled = bench.evidence.compiled(samples=(Sample(inputs=(), references=(reference,)),))
    for target in lease.batch.targets:
        bench.report(lease, (target.cell, compiled))
        bench.report(lease, (target.cell, bench.evidence.executed(quantized)))
    bench.release(lease)


def located(bench, **request):
    """Starts the triage of a cell whose quantizer loses too much, and takes it as far as its location."""
    job = bench.submit(cases=[SOURCE], precisions=["8a8w"])
    run(bench, claim(bench), SIGNAL / 4)
    triage = bench.post(f"/results/{bench.results(job)[0]['id']}/triage", request)["id"]
    answer(bench, claim(bench), location_note="None.")
    return triage


def answer(bench, study, **news):
    assert tell(bench, study, **news) in (200, 204)
    bench.release(study)


def test_remedies_take_the_slot_before_the_rest_of_the_study_and_are_listed_cheapest_first(bench):
    triage = located(bench)
    lease = claim(bench)
    assert lease.batch.recipe.key == "fp16"
    run(bench, lease, SIGNAL)
    study = claim(bench)
    assert study.batch.known.awaits_ranking
    assert tell(bench, study, remedy_search="ended") == 422
    answer(bench, study, ranking={"rungs": RUNGS, "masks": [MASK]})
    lease = claim(bench)
    assert lease.batch.recipe.key == "8a8w[observer=minmax]"
    bits = {"activations": {"8": 1}}
    bench.report(lease, (lease.batch.targets[0].cell, bench.evidence.compiled(bits=bits)))
    bench.report(lease, (lease.batch.targets[0].cell, bench.evidence.executed()))
    bench.release(lease)
    answer(bench, claim(bench), portable=PORTABLE, reduced_note="None.")
    bench.pass_time(0)
    found = bench.get(f"/triages/{triage}")
    assert found["state"] == "finished"
    assert [each["arguments"][3:] for each in found["remedies"]] == [["8a8w", "--option", "observer=minmax"], ["fp16"]]
    assert found["remedies_note"].startswith("A cause is in the model: add (aten.add.Tensor, net.py:9)")
    assert "recipe" not in {each["varied"] for each in found["experiments"]}


def test_worker_that_cannot_rank_ends_its_study_and_nothing_helping_is_said(bench):
    triage, keys = located(bench), []
    while lease := claim(bench, all_abilities() - {RANKING}):
        if lease.batch.kind == "study":
            answer(bench, lease, portable=PORTABLE, reduced_note="None.")
        else:
            keys.append(lease.batch.recipe.key)
            run(bench, lease, SIGNAL / 4)
    bench.pass_time(0)
    found = bench.get(f"/triages/{triage}")
    assert (found["state"], keys, found["remedies"]) == ("finished", ["fp16", "16a8w"], [])
    assert found["remedies_note"].startswith("Nothing that was tried helps: 2 other recipes ran")
    assert "the worker needs an upgrade" in found["remedies_note"]


def test_end_of_the_budget_cancels_the_run_of_a_remedy(bench):
    triage = located(bench, budget_s=10)
    lease = claim(bench)
    for seconds in (0, 12):
        bench.pass_time(seconds)
    found = bench.get(f"/triages/{triage}")
    assert (found["state"], bench.job(lease.job)["state"]) == ("finished", "cancelled")
    assert (found["remedies_note"], claim(bench)) == ("The triage ended before a recipe had run.", None)


def test_triage_without_remedies_runs_none_and_gives_way_to_one_with_them(bench):
    triage = located(bench, remedies=False)
    study = claim(bench)
    assert not study.batch.known.awaits_ranking
    answer(bench, study, portable=PORTABLE, reduced_note="None.")
    bench.pass_time(0)
    found = bench.get(f"/triages/{triage}")
    assert (found["state"], found["remedies_note"]) == ("finished", "No remedy was sought.")
    assert bench.post(f"/results/{found['result']}/triage", {"remedies": False})["id"] == triage
    assert bench.post(f"/results/{found['result']}/triage")["id"] != triage
