from operator import attrgetter

from hexrig.cell import CellKey, RunOn
from hexrig.reports.matrix import Column, Matrix, lay_out, varied_fields
from hexrig.values.sdks import version_order

ACROSS = {"sdk": version_order, "run_on": str}


def cell(case, sdk="2.9", run_on=RunOn.EMULATOR, soc="SM8650"):
    return CellKey(case, "8a8w", soc, "1.6.0", sdk, sdk, run_on)


def test_column_is_a_part_of_the_cell_key():
    assert set(Column._fields) < set(CellKey._fields)


def test_rows_and_columns_are_sorted_and_the_later_of_two_cells_is_shown():
    cells = [cell("b", "2.10"), cell("a"), cell("a", soc="SM8550")]
    matrix = lay_out(cells, attrgetter("case"), ACROSS)
    columns = [Column(sdk="2.9", run_on="emulator"), Column(sdk="2.10", run_on="emulator")]
    assert matrix == Matrix(columns, {"a": [cells[2], None], "b": [None, cells[0]]})
    assert (list(matrix.rows), varied_fields(matrix.columns)) == (["a", "b"], ["sdk"])


def test_compiled_cell_joins_the_emulators_column_only_on_request_and_never_hides_a_run():
    cells = [cell("a"), cell("a", run_on=RunOn.NONE), cell("b", run_on=RunOn.NONE)]
    assert lay_out(cells, attrgetter("case"), ACROSS).rows == {"a": cells[:2], "b": [None, cells[2]]}
    joined = lay_out(cells, attrgetter("case"), ACROSS, compiled_as_emulated=True)
    assert joined.rows == {"a": [cells[0]], "b": [cells[2]]}
