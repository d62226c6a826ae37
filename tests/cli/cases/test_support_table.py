from datetime import UTC, datetime
from itertools import product

from hexrig.result import Result
from hexrig_cli.cases.support_table import failure_table, support_table


def results(case, verdicts, day=1):
    """One letter for each of 8a8w and fp16 on 2.9 and 2.10: pass, fallback, mismatch, or a dot for no result."""
    names = {"p": "pass", "f": "fallback", "m": "mismatch"}
    place = {"soc": "SM8650", "build": "1.6.0", "run_on": "emulator", "finished_at": datetime(2026, 1, day, tzinfo=UTC)}
    return [
        Result.model_construct(case=case, recipe=recipe, sdk=sdk, verdict=names[letter], **place)
        for (recipe, sdk), letter in zip(product(["8a8w", "fp16"], ["2.9", "2.10"]), verdicts, strict=True)
        if letter in names
    ]


def test_counts_have_a_column_for_what_varies_and_take_the_later_result():
    table = support_table(
        results("op/add/a", "p.p.", day=2) + results("op/add/a", "m.m.") + results("op/cat/a", "f...")
    )
    assert table.splitlines() == [
        "| SM8650, SDK 2.9, build 1.6.0, run on emulator | 8a8w | fp16 |",
        "| --- | --- | --- |",
        "| **all** | 1 pass, 1 fallback | 1 pass |",
        "| op/add | 1 pass | 1 pass |",
        "| op/cat | 1 fallback | not run |",
    ]


def test_a_failing_case_is_named_with_just_what_sets_its_cells_apart():
    cases = {"add/a": "ffff", "add/b": "mmpp", "add/c": "pmpm", "add/d": "pppp", "cat/a": "mppp", "cat/b": "fppf"}
    cases |= {"erf/a": "ppff", "erf/b": "ppff", "relu/a": "pppp", "relu/b": "pppp"}
    table = failure_table([result for case, verdicts in cases.items() for result in results(f"op/{case}", verdicts)])
    assert table.splitlines()[4:] == [
        "| op | cases | fallback | mismatch |",
        "| --- | --- | --- | --- |",
        "| op/add | 4 | a | b (8a8w), c (SDK 2.10) |",
        "| op/cat | 2 | b (8a8w, SDK 2.9; fp16, SDK 2.10) | a (8a8w, SDK 2.9) |",
        "| op/erf | 2 | **all** (fp16) |  |",
        "",
        "No case fails of: op/relu (2).",
    ]
