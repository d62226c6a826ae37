"""schemathesis against the API's own description, with something in every table."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hexrig_cli.embedded.serving import listen, serving
from tests.service.fixtures import ADMIN_TOKEN
from tests.waiting import PATIENCE_S
from tests.web import busy_lab

pytestmark = pytest.mark.real

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 6))
# One would send to an address that the fuzzer made up, and one waits as long as it is told.
LEFT_OUT = r"/webhooks/\{name\}/test|/wait$"


def test_no_request_gets_a_5xx(bench, tmp_path):
    busy = busy_lab.fill(bench)
    bench.restart(requests_per_s=0)
    known = {"job_id": busy.job, "serial": busy_lab.SERIAL, "name": "nightly", "result_id": busy.mismatch["id"]}
    # Half of the ids exist, so that requests get past the look-up.
    (tmp_path / "schemathesis.toml").write_text(
        "".join(f"[dictionaries.{name}]\nvalues = [{value!r}]\n" for name, value in known.items())
        + "[parameters]\n"
        + "".join(f'"path.{name}" = {{ dictionary = "{name}", probability = 0.5 }}\n' for name in known)
    )
    with listen("127.0.0.1", 0) as listener, serving(bench.service, listener, threading.Event()):
        command = [Path(sys.executable).with_name("schemathesis"), "run", "--checks=not_a_server_error", "--seed=1"]
        command += [f"http://127.0.0.1:{listener.getsockname()[1]}/openapi.json", f"--exclude-path-regex={LEFT_OUT}"]
        command += [f"--header=Authorization: Bearer {ADMIN_TOKEN}", "--phases=fuzzing", f"--max-examples={EXAMPLES}"]
        command += ["--suppress-health-check=all", "--generation-database=none", "--no-shrink"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert len(bench.get("/audit-log", limit=1000)["items"]) > 50
