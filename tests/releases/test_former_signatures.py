"""A known issue that names a signature of release 0.1.0 still matches its fault."""

import json

import pytest

from hexrig.judging.diagnosis import diagnose_failure, former_signature
from hexrig.judging.diagnosis.first_release import LATER_PHRASES
from hexrig.judging.diagnosis.rules import RULES
from hexrig.observation import Failure
from tests.releases.sources import ROOT, first_release

pytestmark = pytest.mark.real

LOGS = sorted(path for path in (ROOT / "tests/hexrig/judging/diagnosis/logs").rglob("*") if path.suffix == ".log")
FAILURES = [
    {"stage": "lower", "cause": "exception", "message": "RuntimeError: Failed to initialize QNN backend"},
    {"stage": "execute", "cause": "exception", "message": "RuntimeError: method->execute() failed with error 0x1"},
    {"stage": "execute", "cause": "signal", "message": "killed by SIGABRT"},
]
ASK = """
import json, sys
from hexrig.diagnosis import diagnose_failure
from hexrig.diagnosis.rules import RULES
from hexrig.observation import Failure
logs = [open(path, errors="replace").read() for path in sys.argv[2:]]
signatures = [diagnose_failure(Failure(**each), log)[0].signature for each in json.loads(sys.argv[1]) for log in logs]
print(json.dumps([[phrase for rule in RULES for phrase in rule.phrases], signatures]))
"""


def test_former_signatures_are_those_that_the_first_release_gives(tmp_path):
    done = first_release(tmp_path).run("-c", ASK, json.dumps(FAILURES), *LOGS)
    assert done.returncode == 0, done.stderr
    phrases, signatures = json.loads(done.stdout)
    assert [phrase for rule in RULES for phrase in rule.phrases if phrase not in LATER_PHRASES] == phrases

    failed = [(Failure(**each), path.read_text(errors="replace")) for each in FAILURES for path in LOGS]
    assert [former_signature(*each) for each in failed] == signatures
    assert [diagnose_failure(*each)[0].signature for each in failed] != signatures
