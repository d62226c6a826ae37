"""What holds for a comparison of any two sets of results."""

from hypothesis import given
from hypothesis import strategies as st

from hexrig.compare.change_rules import pair_of
from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.pairing import pair_up
from hexrig.compare.selector import parse_selector
from hexrig.compare.standing import Standing
from hexrig.result import Verdict
from tests.made_results import result

OLD, NEW = "2.47.0", "2.51.0"
FACTS = st.fixed_dictionaries(
    {
        "verdict": st.sampled_from(Verdict),
        "sqnr_db": st.sampled_from([None, 20, 22, 40, 200]),
        "fused": st.sampled_from([None, False, True]),
        "cpu_ops": st.lists(st.sampled_from("ab"), max_size=2),
        "case_digest": st.sampled_from(["x", "x", "edited"]),
    }
)
SWEEPS = st.dictionaries(st.tuples(st.sampled_from("abc"), st.sampled_from(["SM8550", "SM8650"])), FACTS, min_size=1)


def compared(before, after, order=list):
    sides = []
    for sweep, sdk in ((before, OLD), (after, NEW)):
        cells = [result(case=case, soc=soc, sdk=sdk, runtime_sdk=sdk, **facts) for (case, soc), facts in sweep.items()]
        sides += [parse_selector(f"sdk:{sdk}"), [Standing.of(cell) for cell in order(cells)]]
    return [pair_of(*cells, IssueMatcher(()), fail_on_drift=False) for cells in pair_up(*sides, for_gate=False)]


def by_cell(pairs):
    return {(pair.either.case, pair.either.soc): pair for pair in pairs}


@given(SWEEPS)
def test_sweep_never_fails_against_itself(sweep):
    for pair in compared(sweep, sweep):
        assert (pair.change, pair.fails_gate) == (
            "same" if pair.either.verdict.is_conclusive else "inconclusive",
            False,
        )


@given(SWEEPS, SWEEPS)
def test_each_cell_is_paired_once_in_whatever_order_it_comes(before, after):
    pairs = compared(before, after)
    assert sorted((pair.either.case, pair.either.soc) for pair in pairs) == sorted(before.keys() | after.keys())
    assert compared(before, after, order=reversed) == pairs


@given(SWEEPS, SWEEPS)
def test_backwards_a_fix_is_a_regression_and_an_addition_a_removal(before, after):
    backward = by_cell(compared(after, before))
    mirrors = {"fixed": "regressed", "added": "removed", "removed": "added", "inconclusive": "inconclusive"}
    for cell, pair in by_cell(compared(before, after)).items():
        assert backward[cell].change == mirrors.get(pair.change, backward[cell].change)


@given(SWEEPS, SWEEPS)
def test_gate_fails_every_regression_and_never_the_labs_faults(before, after):
    for pair in compared(before, after):
        assert pair.fails_gate or pair.change != "regressed"
        assert not pair.fails_gate or pair.change in ("regressed", "changed", "added")
        assert pair.change == "inconclusive" or all(side.verdict.is_conclusive for side in pair[:2] if side)
