"""The real service in this process, with the test in the place of its workers and agents."""

import shutil
from base64 import b64encode
from contextlib import closing, contextmanager
from functools import cache

import pytest
from fastapi.testclient import TestClient

from hexrig.runtime.settings import Settings
from hexrig.work import Lease, ProofReport, Report, StepReport
from hexrig_service.ops.periodic import move_on, tidy
from hexrig_service.service import Service
from hexrig_service.store.schema import metadata
from hexrig_web.app import create_app
from tests.evidence import SIGNAL, Evidence
from tests.servers.postgresql import PostgreSQL
from tests.servers.seaweedfs import SeaweedFS

__all__ = ["bench", "new_bench", "postgresql", "s3"]

DATABASES = ["sqlite", pytest.param("postgresql", marks=pytest.mark.real)]
# SQLite, with the artifacts in a bucket.
S3 = pytest.param("s3", marks=pytest.mark.real)
on_each_storage = pytest.mark.parametrize("bench", [*DATABASES, S3], indirect=True)
ADMIN_TOKEN = "admin-secret"
ENVIRONMENT = {"build_digest": "b" * 64, "pipeline_digest": "c" * 64, "host_cpu": "a cpu"}


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


class Bench:
    _router = None
    _first_engines = {}

    def __init__(self, home, database_url=None, **settings):
        self.evidence = Evidence()
        self._start(
            Settings(home=home, database_url=database_url, token=ADMIN_TOKEN, default_build="1.6.0", **settings)
        )

    def _start(self, settings, clock_offset_s=0):
        self.service = Service.open(settings)
        self.service.database.clock_offset_s = clock_offset_s
        # Compiling the statements anew for each test would take a third of its time.
        engine = self.service.database.engine
        first = Bench._first_engines.setdefault(engine.name, engine)
        engine.dialect, engine._compiled_cache = first.dialect, first._compiled_cache
        app = create_app(self.service)
        # Routes hold no state, and setting them up takes longer than most tests.
        app.router = Bench._router = Bench._router or app.router
        self.http = TestClient(app, headers=bearer(ADMIN_TOKEN))
        self.http.__enter__()

    def close(self):
        self.http.__exit__(None, None, None)
        self.service.close()

    def restart(self, after_s=0, **settings):
        self.close()
        self._start(self.service.settings.model_copy(update=settings), self.service.database.clock_offset_s + after_s)

    def token(self, *scopes, name="ci", **fields):
        """Its header."""
        return bearer(self.post("/tokens", {"name": name, "scopes": scopes, **fields})["secret"])

    def all_rows(self):
        with self.service.database.read() as tx:
            return {name: sorted(map(repr, tx.all(table.select()))) for name, table in metadata.tables.items()}

    def pass_time(self, seconds):
        self.service.database.clock_offset_s += seconds
        tidy(self.service, was_away=lambda: False)
        move_on(self.service)

    def get(self, path, **params):
        return self._ok(self.http.get(path, params=params or None)).json()

    def post(self, path, body=None):
        response = self._ok(self.http.post(path, json=body))
        return response.json() if response.content else None

    @staticmethod
    def _ok(response):
        assert response.is_success, response.text
        return response

    def submit(self, proven=True, **changes):
        """The id of a new job, of one cell unless told otherwise."""
        request = {"cases": ["op/mul/scalar"], "precisions": ["fp16"], "socs": ["SM8650"], "sdks": ["2.51.0"]}
        job = self.post("/jobs", request | changes)
        while proven and any(each["state"] == "unproven" for each in self.job(job["id"])["toolchains"]):
            self.prove(self.claim())
        return job["id"]

    def job(self, job_id):
        return self.get(f"/jobs/{job_id}")

    def results(self, job_id):
        return self.get(f"/jobs/{job_id}/results")["items"]

    def attempts(self, cell):
        return [(each["step"], each["outcome"]) for each in self.get(f"/results/{cell}/attempts")["items"]]

    def announce_worker(self, slots=1, name="worker"):
        self.post("/presence", {"name": name, "role": "worker", "slots": slots})

    def claim(self, holder="worker", phone=None, **facts):
        lease = self.post("/leases", {"holder": holder, "phone": phone, **facts})
        return lease and Lease.model_validate(lease)

    def send(self, lease, steps=(), proofs=()):
        """The response to a report of (cell, observation) pairs."""
        report = Report(
            token=lease.token,
            steps=[StepReport(cell=cell, observation=observation) for cell, observation in steps],
            proofs=proofs,
            artifacts={digest: b64encode(data) for digest, data in self.evidence.artifacts.items()},
        )
        return self.http.post(f"/leases/{lease.id}/reports", content=report.model_dump_json())

    def report(self, lease, *steps):
        self._ok(self.send(lease, steps))

    def release(self, lease, fault=None):
        self.post(f"/leases/{lease.id}/release", {"token": lease.token, "fault": fault})

    def reuse(self, lease, **changes):
        environment = ENVIRONMENT | {"token": lease.token, "sdk_digests": dict.fromkeys(lease.batch.sdks, "d" * 64)}
        return self.post(f"/leases/{lease.id}/reuse", environment | changes)["to_compile"]

    def prove(self, lease, failures=None, plain_check="agreed"):
        compiled = self.evidence.compiled().model_copy(update={"plain_check": plain_check})
        good = {"compiled": compiled, "executed": self.evidence.executed()}
        failures = failures or {}
        proofs = [
            ProofReport(sdk=sdk, **({"compiled": failures[sdk]} if sdk in failures else good))
            for sdk in lease.batch.sdks
        ]
        self._ok(self.send(lease, proofs=proofs))
        self.release(lease)

    def work(self, output=lambda target: SIGNAL, compiled=None, **facts):
        """Do all queued compile batches and proofs, as a worker would. A study is left unanswered."""
        while lease := self.claim(**facts):
            if lease.batch.kind == "proof":
                self.prove(lease)
            if lease.batch.kind in ("proof", "study"):
                continue
            to_compile = self.reuse(lease)
            for target in lease.batch.targets:
                if target.cell in to_compile:
                    observation = compiled or self.evidence.compiled()
                    self.report(lease, (target.cell, observation))
                    if target.emulate and not observation.failure:
                        self.report(lease, (target.cell, self.evidence.executed(output(target))))
            self.release(lease)


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with SeaweedFS() as server:
        yield server


@pytest.fixture(scope="session")
def new_bench(tmp_path_factory, request):
    """It copies a database that was migrated once, which takes longer than most tests."""

    @cache
    def empty(kind):
        home, server = tmp_path_factory.mktemp("empty-home"), _server(kind)
        name = server and server.new_database()
        Service.open(Settings(home=home, database_url=server and server.url(name))).close()
        return home, name

    def _server(kind):
        return request.getfixturevalue("postgresql") if kind == "postgresql" else None

    @contextmanager
    def new(kind):
        bucket = request.getfixturevalue("s3").new_settings() if kind == "s3" else {}
        kind = "sqlite" if bucket else kind
        (empty_home, template), server = empty(kind), _server(kind)
        home = shutil.copytree(empty_home, tmp_path_factory.mktemp("bench") / "home")
        name = server and server.new_database(like=template)
        with closing(Bench(home, server and server.url(name), **bucket)) as bench:
            assert bench.service.database.engine.dialect.name == kind
            yield bench
        if server:
            server.run(f"DROP DATABASE {name} WITH (FORCE)")

    return new


@pytest.fixture(params=DATABASES)
def bench(request, new_bench):
    with new_bench(request.param) as bench:
        yield bench
