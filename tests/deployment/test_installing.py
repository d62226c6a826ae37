"""hexrig as it is installed: from a wheel, and from a git address, each into a new environment outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys

import httpx
import pytest
from uv import find_uv_bin

from hexrig_runner import SOURCE
from tests.deployment.compose import ROOT
from tests.servers.programs import CACHE
from tests.waiting import PATIENCE_S

pytestmark = pytest.mark.real

TOKEN = "installed-secret"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(folder):
    run(find_uv_bin(), "build", "--wheel", "--out-dir", folder / "dist", ROOT)
    return next(folder.glob("dist/*.whl"))


def from_git(folder):
    """Of the files as they are now, so that the test need not wait for a commit."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file() and not name.startswith("tests/"):
            (folder / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "clone" / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*identity, "commit", "--message=test"]):
        run("git", *command, cwd=folder / "clone")
    return f"git+file://{folder}/clone"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_installed_hexrig_runs_a_job_and_shows_it(source, tmp_path):
    python, hexrig = tmp_path / "env/bin/python", tmp_path / "env/bin/hexrig"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    run(find_uv_bin(), "pip", "install", "--python", python, "-c", ROOT / "constraints.txt", source(tmp_path))
    shutil.rmtree(tmp_path / "clone", ignore_errors=True)
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    shipped = tmp_path.glob("env/lib/*/site-packages/hexrig_runner/source/*")
    assert {path.name for path in shipped} == {path.name for path in SOURCE.iterdir()}
    own = {"HEXRIG_CACHE": str(CACHE), "HEXRIG_TOKEN": TOKEN}
    there = {"cwd": tmp_path, "env": {name: os.environ[name] for name in os.environ if name != "PYTHONPATH"} | own}

    with subprocess.Popen([hexrig, "up", "--port", "0"], stdout=subprocess.PIPE, text=True, **there) as up:
        try:
            url = next(match[1] for line in up.stdout if (match := re.search(r"API +(\S+)", line)))
            # Left to itself it would install ExecuTorch, as the test of another release does.
            run(hexrig, "toolchain", "add", "--python", sys.executable, "--name", "mine", "--sdk", "2.51.0", **there)
            cases = ("op/mul/same-shape", "report/mean-dim-none")
            run(hexrig, "run", *cases, "--build", "mine", "--precision", "8a8w", "--json", "out.json", **there)
            written = json.loads((tmp_path / "out.json").read_text())
            assert [(each["verdict"], each["executor"]) for each in written["results"]] == [("pass", "emulator")] * 2
            job, result = written["job"]["id"], written["results"][0]["id"]
            paths = ["/", f"/ui/jobs/{job}", f"/ui/results/{result}", "/ui/style.css", "/docs"]
            paths += [f"/results/{result}/repro.zip", f"/compare/report?base=job:{job}&candidate=job:{job}&format=html"]
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=PATIENCE_S) as http:
                assert [path for path in paths if not http.get(path).is_success] == []
        finally:
            up.terminate()
