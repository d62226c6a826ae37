import hashlib

from hexrig.result import Judgement
from hexrig_service.lab import toolchains
from tests.archives import wheel

WHEEL_NAME = "executorch-1.7.0a0-cp311-cp311-linux_x86_64.whl"


class Ci:
    def __init__(self, bench, name, scope="submit_code"):
        self._http = bench.http
        self._headers = bench.token(scope, name=name)

    def upload(self, data):
        digest = hashlib.sha256(data).hexdigest()
        self._http.put(f"/uploads/{digest}", content=data, headers=self._headers)
        return {"digest": digest, "size": len(data)}

    def post(self, path, body):
        return self._http.post(path, json=body, headers=self._headers).status_code

    def add(self, name="pr-1", data=b"a wheel", **fields):
        return self.post(
            "/builds",
            {"name": name, "kind": "wheel", "source": WHEEL_NAME, "wheel": self.upload(wheel({"content": data}))}
            | fields,
        )


def test_ci_adds_its_own_wheels_and_replaces_nothing_else(bench):
    ci, other, admin = Ci(bench, "ci"), Ci(bench, "other"), Ci(bench, "root", "admin")
    assert (ci.add(), admin.add("main"), ci.post("/toolchains", {"builds": ["pr-1"]})) == (204, 204, 202)
    before = bench.get("/inventory")
    refused = [
        other.add(data=b"another"),
        other.post("/toolchains", {"builds": ["pr-1"]}),
        ci.add("main", b"another"),
        ci.add("1.6.0"),
        ci.post("/toolchains", {}),
        ci.post("/builds", {"name": "env", "kind": "python", "source": "/opt/env/bin/python"}),
        ci.post("/sdks", {"version": "2.51.0", "root": "/opt/qairt"}),
        Ci(bench, "plain", "submit").add("pr-2"),
    ]
    assert refused == [403] * len(refused)
    misnamed = [ci.add("1.4.1"), ci.add(source="notes.txt"), ci.add(android_files={"other.so": ci.upload(b"x")})]
    assert (misnamed, bench.get("/inventory")) == ([422] * 3, before)

    job = bench.submit(builds=["pr-1"])
    assert (ci.add(), bench.job(job)["state"]) == (204, "queued")
    assert (ci.add(data=b"the next push"), bench.job(job)["reason"]) == (204, "The build pr-1 was replaced.")


def test_runner_from_another_commit_is_flagged_on_its_jobs(bench):
    ci = Ci(bench, "ci")
    files = {name: ci.upload(b"elf") for name in ("qnn_executor_runner", "libqnn_executorch_backend.so")}
    compiled = bench.evidence.compiled()
    facts = compiled.toolchain.model_copy(update={"executorch_commit": "abcdef0123456789"})
    ci.add()
    job = bench.submit(proven=False, builds=["pr-1"])
    lease = bench.claim()
    proof = {
        "sdk": "2.51.0",
        "compiled": bench.evidence.compiled(toolchain=facts),
        "executed": bench.evidence.executed(),
    }
    assert bench.send(lease, proofs=[proof]).is_success

    def warning(**runner):
        assert ci.add(**runner) == 204
        return bench.job(job)["toolchains"][0]["warning"]

    assert warning() is warning(android_files=files, runner_commit="ABCDEF0") is None
    assert "from the commit 1234567, and its ExecuTorch from the commit abcdef0123" in warning(
        android_files=files, runner_commit="1234567"
    )
    assert "from an unknown commit" in warning(android_files=files)

    with bench.service.database.read() as tx:
        flagged = toolchains.flagged(tx, Judgement(verdict="pass", summary="", rules_version=1), "pr-1", "2.51.0")
    assert [(each.kind, each.severity) for each in flagged.diagnostics] == [("runner_commit", "warning")]
