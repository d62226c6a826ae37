import csv
import io
import re

import pytest

from hexrig.compare.standing import Standing
from hexrig.known_issue import StoredIssue
from hexrig.result import Verdict
from hexrig_web.matrix import view
from hexrig_web.matrix.exports import as_csv
from hexrig_web.matrix.support_matrix import SupportMatrix
from hexrig_web.matrix.view import MatrixQuery, MatrixView

ISSUE = StoredIssue(reason="seen", cases=["*"], signatures=["*"])


def cell(case, verdict="pass", soc="SM8650", run_on="emulator", id=1, **changes):
    fields = dict.fromkeys(set(Standing._fields) - Standing._field_defaults.keys())
    fields |= {"recipe": "8a8w", "build": "1.6.0", "sdk": "2.51.0", "executor": run_on}
    return Standing(
        **fields | {"id": id, "case": case, "verdict": Verdict(verdict), "soc": soc, "run_on": run_on} | changes
    )


def sections(*cells, **query):
    return list(MatrixView(SupportMatrix.of(cells, "soc"), MatrixQuery(**query), "/m").sections())


def test_phone_and_emulator_never_share_a_cell_and_a_run_outranks_a_compile():
    cells = [cell("a", run_on="device", id=1), cell("a", id=2), cell("a", "compiled", run_on="none", id=3)]
    for order in (cells, cells[::-1]):
        matrix = SupportMatrix.of(order, "soc")
        assert [each.id for each in matrix.rows["a"]] == [2, 1]
        assert [matrix.details(column) for column in matrix.columns] == [["host"], ["phones"]]


def test_columns_go_by_htp_and_by_version():
    cells = [cell("a", soc=soc, sdk=sdk) for soc in ("SM8650", "SM7675", "SM8450") for sdk in ("2.100.0", "2.9.0")]
    assert SupportMatrix.of(cells, "soc").heads == [("SM8450", 2), ("SM7675", 2), ("SM8650", 2)]
    assert SupportMatrix.of(cells, "sdk").heads == [("2.9.0", 3), ("2.100.0", 3)]


@pytest.mark.parametrize(
    ("others", "classes", "count", "target"),
    [
        ([cell("op/x/b", "compiled", run_on="none")], "compiled emulator", "1/2", "/m?toggled=op/x"),
        ([cell("op/x/b", "fallback", id=7)], "fallback emulator", "1/2", "/ui/results/7"),
        ([cell("op/x/b", "infra_error"), cell("op/x/c", "unfused")], "unfused emulator", "1/3", "/m?toggled=op/x"),
    ],
)
def test_op_counts_only_passes_shows_its_worst_and_leads_to_its_one_failure(others, classes, count, target):
    (section,) = sections(cell("op/x/a"), *others)
    found = re.search(r'href="(.*?)".*class="verdict (.*?)".*>(\d/\d)', section.head.cells)
    assert found.groups() == (target, classes, count)


def test_large_matrix_starts_closed_and_its_address_opens_an_op():
    cells = [cell(f"op/{op}/{number}") for op in "ab" for number in range(31)]
    assert [len(each.rows) for each in sections(*cells)] == [0, 0]
    assert [len(each.rows) for each in sections(*cells, toggled=["op/b"])] == [0, 31]
    assert [len(each.rows) for each in sections(*cells, ops="open", toggled=["op/b"])] == [31, 0]
    assert [each.toggle for each in sections(*cells, toggled=["op/b"], new=True)] == [
        "/m?new=1&toggled=op/a&toggled=op/b",
        "/m?new=1",
    ]


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ({"q": " MAX-pool "}, ["op/max_pool2d/a"]),
        ({"q": "aten.mean.dim"}, ["op/mean/known", "op/mean/new"]),
        ({"q": "op/*/new"}, ["op/mean/new"]),
        ({"verdict": "failing"}, ["op/mean/known", "op/mean/new"]),
        ({"verdict": "infra_error"}, ["op/add/lab"]),
        ({"verdict": "unanswered"}, ["op/add/lab"]),
        ({"new": True}, ["op/mean/new"]),
        ({"untriaged": True}, ["op/mean/new"]),
        ({"differ": True}, ["op/mean/new"]),
        ({"verdict": "fallback", "new": True}, []),
    ],
)
def test_filters(query, kept):
    cells = [
        cell("op/max_pool2d/a", is_new=True),
        cell("op/add/lab", "infra_error"),
        cell("op/mean/known", "fallback", known_issue=ISSUE),
        cell("op/mean/new", "mismatch", is_new=True),
        cell("op/mean/new", soc="SM8550"),
    ]
    assert list(SupportMatrix.of(cells, "soc").only(MatrixQuery(**query).keeps).rows) == kept


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        ({"sdk": "2.47.0"}, True),
        ({"recipe": "fp16"}, False),
        ({"sdk": "2.47.0", "recipe": "fp16"}, False),
        ({"soc": "SM8550"}, False),
        ({"run_on": "device"}, False),
        ({"sdk": "2.47.0", "verdict": "infra_error"}, False),
    ],
)
def test_sdks_differ_only_where_all_else_is_alike(other, differs):
    cells = [cell("a"), cell("a", **{"verdict": "mismatch"} | other)]
    assert MatrixQuery(across="sdk", differ=True).keeps("a", cells) is differs


@pytest.mark.parametrize(("verdict", "shown"), [("", "3"), ("pass", "2 of 3"), ("failing", "1 of 3")])
def test_ops_score_counts_the_rows_that_a_filter_hides(verdict, shown):
    query, cells = MatrixQuery(verdict=verdict), [cell("op/x/a"), cell("op/x/b"), cell("op/x/c", "mismatch")]
    (section,) = MatrixView(SupportMatrix.of(cells, "soc").only(query.keeps), query, "/m").sections()
    assert (">2/3" in section.head.cells, section.cases, len(section.rows)) == (True, shown, int(shown[0]))


def test_tab_keeps_the_choice_that_is_not_across_it():
    query = MatrixQuery(across="soc", sdk="2.47.0", soc="SM8550")
    assert query.address_across("/m", "sdk") == "/m?soc=SM8550&across=sdk"
    assert query.address_across("/m", "soc") == "/m?sdk=2.47.0&across=soc"


def test_pages_of_a_large_matrix_hold_each_case_once(monkeypatch):
    monkeypatch.setattr(view, "MAX_DRAWN_ROWS", 4)
    cases = [f"op/{op}/{number}" for op, count in [("a", 9), ("b", 1), ("c", 2)] for number in range(count)]
    pages = [sections(*map(cell, cases), cursor=cursor) for cursor in range(0, 14, 4)]
    drawn = [row for page in pages for each in page for row in (each.rows if each.toggle else [each.head])]
    assert [row.folder + row.name + row.rest for row in drawn] == cases


def test_name_is_no_formula_in_csv_and_a_negative_figure_is_still_a_number():
    text = as_csv(SupportMatrix.of([cell("=1+1", "mismatch", sqnr_db=-6.0)], "soc"), "http://lab")
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["case"], row["sqnr_db"], row["url"]) == ("'=1+1", "-6.0", "http://lab/ui/results/1")
