"""Plays the agents of a few phones against the real service."""

from hexrig.observation import ExecuteObservation, Failure
from hexrig.toolchain import BUILD_ANDROID_FILES, sdk_android_files
from hexrig.work import CHECK_CELL
from tests.evidence import SIGNAL

SDK = "2.51.0"


class Rack:
    def __init__(self, bench, *serials):
        self.bench = bench
        self.phones = {serial: {"serial": serial, "soc": "SM8650"} for serial in serials}
        self.add_build("1.6.0")
        self.add_sdk(SDK)
        self.announce()

    def _stored(self, names, content):
        blob = self.bench.evidence.blob(content)
        assert self.bench.http.put(f"/artifacts/{blob.digest}", content=content).is_success
        return dict.fromkeys(names, blob.model_dump())

    def add_build(self, version, runner=b"a runner", names=BUILD_ANDROID_FILES):
        files = self._stored(names, runner)
        self.bench.post("/builds", {"name": version, "kind": "release", "source": version, "android_files": files})

    def add_sdk(self, version):
        self.bench.post("/sdks", {"version": version, "android_files": self._stored(sdk_android_files(75), b"library")})

    def announce(self):
        self.bench.post("/presence", {"name": "rack", "role": "agent", "phones": list(self.phones.values())})

    def pass_time(self, seconds):
        """With the agent there throughout."""
        self.bench.service.database.clock_offset_s += seconds
        self.announce()
        self.bench.pass_time(0)

    def submit(self, cells=1, **changes):
        """A job whose cells are compiled, and wait for a phone."""
        cases = [{"id": f"my/{n}", "op": "aten.relu.default", "args": [{"shape": [n + 1]}]} for n in range(cells)]
        job = self.bench.submit(**{"cases": cases, "run_on": "device"} | changes)
        self.bench.work()
        return job

    def claim(self, serial, holder="rack"):
        """A worker makes the known-good program, if this claim is the first to need it."""
        lease = self.bench.claim(holder, self.phones[serial])
        if lease is None and (proof := self.bench.claim()):
            self.bench.prove(proof)
            return self.claim(serial, holder)
        return lease

    def end(self, lease, observation):
        self.bench.report(lease, (lease.batch.executions[0].cell, observation))
        self.bench.release(lease)

    def check(self, serial, observation=None):
        """Its next lease must be a check."""
        lease = self.claim(serial)
        assert [each.cell for each in lease.batch.executions] == [CHECK_CELL]
        self.end(lease, observation or self.ran())
        return lease

    def remedy(self, serial):
        lease = self.claim(serial)
        self.bench.release(lease)
        return lease.batch.remedy

    def fail_checks(self, serial):
        remedies = []
        for _ in range(2):
            self.check(serial, self.fault())
            remedies.append(self.remedy(serial))
        self.check(serial, self.fault())
        return remedies

    def cells(self, serial):
        """Its next lease of cells, passing the checks before it."""
        while (lease := self.claim(serial)) and lease.batch.executions[0].cell == CHECK_CELL:
            self.end(lease, self.ran())
        return lease

    def run(self, serial, observation=None):
        """Run the first cell of its next lease, and return that cell."""
        lease = self.cells(serial)
        self.end(lease, observation or self.ran())
        return lease.batch.executions[0].cell

    def ran(self, output=SIGNAL, **changes):
        return self.bench.evidence.executed(output, **changes)

    def fault(self, lost_phone=False):
        failure = Failure(stage="execute", cause="lab", message="adb: the connection was lost")
        return ExecuteObservation(executor="virtual", failure=failure, lost_phone=lost_phone)

    def kill(self):
        return self.fault(lost_phone=True)

    def crash(self):
        return self.bench.evidence.failed("execute", "signal", "qnn_executor_runner was killed by SIGSEGV")

    def device(self, serial):
        return self.bench.get(f"/devices/{serial}")

    def state(self, serial):
        return self.device(serial)["state"]

    def verdicts(self, job):
        return [result["verdict"] for result in self.bench.results(job)]

    def runs(self, cell):
        attempts = self.bench.get(f"/results/{cell}/attempts")["items"]
        return [(each["serial"], each["outcome"]) for each in attempts if each["step"] == "execute"]

    def token(self, name, scope="submit"):
        return self.bench.token(scope, name=name)

    def submit_as(self, headers, **changes):
        request = {"cases": ["op/mul/scalar"], "precisions": ["fp16"], "sdks": [SDK], "run_on": "device"}
        job = self.bench.http.post("/jobs", json=request | changes, headers=headers).json()["id"]
        self.bench.work()
        return job
