"""Makes up judgements about as large and as varied as a sweep's. They are for timing, and say nothing of any op."""

from random import Random

from hexrig.result import Judgement, Verdict

FAILURES = (Verdict.MISMATCH, Verdict.FALLBACK, Verdict.COMPILE_ERROR, Verdict.UNFUSED, Verdict.RUN_ERROR)
PASSING, FAILING = 200, 60
SHARE_FAILING = 0.08
SHARE_CHANGED_BY_AN_SDK = 0.03


def judgements() -> list[Judgement]:
    """Gives `PASSING` judgements that pass, and then `FAILING` that fail, each with a cause of its own."""
    draw = Random(0)
    verdicts = [Verdict.PASS] * PASSING + [FAILURES[n % len(FAILURES)] for n in range(FAILING)]
    return [_judgement(verdict, n, draw) for n, verdict in enumerate(verdicts)]


def choices(cells: int, sdks: int) -> list[list[int]]:
    """Gives, for each SDK, the index of the judgement that each cell gets. A few change from one SDK to the next."""
    draw = Random(0)

    def one() -> int:
        return PASSING + draw.randrange(FAILING) if draw.random() < SHARE_FAILING else draw.randrange(PASSING)

    by_sdk = [[one() for _ in range(cells)]]
    while len(by_sdk) < sdks:
        by_sdk.append([one() if draw.random() < SHARE_CHANGED_BY_AN_SDK else old for old in by_sdk[-1]])
    return by_sdk


def _judgement(verdict: Verdict, number: int, draw: Random) -> Judgement:
    sqnr_db = draw.uniform(2, 25) if verdict is Verdict.MISMATCH else draw.uniform(40, 75)
    figures = {"sqnr_db": sqnr_db, "sqnr_float_db": sqnr_db - 4, "max_abs_error": draw.random() / 50}
    histogram = {"unit": "steps", "edges": [0, 1, 2, 4, 8, 16], "counts": [draw.randrange(4096) for _ in range(6)]}
    output = figures | {"name": "output", "op": "aten.mul.Tensor", "cosine": draw.random(), "histogram": histogram}
    cpu_ops = ["aten.sort.default"] if verdict is Verdict.FALLBACK else []
    fusion = {"pattern": "conv+relu", "fused": verdict is not Verdict.UNFUSED, "expected": True, "nodes": ["a", "b"]}
    diagnostic = {"kind": "made_up", "blame": "program", "message": "Made up.", "signature": f"made_up:{number}"}
    fields = {
        "verdict": verdict,
        "summary": f"A made-up {verdict}, number {number}.",
        "rules_version": 1,
        "signature": None if verdict.is_good else f"{verdict}:made_up:{number}",
        "diagnostics": [] if verdict.is_good else [diagnostic],
        "executorch": "1.6.0",
        "executorch_commit": "0" * 40,
    }
    if verdict is not Verdict.COMPILE_ERROR:
        fields |= {
            "executor": "emulator",
            "delegation": {"partitions": 1, "cpu_ops": cpu_ops},
            "fusions": [fusion] if verdict is Verdict.UNFUSED or number % 5 == 0 else [],
            "program_bytes": draw.randrange(40_000, 90_000),
            "accuracy": None if verdict is Verdict.RUN_ERROR else figures | {"outputs": [output]},
        }
    return Judgement.model_validate(fields)
