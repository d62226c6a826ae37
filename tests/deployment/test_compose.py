"""docker-compose.yml, as Compose reads it and as its own commands run."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from hexrig.access import TokenRequest
from tests.chaos.service_campaign import REQUEST, deployed, run_campaign
from tests.deployment.compose import ROOT, SECRETS, compose_config

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("compose"), ("worker",)) as scene:
        yield scene


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    done = compose_config({name: "x" for name in SECRETS if name != missing})
    assert (done.returncode != 0, missing in done.stderr) == (True, True)


def test_only_the_api_is_published_nothing_is_root_and_workers_have_no_way_to_the_state(scene):
    services, secrets = scene.deployment.services, scene.deployment.variables
    assert [name for name, each in services.items() if "ports" in each] == ["api"]
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["migrate"]
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", (ROOT / "Dockerfile").read_text(), re.M | re.S))
    for name, each in services.items():
        user = each.get("user") or re.findall(r"^USER (\w+)", stages[each["build"]["target"]], re.M)[-1]
        assert (user != "root", each["cap_drop"], "privileged" in each, "container_name" in each) == (
            *(True, ["ALL"], False, False),
        ), name
    for name in ("worker", "agent"):
        text = json.dumps(services[name])
        assert services[name]["networks"].keys().isdisjoint(services["postgres"]["networks"])
        assert not any(secrets[secret] in text for secret in ("POSTGRES_PASSWORD", "HEXRIG_TOKEN"))
        assert "data" not in [volume.get("source") for volume in services[name]["volumes"]]


def test_two_apis_serve_one_lab_whose_parts_are_healthy_and_log_its_cells(scene):
    deployment = scene.deployment
    deployment.start("api-2")
    with deployment.client_of("api-2") as second, ThreadPoolExecutor(4) as pool:
        jobs = set(pool.map(lambda client: client.submit(REQUEST, "one key").id, [deployment.client, second] * 2))
        (job,) = jobs
        assert second.wait(job).verdicts == {"pass": 2, "mismatch": 2}
        token = deployment.client.create_token(TokenRequest(name="prometheus", scopes=["read"])).secret
        scraped = httpx.get(f"{second.url}/metrics", headers={"Authorization": f"Bearer {token}"}).text
        assert ("hexrig_worker_slots 1.0" in scraped, "hexrig_scheduler_up 1.0" in scraped) == (True, True)
        cells = {result.id for result in second.results(job)}
    deployment.kill("api-2")
    deployment.wait_until_healthy("postgres", "redis", "api", "scheduler", "worker")
    for name in ("api", "worker"):
        lines = [json.loads(line) for line in deployment.log(name).read_text().splitlines()]
        assert {line["cell"] for line in lines if line.get("job") == job and "cell" in line} == cells, name
    assert not deployment.is_healthy("scheduler-2")


def test_operators_commands_work_beside_the_running_service(scene, tmp_path):
    deployment = scene.deployment
    assert re.match(r"Copied [\d,]+ rows", deployment.run("scheduler", "data", "backup", tmp_path / "backup"))
    assert deployment.run("scheduler", "data", "prune", "--dry-run").startswith("Would free 0 artifacts")
    deployment.run("api", "token", "create", "ci", "--scope", "submit", "--expires-in", "90d")
    assert "ci, for submit" in deployment.run("api", "audit")


def test_no_fault_of_a_part_loses_a_job_or_doubles_a_result(scene):
    tally = run_campaign(scene, rounds=1, seed=1)
    assert tally.problems() == [], tally
