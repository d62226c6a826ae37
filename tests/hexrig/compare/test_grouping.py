from hexrig.compare.grouping import Group, by_cause

CELLS = [("rank", 1), ("dtype", 2), ("rank", 3), ("rank", 4)]


def test_groups_and_their_cells_keep_the_order_in_which_they_came():
    assert by_cause(CELLS) == [Group("rank", 3, [1, 3, 4]), Group("dtype", 1, [2])]


def test_cells_beyond_the_limit_are_counted_and_not_kept():
    groups = by_cause(CELLS, limit=2)
    assert groups == [Group("rank", 3, [1, 3]), Group("dtype", 1, [2])]
    assert [group.example for group in groups] == [1, 2]
