"""Writes the matrix's cells as HTML. There are thousands, too many for a macro each.

Nothing that a user wrote goes into them but the address that opens an op, which is escaped.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache

from markupsafe import Markup, escape

from hexrig.compare.standing import Standing
from hexrig.observation import Executor
from hexrig.result import EXACT_DB, Verdict
from hexrig_web.matrix.support_matrix import Cells, Op
from hexrig_web.words import place, spaced

# The rules' order, but a real failure shows before one of the lab or of the case.
_WORST_FIRST = sorted(Verdict, key=lambda verdict: 0 if verdict.is_failure else 2 if verdict.is_good else 1)
_GOOD = {verdict for verdict in Verdict if verdict.is_good}
_ABOUT_NUMBERS = {Verdict.PASS, Verdict.MISMATCH}
_WEAKEST_FIRST = (Executor.VIRTUAL, Executor.EMULATOR, Executor.DEVICE, Executor.NONE)
_EMPTY = '<span aria-hidden="true">·</span><span class="unseen">no result</span>'
_NEW, _KNOWN, _FLAKY = (f'<b class="flag {word}"> {word}</b>' for word in ("new", "known", "flaky"))


def case_cells(cells: Cells, gaps: list[bool], is_compact: bool) -> Markup:
    """Writes the `<td>` cells of one case's row, each a link to its result.

    For one that is not good, `data-why` names the result whose sentence the script shows in place.
    """
    return _row((_cell(cell, is_compact) for cell in cells), gaps)


def op_cells(op: Op, gaps: list[bool], opening: str) -> Markup:
    """Writes the `<td>` cells that sum up an op's cases. Each links to its one failure, or else opens the op."""
    columns = ([cell for cell in column if cell] for column in zip(*op.all_rows.values(), strict=True))
    address = str(escape(opening))
    return _row((_sum(column, address) if column else _EMPTY for column in columns), gaps)


def _row(contents: Iterable[str], gaps: list[bool]) -> Markup:
    cells = zip(contents, gaps, strict=True)
    return Markup("".join(f'<td class="first">{html}</td>' if gap else f"<td>{html}</td>" for html, gap in cells))


def _cell(cell: Standing | None, is_compact: bool) -> str:
    if cell is None:
        return _EMPTY
    db = cell.quoted_db if cell.verdict in _ABOUT_NUMBERS else None
    figure = "" if db is None else "exact" if db == EXACT_DB else f"{db:z.0f}" if is_compact else f"{db:z.0f} dB"
    link = _link(cell.verdict, cell.executor, is_compact)
    badge = _badge([cell]) if cell.signature or cell.flaky else ""
    why = "" if cell.verdict in _GOOD else f'data-why="{cell.id}" '
    return f'<a {why}href="/ui/results/{cell.id}" {link}<small>{figure}</small>{badge}</a>'


@cache
def _link(verdict: Verdict, executor: str, is_compact: bool) -> str:
    words = spaced(verdict)
    shown = f'<span class="unseen">{words}</span>' if is_compact else words
    title = f' title="{words}, {place(executor)}"' if verdict in _GOOD else ""
    return f'class="verdict {verdict} {Executor(executor)}"{title}>{shown}'


def _sum(cells: list[Standing], opening: str) -> str:
    failing = [cell for cell in cells if cell.verdict not in _GOOD]
    target = f'"/ui/results/{failing[0].id}"' if len(failing) == 1 else f'"{opening}" data-in-place'
    link = _sum_link(tuple(sorted([cell.verdict for cell in cells])), frozenset([cell.executor for cell in cells]))
    if not failing:
        return f"<a href={target} {link}</a>"
    worst = min(failing, key=lambda cell: _WORST_FIRST.index(cell.verdict))
    return f'<a data-why="{worst.id}" href={target} {link}{_badge(failing)}</a>'


@lru_cache(maxsize=1024)
def _sum_link(verdicts: tuple[Verdict, ...], executors: frozenset[str]) -> str:
    counts = Counter(verdicts)
    found = [verdict for verdict in _WORST_FIRST if verdict in counts]
    executor = next(executor for executor in _WEAKEST_FIRST if executor in executors)
    words = ", ".join(f"{counts[verdict]} {spaced(verdict)}" for verdict in found)
    title = f"{words}; {place(executor)}"
    # A browser's own tooltip would lie over the script's.
    kind = "title" if _GOOD.issuperset(counts) else "data-counts"
    return f'class="verdict {found[0]} {executor}" {kind}="{title}">{counts[Verdict.PASS]}/{len(verdicts)}'


def _badge(cells: list[Standing]) -> str:
    if cells and all(cell.known_issue for cell in cells):
        return _KNOWN
    if any(cell.is_new and cell.verdict.is_failure for cell in cells):
        return _NEW
    return _FLAKY if any(cell.flaky for cell in cells) else ""
