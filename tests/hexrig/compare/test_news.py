from datetime import UTC, datetime

from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.news import CALM_SWEEPS, SHOWN_CELLS, Memory, NewsDesk, Row, Run
from hexrig.known_issue import StoredIssue
from hexrig.reports.slack import slack_message
from hexrig.result import Result, Verdict
from hexrig.sweep import NewsCell, NewsItem, Sweep, headline
from hexrig.webhook import Event

OLD, MIDDLE, NEW = "2.47.0", "2.50.40", "2.51.0"
ISSUE = StoredIssue(
    reason="Scalars", cases=["x"], signatures=["mismatch*"], id=1, author="a", created_at=datetime.now(UTC)
)
CELL = {"precision": "8a8w", "recipe": "8a8w", "options": {}, "soc": "SM8650", "build": "1.6.0", "run_on": "emulator"}


class Nights:
    """An outcome is a verdict, a passing SQNR, a result's fields, or a pair of those: a run and its rerun."""

    def __init__(self):
        self.memory, self.results = Memory(), {}

    def _result(self, case, sdk, outcome):
        if isinstance(outcome, str):
            outcome = {"verdict": outcome}
        elif not isinstance(outcome, dict):
            outcome = {"verdict": "pass", "accuracy": {"sqnr_db": outcome, "sqnr_float_db": 30, "max_abs_error": 0}}
        signature = None if Verdict(outcome["verdict"]).is_good else outcome["verdict"]
        fields = {"id": len(self.results) + 1, "job": "j", "case": case, "case_digest": "d", "signature": signature}
        fields |= {"sdk": sdk, "runtime_sdk": sdk, "summary": "Why.", "finished_at": 0, "rules_version": 1}
        self.results[fields["id"]] = Result.model_validate(CELL | fields | outcome)
        return self.results[fields["id"]]

    def __call__(self, outcomes, cases=("x",), left_out=(), issues=()):
        self.desk, seen = NewsDesk(left_out, IssueMatcher(issues)), dict(self.memory.rows)
        for row in sorted(seen.keys() | {Row(case, "8a8w", "SM8650", "emulator") for case in cases}):
            runs = []
            for sdk, outcome in outcomes.items() if row.case in cases else ():
                both = [
                    self._result(row.case, sdk, each) for each in (outcome if type(outcome) is tuple else [outcome])
                ]
                runs.append(Run(both[0], both[-1]))
            self.desk.take(row, runs, seen.get(row, ()), self.results)
        self.memory = Memory.model_validate_json(Memory(rows=self.desk.rows).model_dump_json())
        self.problems = [item.summary for item in self.desk.news() if item.kind == "problem"]
        return [(item.kind, item.cells[0].base_sdk, item.cells[0].sdk) for item in self.desk.news() if item.cells]


def test_regression_and_its_fix_are_each_told_once():
    night = Nights()
    told = [night({NEW: verdict}) for verdict in ("pass", "mismatch", "mismatch", "pass", "pass")]
    assert told == [[], [("regressed", NEW, NEW)], [], [("fixed", NEW, NEW)], []]


def test_difference_between_sdks_is_counted_each_night_and_told_once():
    night, outcomes = Nights(), {OLD: "mismatch", MIDDLE: 53, NEW: 47}
    assert night(outcomes) == [("failing", None, OLD), ("fixed", OLD, MIDDLE), ("drifted", MIDDLE, NEW)]
    assert night(outcomes) == []
    assert [each.changes for each in night.desk.between_sdks()] == [{"fixed": 1}, {"drifted": 1}]


def test_regression_on_the_older_sdk_is_no_fix_on_the_newer():
    night = Nights()
    night({OLD: "pass", NEW: "pass"})
    assert night({OLD: "mismatch", NEW: "pass"}) == [("regressed", OLD, OLD)]


def test_older_sdk_that_joins_is_compared_with_the_one_above():
    night = Nights()
    night({NEW: "mismatch"})
    assert night({OLD: "pass", NEW: "mismatch"}) == [("regressed", OLD, NEW)]


def test_latest_that_moves_on_is_compared_with_the_sdk_before_even_after_a_lost_night():
    night = Nights()
    night({MIDDLE: "pass"})
    assert night({NEW: "infra_error"}) == [("missing", None, NEW)]
    assert night({NEW: "mismatch"}) == [("regressed", MIDDLE, NEW)]


def test_same_failure_on_a_new_sdk_is_old_news():
    night = Nights()
    night({MIDDLE: "mismatch"})
    assert night({NEW: "mismatch"}) == []


def test_nights_without_an_answer_are_told_once_and_hide_no_regression():
    night = Nights()
    told = [night({NEW: verdict}) for verdict in ("pass", "infra_error", "infra_error", "run_error")]
    assert told == [[], [("missing", None, NEW)], [], [("regressed", NEW, NEW)]]


def test_target_on_which_nothing_was_tested_is_a_problem_every_night():
    night = Nights()
    for still_missing in (0, 1, 1):
        night({OLD: "pass", NEW: "infra_error"})
        assert night.problems == [f"Nothing was tested on SM8650 with SDK {NEW} (emulator): no answer for 1 cell. Why."]
        assert night.desk.still_missing == still_missing
    night({OLD: "invalid", NEW: "infra_error"})
    assert night.problems == ["Nothing was tested: no answer for 2 cells. Why."]
    night({OLD: "pass", NEW: ("mismatch", "infra_error")})
    assert night.problems == []


def test_sdk_that_was_left_out_for_a_night_is_remembered():
    night = Nights()
    night({OLD: "mismatch", NEW: "pass"})
    assert [night({NEW: "pass"}, left_out=[OLD]), night({OLD: "mismatch", NEW: "pass"})] == [[], []]


def test_case_that_leaves_the_sweep_is_told_once():
    night = Nights()
    night({NEW: "pass"}, cases=["x", "y"])
    assert [night({NEW: "pass"}), night({NEW: "pass"})] == [[("missing", None, NEW)], []]


def test_only_new_failures_without_a_rerun_want_one():
    night = Nights()
    night({OLD: "mismatch", MIDDLE: "pass", NEW: "pass"})
    night({OLD: "mismatch", MIDDLE: ("mismatch", "mismatch"), NEW: "fallback"})
    assert [night.results[each].sdk for each in night.desk.unconfirmed] == [NEW]


def test_failure_that_does_not_repeat_is_flaky_and_told_again_only_after_a_calm():
    night, flake = Nights(), {NEW: ("mismatch", "pass")}
    night({NEW: "pass"})
    assert [night(flake), night({NEW: "pass"}), night(flake)] == [[("flaky", None, NEW)], [], []]
    assert not any(night({NEW: "pass"}) for _ in range(CALM_SWEEPS))
    assert night(flake) == [("flaky", None, NEW)]


def test_failure_whose_rerun_is_lost_stays_unconfirmed():
    night = Nights()
    night({NEW: "pass"})
    assert night({NEW: ("mismatch", "infra_error")}) == [("missing", None, NEW)]
    assert night({NEW: ("mismatch", "mismatch")}) == [("regressed", NEW, NEW)]


def test_known_issue_is_silent_until_it_passes_or_stops_covering():
    covered = {"verdict": "mismatch", "known_issue": ISSUE}
    night = Nights()
    assert night({OLD: covered}, issues=[ISSUE]) == []
    assert night({OLD: covered, NEW: "pass"}, issues=[ISSUE]) == [("known_issue_passes", OLD, NEW)]
    assert night({OLD: covered, NEW: {"verdict": "pass", "passes_despite": ISSUE}}, issues=[ISSUE]) == []
    assert [night({OLD: "mismatch", NEW: "pass"}) for _ in range(2)] == [[("failing", None, OLD)], []]


def test_one_cause_is_one_item():
    night, cases = Nights(), [f"case-{n}" for n in range(30)]
    night({NEW: "pass"}, cases)
    night({NEW: "compile_error"}, cases)
    (item,) = night.desk.news()
    assert (item.count, len(item.cells), headline([item])) == (30, SHOWN_CELLS, "30 regressed")


def test_slack_message_keeps_users_text_plain_and_within_limits():
    cell = NewsCell(case="a*b*", recipe="fp16", soc="SM8650", sdk=NEW, run_on="emulator")
    item = NewsItem(kind="regressed", summary="<!channel> & " + "x" * 9000, count=99, cells=(cell,) * 20)
    fields = {"trigger": "cron", "state": "finished", "build": "1.6.0", "started_at": 0, "headline": "99 regressed"}
    sweep = Sweep(id=7, schedule="nightly", news=(item,) * 100, **fields)
    *plain, link = slack_message(Event(event="news", delivery="d", url="https://rig.example/7", sweep=sweep)).blocks
    assert len(plain) < 50
    assert all(block["text"]["type"] == "plain_text" and len(block["text"]["text"]) <= 3000 for block in plain)
    assert plain[1]["text"]["text"].startswith("99 regressed: &lt;!channel&gt; &amp; x")
    assert (plain[-1]["text"]["text"], link["text"]["text"]) == (
        "… and 88 more.",
        "<https://rig.example/7|Open the sweep>",
    )
