from types import SimpleNamespace

import pytest

from hexrig.hunting.vetting import is_clear, is_confirmed
from hexrig.result import Verdict
from tests.hexrig.triage.test_conclusion import ACCURACY, diagnostic, experiments_of, result


def mismatch(check, sqnr_db, quantizer_sqnr_db=40):
    output = {"name": "output", "op": "a", "failed_checks": [check], "sqnr_db": sqnr_db}
    return result(accuracy=ACCURACY | {"outputs": [output], "quantizer_sqnr_db": quantizer_sqnr_db})


@pytest.mark.parametrize(
    ("failed", "precision", "expected"),
    [
        (mismatch("sqnr", 5), "8a8w", True),
        (mismatch("sqnr", 22), "8a8w", False),
        (mismatch("sqnr", 22), "fp16", True),
        (mismatch("sqnr", 33), "fp16", False),
        (mismatch("sqnr", 5, quantizer_sqnr_db=12), "8a8w", False),
        (mismatch("sqnr_float", 5), "8a8w", False),
        (mismatch("integers", 18), "fp16", False),
        (mismatch("shape", None), "fp16", True),
        (result("compile_error", stage="lower"), "fp16", True),
        (result("compile_error", stage="export"), "fp16", False),
        (result("compile_error", diagnostics=[diagnostic("lowering_error", "GuardOnDataDependentSymNode")]), "", False),
        (result("fallback"), "fp16", False),
    ],
)
def test_failure_is_clear_only_beyond_rounding_the_quantizer_and_the_exporter(failed, precision, expected):
    assert is_clear(failed, precision) == expected


@pytest.mark.parametrize(
    ("runs", "is_reduced", "expected"),
    [
        ([], True, True),
        (["repeat - same"], False, True),
        ([], False, False),
        (["repeat - gone"], True, False),
        (["kernels portable same"], True, False),
    ],
)
def test_failure_is_confirmed_once_it_has_shown_again_and_the_cpu_is_right(runs, is_reduced, expected):
    triage = SimpleNamespace(experiments=experiments_of(*runs), reduced=object() if is_reduced else None)
    assert is_confirmed(triage, Verdict.MISMATCH) == expected
