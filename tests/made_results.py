"""Results made from a few facts, for tests of the rules."""

from hexrig.compare.change_rules import in_words, pair_of
from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.standing import Standing
from hexrig.result import Result, Verdict


def result(verdict="pass", sqnr_db=None, fused=None, cpu_ops=(), **changes):
    fields = {
        **dict.fromkeys(("job", "case", "case_digest", "summary"), "x"),
        "id": 1,
        "precision": "8a8w",
        "recipe": "8a8w",
        "options": {},
        "soc": "SM8650",
        "build": "1.6.0",
        "sdk": "2.51.0",
        "runtime_sdk": "2.51.0",
        "run_on": "emulator",
        "finished_at": 0,
        "rules_version": 1,
        "verdict": verdict,
        "signature": None if Verdict(verdict).is_good else verdict,
        "accuracy": sqnr_db and {"sqnr_db": sqnr_db, "sqnr_float_db": 30, "max_abs_error": 0},
        "fusions": [{"pattern": "conv+relu", "fused": fused, "expected": False}],
        "delegation": {"partitions": 1, "cpu_ops": cpu_ops},
    }
    return Result.model_validate(fields | changes)


def change_between(base, candidate, known_issues=(), fail_on_drift=False):
    before, after = (Standing.of(side) if side else None for side in (base, candidate))
    return in_words(pair_of(before, after, IssueMatcher(known_issues), fail_on_drift), base, candidate)
