"""Picks the cases that reach a patch, from what traced runs have shown, and finds the changed lines that none ran."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

from hexrig.reach import Reach
from hexrig.reports.before_after import Pick
from hexrig_cli.patches.changed_code import Edit, Statement


def candidates(edits: Sequence[Edit], reach: Reach) -> list[list[Pick]]:
    """Gives lists of the cases that reach the edits, each with the most telling first. The shortest list is first."""
    found = []
    for file in dict.fromkeys(edit.file for edit in edits):
        own = [edit for edit in edits if edit.file == file]
        direct = [picks for edit in own for picks in _reaching(edit, reach) if picks]
        # A new helper, a table or an import takes effect through the code around it.
        found += direct or [picks for edit in own if (picks := _near(edit, reach))]
    return sorted(found, key=len)


def taken_in_turn(lists: Iterable[Sequence[Pick]]) -> list[Pick]:
    """Takes a case from each list in turn, so that a limit cuts no edit out before another has two cases."""
    first: dict[str, Pick] = {}
    for pick in filter(None, chain.from_iterable(zip_longest(*lists))):
        first.setdefault(pick.case, pick)
    return list(first.values())


def _reaching(edit: Edit, reach: Reach) -> Iterator[list[Pick]]:
    lines = reach.code.get(edit.file, {}).get(edit.scope, {})

    def running(statements: list[Statement]) -> set[frozenset[int]]:
        return set(filter(None, (frozenset(lines[key] for key in each.keys if key in lines) for each in statements)))

    for groups in sorted(running(edit.removed), key=sorted):
        yield _picks(reach.cases_in(groups), edit, f"runs the changed lines of {edit}", reach)
    for groups in sorted(running(edit.beside), key=sorted):
        yield _picks(reach.cases_in(groups), edit, f"runs the lines beside the new ones in {edit}", reach)
    if lines and not running(edit.removed + edit.beside):
        yield _picks(reach.cases_in(lines.values()), edit, f"runs {edit}", reach)
    for op in sorted(edit.ops if lines else edit.ops | edit.ops_of_class):
        yield _picks(reach.cases_with([op]), edit, f"has {op}, which {edit} names", reach)


def _near(edit: Edit, reach: Reach) -> list[Pick]:
    functions = reach.code.get(edit.file, {})
    # Every builder and pass is made in every lowering.
    used = {name: lines for name, lines in functions.items() if not name.endswith(".__init__")} or functions
    of_class = {name: lines for name, lines in used.items() if name.startswith(f"{edit.scope.partition('.')[0]}.")}
    groups = {group for lines in (of_class or used).values() for group in lines.values()}
    rarest_first = sorted((reach.cases_in([group]) for group in sorted(groups)), key=len)
    return taken_in_turn(_picks(cases, edit, f"runs other code of {edit.file}", reach) for cases in rarest_first)


def _picks(cases: list[str], edit: Edit, why: str, reach: Reach) -> list[Pick]:
    """Orders cases: those named after the class's ops, those that have them, then the rest; and each op's in turn."""
    with_its_ops, names = set(reach.cases_with(edit.ops_of_class)), {op.split(".")[1] for op in edit.ops_of_class}
    seen, ranks = Counter[str](), {}
    for case in cases:
        family = case.rpartition("/")[0]
        seen[family] += 1
        ranks[case] = (family.rpartition("/")[2] not in names, case not in with_its_ops, seen[family])
    return [Pick(case, why) for case in sorted(cases, key=ranks.__getitem__)]


def unreached(edits: Iterable[Edit], ran: Reach) -> list[str]:
    """Names the new statements of functions that no cell of a traced job ran."""
    found = []
    for edit in edits:
        lines = set(ran.lines.get(edit.file, ()))
        if missed := [
            each.lines.start for each in edit.added if each.runs_in_function and lines.isdisjoint(each.lines)
        ]:
            found.append(f"{edit}, line{'s' if missed[1:] else ''} {', '.join(map(str, missed))}")
    return found
