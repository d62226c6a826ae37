import json
import os
import socket
import subprocess
import sys

import pytest

# The Hub's client reads its settings on import.
FETCH = """
import sys
from hexrig_workers.processes.hub_files import HubFiles
hub = HubFiles()
print(hub.fetch(sys.argv[1].encode()), "| lab:", bool(hub.fault))
"""


@pytest.mark.real
@pytest.mark.parametrize(
    ("wanted", "words", "is_labs"),
    [
        ({"repo_id": "a/b", "filename": "../../token"}, "no name of a file", False),
        ({"repo_id": "a/b", "filename": "x", "repo_type": "space"}, "only files of models", False),
        ({"repo_id": "a/b/c d", "filename": "x"}, "no name of a file", False),
        ({"repo_id": "a/b", "filename": "config.json"}, "from the Hub: ConnectError", True),
    ],
    ids=["upwards", "kind", "name", "unreachable"],
)
def test_file_that_is_not_fetched_has_its_reason_and_its_blame(tmp_path, wanted, words, is_labs):
    with socket.socket() as silent:
        # Bound and not listening, so it refuses.
        silent.bind(("127.0.0.1", 0))
        hub = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        command = [sys.executable, "-c", FETCH, json.dumps(wanted)]
        answer = subprocess.run(command, env=hub, capture_output=True, text=True, check=True).stdout
    assert (words in answer, f"lab: {is_labs}" in answer) == (True, True), answer


@pytest.mark.real
def test_file_comes_into_an_empty_cache_and_one_that_the_hub_lacks_is_no_fault(tmp_path):
    for name in ("config.json", "adapter_config.json"):
        command = [sys.executable, "-c", FETCH, json.dumps({"repo_id": "timm/resnet18.a1_in1k", "filename": name})]
        done = subprocess.run(command, env=os.environ | {"HF_HOME": str(tmp_path)}, capture_output=True, text=True)
        assert done.stdout.endswith("| lab: False\n"), done.stderr
    assert [path.name for path in tmp_path.glob("hub/*/snapshots/*/*")] == ["config.json"]


DAMAGE = """
import sys
from pathlib import Path
from hexrig_workers.processes.hub_files import HubFiles
from tests.damage import zero_some_bytes
hub, request = HubFiles(), sys.argv[1].encode()
hub.fetch(request)
(path,) = Path(sys.argv[2]).glob("hub/*/snapshots/*/*")
whole = path.read_bytes()
assert hub.remove_damaged() is None
zero_some_bytes(path)
assert hub.remove_damaged()
hub.fetch(request)
assert path.read_bytes() == whole
"""


@pytest.mark.real
@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_damaged_file_in_the_cache_is_the_labs_fault_and_is_fetched_again(tmp_path, name):
    wanted = json.dumps({"repo_id": "timm/resnet18.a1_in1k", "filename": name})
    environment = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    subprocess.run([sys.executable, "-c", DAMAGE, wanted, tmp_path], env=environment, check=True)
