"""The repro's script, as far as it can be checked without an SDK. The end-to-end tests of triage run it."""

import ast
import subprocess
import sys

from hexrig.observation import TensorType
from hexrig.recipe import Recipe
from hexrig_service.triage.repro import SCRIPT
from hexrig_service.triage.repro_settings import Limits, OutputLimits, ReproSettings


def test_script_declares_the_fields_that_the_service_writes():
    classes = [node for node in ast.parse(SCRIPT.read_bytes()).body if isinstance(node, ast.ClassDef)]
    declared = {
        each.name: {field.target.id for field in each.body if isinstance(field, ast.AnnAssign)}
        for each in classes
        if ast.unparse(each.bases) == "TypedDict"
    }
    records = {"Settings": ReproSettings} | {each.__name__: each for each in (Recipe, TensorType, Limits, OutputLimits)}
    assert declared == {name: set(record.model_fields) for name, record in records.items()}


def test_script_without_an_sdk_says_so_before_it_imports_executorch():
    # -S leaves out all installed packages.
    done = subprocess.run([sys.executable, "-S", SCRIPT], env={}, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "Set QNN_SDK_ROOT and LD_LIBRARY_PATH first, as REPORT.md says.\n")
