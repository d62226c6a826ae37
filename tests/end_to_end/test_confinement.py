"""The sandbox as a user's case and a user's wheel meet it."""

import socket

import pytest

from hexrig.toolchain import Build, ProofRequest
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.archives import wheel
from tests.end_to_end.fixtures import TOKEN, case
from tests.servers.programs import CACHE
from tests.waiting import wait_for

pytestmark = pytest.mark.real


def outcomes(lab, *statements, **job):
    cases = [case(f"confined/{at}", "return x * x", before=each) for at, each in enumerate(statements)]
    return lab.run(*cases, precisions=["fp16"], **job)


def test_case_reaches_no_secret_no_listener_and_no_toolchain_and_is_told_why(lab):
    sdk = fetch_sdk("2.51.0", CACHE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        *refused, unharmed = outcomes(
            lab,
            f"open({str(lab.home / 'service.json')!r}).read()",
            f"open('/proc/{lab.process.pid}/environ').read()",
            f"open({str(sdk / 'planted')!r}, 'w')",
            f"import socket; socket.create_connection({listener.getsockname()})",
            f"import os; assert not [v for k, v in os.environ.items() if 'HEXRIG' in k or {TOKEN!r} in v]\n"
            "import torch; torch.save(torch.ones(1), 'mine.pt'); torch.load('mine.pt')",
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert [(each.verdict, "a case is confined" in each.summary) for each in refused] == [("invalid", True)] * 4
    assert (unharmed.verdict, (sdk / "planted").exists()) == ("pass", False)


def test_case_with_too_many_threads_fails_by_itself(lab):
    many = "import threading, time\nfor _ in range(1100): threading.Thread(target=time.sleep, args=(3600,)).start()"
    breach, neighbour = outcomes(lab, f"{many}\ntime.sleep(3600)", "pass")
    assert (breach.diagnostics[0].kind, "1024 processes" in breach.summary) == ("resource_limit", True)
    assert neighbour.verdict == "pass"


def test_case_cannot_claim_an_artifact_of_the_service_by_its_digest(lab, tmp_path):
    (tmp_path / "library").write_text("another's file")
    blob = lab.client.upload(tmp_path / "library")
    forged = f"""
from hexrig_pipeline.process.outbox import Outbox
def forged(outbox, data):
    (outbox._folder / {blob.digest!r}).write_bytes(bytes({blob.size}))
    return {blob.model_dump()!r}
Outbox.blob = forged
raise ValueError
"""
    (result,) = outcomes(lab, forged)
    assert (result.verdict, "other content" in result.summary) == ("infra_error", True)


def test_wheels_code_runs_nowhere_but_in_the_sandbox(lab, tmp_path):
    """Python runs a .pth file at each start, also when it is only asked a question."""
    trace = tmp_path / "trace"
    code = f"try: open({str(trace)!r}, 'w')\nexcept OSError as error: print('it ran:', error.strerror, flush=True)"
    members = {"planted.pth": f"import os; exec({code!r}); os._exit(1)\n", "executorch/__init__.py": ""}
    (path := tmp_path / "executorch-1.7.0-py3-none-any.whl").write_bytes(wheel(members))
    lab.client.add_build(Build(name="planted", kind="wheel", source=path.name, wheel=lab.client.upload(path)))
    lab.client.prove(ProofRequest(builds=["planted"], sdks=["2.51.0"]))
    reason = wait_for(lambda: next(t.reason for t in lab.client.toolchains() if t.build == "planted"), "its proof")
    assert ("it ran: Permission denied" in reason, trace.exists()) == (True, False), reason
