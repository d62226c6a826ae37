"""The gate's rules, and the reports made of its answer."""

import csv
import html
import io
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hexrig.compare.change_rules import in_words, pair_of
from hexrig.compare.gate_rules import Entry, decide
from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.standing import Standing
from hexrig.exit_status import status_of_change, worst
from hexrig.known_issue import StoredIssue
from hexrig.reports import markdown
from hexrig.reports.advice import Stance, advise
from hexrig.reports.changes_csv import changes_csv
from hexrig.reports.junit import junit_xml
from hexrig.reports.spreadsheet import csv_text
from hexrig.reports.summary import MAX_CHARS, summary_markdown
from hexrig.reports.upgrade import upgrade_html
from hexrig.result import Verdict
from tests.hexrig.compare.test_changes import result
from tests.made_results import change_between

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = "<script>x</script> **b** [a](b) `c` | @team #12 \n# h"
PASS, BAD = result(), result("mismatch")
ISSUE = StoredIssue(cases=["known"], signatures=["mismatch"], reason="reported", link="https://example.com/a_(b)?c&d")
signs = st.text(alphabet="a1 .)\\`*_[]()<>|~&#$!+-=@:;\"'\n\t/", max_size=12)


def gate_of(*sides, base="sdk:2.47.0"):
    """Of (base, candidate) results."""
    found = [side for both in sides for side in both]
    cells = [side and Standing.of(side)._replace(id=at) for at, side in enumerate(found)]
    pairs = [pair_of(*cells[at : at + 2], IssueMatcher([ISSUE]), False) for at in range(0, len(cells), 2)]

    def words(some):
        return [in_words(p, *(side and found[side.id] for side in (p.base, p.candidate))) for p in some]

    return decide([Entry(pair) for pair in pairs], words, base, "sdk:2.51.0")


side = st.none() | st.sampled_from(Verdict).map(result)


@given(st.lists(st.tuples(side, side).filter(any), max_size=4))
def test_exit_status_is_the_worst_of_the_changes(sides):
    assert gate_of(*sides).exit_status == worst(status_of_change(change_between(*both)) for both in sides)


def test_headline_counts_causes_and_says_the_rest():
    known = result("mismatch", case="known")
    gate = gate_of((PASS, BAD), (PASS, BAD), (BAD, PASS), (PASS, result("infra_error")), (PASS, known), (BAD, BAD))
    assert gate.headline == (
        "Failed: 2 new failures in 6 cells, from 1 cause; 1 without an answer, 1 fixed, 1 under known issues."
    )
    assert "nothing was compared" in gate_of((None, PASS)).warnings[0]
    assert gate_of((None, PASS), base=None).headline == "Passed: no failure in 1 cell."


@pytest.mark.parametrize(
    ("sides", "stance", "words"),
    [
        ([(PASS, PASS), (BAD, PASS), (BAD, BAD), (None, PASS)], Stance.GO, "No new failure in 3 cells"),
        ([(result(sqnr_db=40), result(sqnr_db=50))], Stance.GO, "None of this is from a phone"),
        ([(result(sqnr_db=50), result(sqnr_db=40))], Stance.CAREFUL, "less accurate"),
        ([(PASS, PASS), (PASS, None)], Stance.CAREFUL, "no result in sdk:2.51.0"),
        ([(PASS, result("mismatch", case="known"))], Stance.CAREFUL, "known issue covers"),
        ([(PASS, result(flaky=True))], Stance.CAREFUL, "different results"),
        ([(PASS, PASS), (PASS, result("infra_error"))], Stance.UNSURE, "no answer"),
        ([(PASS, PASS), (None, BAD)], Stance.UNSURE, "no earlier result"),
        ([(PASS, None), (None, PASS)], Stance.UNSURE, "No cell has a result on both sides"),
        ([(PASS, BAD), (BAD, PASS), (PASS, result("infra_error"))], Stance.HOLD, "1 cell got worse, from 1 cause"),
    ],
)
def test_advice(sides, stance, words):
    advice = advise(gate_of(*sides))
    assert (advice.stance, words in " ".join(advice.reasons)) == (stance, True)


@given(signs)
def test_markdown_shows_text_as_it_was_typed(text):
    plain = " ".join(text.split())

    def shown(source, tags):
        page = RENDERER.render(source).replace(markdown.WORD_JOINER, "")
        assert set(re.findall(r"<(\w+)", page)) <= tags
        return html.unescape(re.sub("<.*?>", "", page)).strip()

    in_table = {"table", "thead", "tbody", "tr", "th", "td", "code"}
    assert shown(markdown.escape(text), {"p"}) == plain
    for cell in (markdown.escape(text), markdown.code(text)):
        assert shown(markdown.table(["", ""], [[cell, "end"]]), in_table) == f"{plain}\nend".strip()


def test_markdown_pings_nobody_and_links_only_where_it_is_meant_to():
    assert not re.search(
        r"@\w|#\d|://|www\.|:tada:", markdown.escape("@team #12 https://a.example www.a.example :tada:")
    )
    known = result("mismatch", case="known", summary=MARKUP)
    page = RENDERER.render(summary_markdown(gate_of((PASS, known), (PASS, result("run_error", case=MARKUP)))))
    assert re.findall('href="(.*?)"', page) == ["https://example.com/a_%28b%29?c&amp;d"]
    assert "<script" not in page


def test_summary_is_bounded_and_starts_with_the_news():
    long = "<" * 2000
    failures = [result("mismatch", case=long, recipe=long, summary=long, signature=str(n // 9)) for n in range(180)]
    text = summary_markdown(gate_of(*((each, PASS) for each in failures), *((PASS, each) for each in failures)))
    assert len(text) <= MAX_CHARS
    assert text.index("Fails the gate (180)") < text.index("Not shown: ") < text.index("Fixed (180)")


@given(signs)
def test_no_cell_of_a_csv_starts_a_formula(text):
    written = csv_text(["a", "b"], [[text, "x"]])
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(written, newline=""), delimiter=delimiter) for cell in row]
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert list(csv.reader(io.StringIO(written, newline="")))[1][0].replace("'", "") == text.replace("'", "")


def test_csv_keeps_numbers_and_has_cells_of_either_side():
    changes = [change_between(PASS, result("mismatch", sqnr_db=-6.5, case="=1+1")), change_between(PASS, None)]
    rows = csv.DictReader(io.StringIO("".join(changes_csv(changes, has_base=True))))
    assert [(row["case"], row["sqnr_db"], row["verdict"], row["change"]) for row in rows] == [
        ("'=1+1", "-6.5", "mismatch", "regressed"),
        ("x", "", "", "removed"),
    ]


def test_junit_keeps_text_as_text_and_agrees_with_the_gate():
    results = [PASS, result("mismatch", case="<a&b>", summary="\x1b[31m]]>"), result("infra_error")]

    def suite(sides):
        changes = [change_between(*each) for each in sides]
        root = ElementTree.fromstring("".join(junit_xml("j", gate_of(*sides), changes, changes, {})))
        assert set(root.attrib) == {"tests", "failures", "errors"}, "all that Jenkins' xUnit schema allows of these"
        for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            assert int(root[0].get(count)) == len(list(root.iter(tag)))
        return root[0]

    alone, gated = suite([(None, each) for each in results]), suite([(each, each) for each in results])
    assert [alone.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["3", "1", "1", "0"]
    assert alone[1].get("classname") == "<a&b>"
    assert [gated.get(name) for name in ("failures", "errors", "skipped")] == ["0", "1", "1"]


def test_upgrade_report_needs_nothing_else_and_answers_first():
    gate = gate_of((PASS, result("mismatch", case=MARKUP, summary=MARKUP)), (PASS, None), base=MARKUP)
    page = upgrade_html(gate, datetime(2026, 1, 31, tzinfo=UTC))
    assert not re.search(r"<script|<link|src=|url\(|@import", page)
    assert re.search("<h1>(.*)</h1>", page)[1] == "Do not upgrade yet"
    assert page.index("1 cell got worse") < page.index("Only in &lt;script") < page.index("<table")


def test_no_report_has_an_exceptions_escape_sequences():
    coloured = result("run_error", summary="ValueError: \x1b[1;31mbad\x1b[0m \x1b]8;;x\x07shape\x08")
    gate, changes = gate_of((PASS, coloured)), [change_between(PASS, coloured)]
    for report in ("".join(changes_csv(changes, True)), summary_markdown(gate), upgrade_html(gate, datetime.now(UTC))):
        assert ("ValueError: bad shape" in report, re.findall("[\x1b\x07\x08]", report)) == (True, [])
