"""The lease state machine under any order of claims, reports, faults, silences, restarts and cancellations."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from hexrig_service.store.states import MAX_ATTEMPTS

SOCS = ["SM8550", "SM8650"]
PERIOD_S = 30
ANY = st.integers(0, 7)


class Leases(RuleBasedStateMachine):
    """The model: which leases are held, with which unreported steps, and which cells have ended."""

    def __init__(self, bench):
        super().__init__()
        self.bench = bench
        self.job = bench.submit(socs=SOCS, precisions=["fp16", "8a8w"], fresh=True)
        self.leases, self.held, self.faults, self.verdicts = [], {}, Counter(), {}
        self.is_cancelled = False

    def pick(self, number):
        return self.leases[-1 - number % len(self.leases)]

    def end(self, lease_id, is_fault):
        for cell, step in self.held.pop(lease_id, {}).items():
            self.faults[cell, step] += is_fault
            if self.faults[cell, step] == MAX_ATTEMPTS:
                self.verdicts[cell] = "infra_error"

    @rule()
    def claim(self):
        taken = {cell for steps in self.held.values() for cell in steps} | self.verdicts.keys()
        lease = self.bench.claim()
        assert (lease is None) == (self.is_cancelled or len(taken) == 2 * len(SOCS))
        if lease:
            cells = [each.cell for each in getattr(lease.batch, "targets", None) or lease.batch.executions]
            assert taken.isdisjoint(cells)
            assert len(cells) == 1 or not any(self.faults[cell, lease.batch.kind] for cell in cells)
            self.leases.append(lease)
            self.held[lease.id] = dict.fromkeys(cells, lease.batch.kind)

    @precondition(lambda self: self.leases)
    @rule(number=ANY, is_doubled=st.booleans())
    def report(self, number, is_doubled):
        lease, evidence = self.pick(number), self.bench.evidence
        if lease.id not in self.held:
            cell = (getattr(lease.batch, "targets", None) or lease.batch.executions)[0].cell
            assert self.bench.send(lease, [(cell, evidence.executed())]).status_code == 410
        elif steps := self.held[lease.id]:
            cell, step = next(iter(steps.items()))
            for _ in range(1 + is_doubled):
                self.bench.report(lease, (cell, evidence.compiled() if step == "compile" else evidence.executed()))
            if step == "compile":
                steps[cell] = "execute"
            else:
                self.verdicts[cell] = "pass"
                del steps[cell]

    @precondition(lambda self: self.leases)
    @rule(number=ANY, fault=st.sampled_from([None, "a fault"]))
    def release(self, number, fault):
        lease = self.pick(number)
        response = self.bench.http.post(f"/leases/{lease.id}/release", json={"token": lease.token, "fault": fault})
        assert response.is_success == (lease.id in self.held)
        self.end(lease.id, bool(fault))

    @precondition(lambda self: self.held)
    @rule(number=ANY, beats=st.booleans())
    def pass_a_period(self, number, beats):
        lease = self.pick(number)
        for _ in range(3):
            if beats:
                response = self.bench.http.post(f"/leases/{lease.id}/heartbeat", json={"token": lease.token})
                assert response.is_success == (lease.id in self.held)
            self.bench.announce_worker()
            self.bench.pass_time(PERIOD_S / 2.5)
        for lease_id in [each for each in self.held if not (beats and each == lease.id)]:
            self.end(lease_id, is_fault=True)

    @precondition(lambda self: self.held)
    @rule()
    def restart(self):
        self.bench.restart(after_s=10 * PERIOD_S)

    @precondition(lambda self: len(self.leases) > 3 and len(self.verdicts) < 2 * len(SOCS))
    @rule()
    def cancel(self):
        self.bench.post(f"/jobs/{self.job}/cancel")
        self.is_cancelled, self.held = True, {}

    @invariant()
    def each_ended_cell_has_one_result(self):
        assert [(each["id"], each["verdict"]) for each in self.bench.results(self.job)] == sorted(self.verdicts.items())

    def teardown(self):
        """Whatever came before, a sound worker ends the job."""
        self.work_to_the_end()
        job = self.bench.job(self.job)
        assert job["state"] == ("cancelled" if self.is_cancelled else "finished")
        assert self.is_cancelled or sum(job["verdicts"].values()) == job["cells"]

    def work_to_the_end(self):
        for lease in self.leases:
            self.bench.http.post(f"/leases/{lease.id}/release", json={"token": lease.token})
            self.end(lease.id, is_fault=False)
        while not self.is_cancelled and len(self.verdicts) < 2 * len(SOCS):
            self.claim()
            while self.held[self.leases[-1].id]:
                self.report(0, is_doubled=False)
            self.release(0, None)


@pytest.mark.real
def test_service_does_what_the_model_does(bench):
    options = settings(max_examples=15, stateful_step_count=30, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: Leases(bench), settings=options)
