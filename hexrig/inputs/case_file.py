"""Reads a case file's text without running it, and gives any case its digests."""

import ast
import warnings
from dataclasses import dataclass

from pydantic import ValidationError

from hexrig.case import Case, Expectation, SourceCase
from hexrig.errors import InputError, unknown_value
from hexrig.inputs.text import without_mark
from hexrig.judging.fusion import PATTERNS
from hexrig.record import digest_of, field_errors

EXPECT = "expect"
# Its syntax tree can take several hundred times as much memory.
MAX_SOURCE_CHARS = 2**20


@dataclass(frozen=True)
class CheckedCase:
    """A case that has passed the checks, with its expectation and its digests."""

    definition: Case
    expect: Expectation
    digest: str
    """Of what is run and what is expected. The id is not part of it."""
    program_digest: str
    """Of what is run alone, so that new thresholds can judge stored observations."""


def check_case(case: Case) -> CheckedCase:
    """Checks a case without running it, and works out its expectation and digests."""
    if not isinstance(case, SourceCase):
        program: object = case.model_dump(mode="json", exclude_defaults=True, exclude={"id", "expect"})
        expect = case.expect
    else:
        source = clean_source(case.source)
        if len(source) > MAX_SOURCE_CHARS:
            advice = "send large weights as a .pt2"
            raise InputError(f"it has more than the limit of {MAX_SOURCE_CHARS:,} characters; {advice}", "source")
        program, expect_in_file = _split_off_expectation(source, f"{case.id}.py")
        expect = case.expect or expect_in_file
        case = SourceCase(id=case.id, source=source, expect=expect)
    for pattern in expect.fusions:
        if pattern not in (names := [known.name for known in PATTERNS]):
            raise InputError(unknown_value("fusion pattern", pattern, names), "expect.fusions")
    expected = expect.model_dump(mode="json", exclude_defaults=True)
    return CheckedCase(case, expect, digest_of([program, expected]), digest_of(program))


def clean_source(text: str) -> str:
    """Makes a case file's text the same however it was saved, so that its digest is too.

    Python itself reads every line ending as a newline.
    """
    return without_mark(text).replace("\r\n", "\n").replace("\r", "\n").rstrip(" \t\n\x1a") + "\n"


def _split_off_expectation(source: str, file_name: str) -> tuple[str, Expectation]:
    tree = _parse(source, file_name)
    source = _without_trailing_spaces(source, tree)
    statement = next((node for node in reversed(tree.body) if _assigns_expect(node)), None)
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return source, Expectation()
    try:
        expect = Expectation.model_validate(ast.literal_eval(statement.value))
    except ValidationError as error:
        first = field_errors(error.errors())[0]
        raise InputError(first.message, ".".join(filter(None, (EXPECT, first.field)))) from error
    except (ValueError, TypeError) as error:
        raise InputError(f"line {statement.lineno}: must be a dict of plain literals", EXPECT) from error

    first_line, last_line = statement.lineno, statement.end_lineno or statement.lineno
    mentions = sum(isinstance(node, ast.Name) and node.id == EXPECT for node in ast.walk(tree))
    on_its_lines = sum(node.lineno <= last_line and first_line <= (node.end_lineno or 0) for node in tree.body)
    if mentions > 1 or on_its_lines > 1:
        return source, expect
    lines = source.split("\n")
    before, after = "\n".join(lines[: first_line - 1]), "\n".join(lines[last_line:])
    return clean_source(f"{before.rstrip()}\n{after}"), expect


def _without_trailing_spaces(source: str, tree: ast.Module) -> str:
    """Strips trailing spaces, as editors do on saving, except inside a string that is used."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    strings = [n for n in ast.walk(tree) if isinstance(n, ast.Constant | ast.JoinedStr) and n not in docstrings]
    kept = {number for node in strings for number in range(node.lineno, node.end_lineno or 0)}
    return "\n".join(line if at in kept else line.rstrip(" \t") for at, line in enumerate(source.split("\n"), 1))


def _assigns_expect(node: ast.stmt) -> bool:
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
    return any(isinstance(target, ast.Name) and target.id == EXPECT for target in targets)


def _parse(source: str, file_name: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            # Only the compiler finds some errors, such as a `return` outside a function.
            compile(source, file_name, "exec", dont_inherit=True)
            return ast.parse(source)
    except SyntaxError as error:
        place = f" in {file_name}, line {error.lineno}" if error.lineno else f" in {file_name}"
        raise InputError(f"syntax error{place}: {error.msg}", "source") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{file_name} is not Python source: {error}", "source") from error
