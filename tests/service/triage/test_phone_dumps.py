"""A study's way from a worker to a phone and back."""

import pytest

from hexrig.abilities import TENSOR_DUMP, all_abilities
from hexrig.observation import TensorDump
from hexrig.toolchain import BACKEND, OWN_RUNNER
from hexrig.work import Lease
from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack
from tests.service.triage.test_triage import tell

ON_EMULATOR = {"nodes": [], "summary": "Nothing.", "threshold_db": 30}
TODAY = {"abilities": sorted(all_abilities())}


class DumpingRack(Rack):
    """Phones with hexrig's runner, and a triage whose study waits for the first of them."""

    def __init__(self, bench, abilities=None, own_runner=True, **request):
        self.says = {"abilities": sorted(abilities)} if abilities else TODAY
        super().__init__(bench, "A", "B")
        if own_runner:
            self.add_build("1.6.0", names=(OWN_RUNNER, BACKEND))
        self.submit()
        result = self.run("A", self.ran(-SIGNAL))
        self.check("A")
        self.triage = bench.post(f"/results/{result}/triage", {"only_locate": True} | request)["id"]
        blob = self._stored(["file"], b"a program that dumps")["file"]
        program = {"program": blob, "samples": [[]], "outputs": [], "intermediate_bytes": 4096, "legend": blob}
        lease = bench.claim()
        assert tell(bench, lease, location=ON_EMULATOR, dump_program=program) == 204
        bench.release(lease)
        self.dump = TensorDump(etdump=blob, intermediates=blob)

    def announce(self):
        self.bench.post("/presence", {"name": "rack", "role": "agent", "phones": [*self.phones.values()]} | self.says)

    def claim(self, serial, holder="rack"):
        claim = {"holder": holder, "phone": self.phones[serial]} | self.says
        lease = self.bench.post("/leases", claim)
        if lease is None and (proof := self.bench.claim()):
            self.bench.prove(proof)
            lease = self.bench.post("/leases", claim)
        return lease and Lease.model_validate(lease)

    def found(self):
        self.pass_time(0)
        self.pass_time(0)
        triage = self.bench.get(f"/triages/{self.triage}")
        return triage["state"], triage["location"]["summary"]


def test_failing_phone_dumps_and_only_a_worker_that_can_read_it_goes_on(bench):
    rack = DumpingRack(bench)
    assert (rack.claim("B"), rack.found()[1].endswith("A phone's tensors are still to come.")) == (None, True)
    lease = rack.claim("A")
    assert lease.batch.executions[0].intermediate_bytes == 4096
    rack.end(lease, rack.ran(dump=rack.dump, executor="device", serial="B"))
    assert bench.claim() is None
    study = Lease.model_validate(bench.post("/leases", {"holder": "worker"} | TODAY))
    dump = study.batch.known.phone_dump
    assert (dump.serial, dump.executor, dump.tensors, study.batch.known.is_located) == (
        "A",
        "virtual",
        rack.dump,
        False,
    )
    assert tell(bench, study, phone_dump=dump.model_copy(update={"serial": "B"})) in (400, 422)
    tell(bench, study, location=ON_EMULATOR | {"summary": "Found.", "serial": "A"})
    bench.release(study)
    assert rack.found() == ("finished", "Found.")


@pytest.mark.parametrize(
    ("lab", "reason"),
    [
        ({"own_runner": False}, "Only hexrig's runner dumps them"),
        ({"abilities": all_abilities() - {TENSOR_DUMP}}, "The agent rack needs an upgrade"),
    ],
)
def test_lab_that_cannot_dump_keeps_the_emulators_figures_and_says_why(bench, lab, reason):
    rack = DumpingRack(bench, **lab)
    assert rack.claim("A") is None
    state, summary = rack.found()
    assert (state, "figures are the emulator's" in summary, reason in summary) == ("finished", True, True)


@pytest.mark.parametrize(("ending", "runs"), [("fault", 3), ("kill", 1), ("crash", 1)])
def test_failed_dump_is_retried_only_after_a_lab_fault_and_blames_no_phone(bench, ending, runs):
    rack = DumpingRack(bench)
    for _ in range(runs):
        assert rack.found()[0] != "finished"
        rack.run("A", getattr(rack, ending)())
        assert rack.device("A")["is_check_due"]
    state, summary = rack.found()
    assert (state, "The run that dumps them failed on A" in summary, rack.state("A")) == ("finished", True, "ready")


def test_budget_counts_the_phones_time_and_its_end_stops_the_dump(bench):
    rack = DumpingRack(bench, budget_s=10)
    rack.pass_time(15)
    lease = rack.claim("A")
    for seconds in (0, 6, 6):
        rack.pass_time(seconds)
    assert rack.found() == (
        "finished",
        "Nothing. The HTP's figures are the emulator's. No phone's tensors were read. Its budget of 10 s was spent.",
    )
    assert bench.http.post(f"/leases/{lease.id}/heartbeat", json={"token": lease.token}).status_code == 410
