"""Reads a case file's text without running it, and gives any case its digests."""

import ast
import math
import warnings
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from hexrig.case import Case, Expectation, ExportedCase, ProgramCase, SourceCase
from hexrig.errors import InputError, unknown_value
from hexrig.inputs.text import without_mark
from hexrig.judging.fusion import PATTERNS
from hexrig.recipe import parse_precision
from hexrig.record import digest_of, field_errors
from hexrig.values.memory import MB_IN_GB, need_of_model_file

EXPECT = "expect"
FILES = "files"
MEMORY = "memory_gb"
OWN_PRECISION = "own_precision"
MAX_MEMORY_GB = 4096
HOOKS_OF_EXPORTED = frozenset({"metric", "quantizer"})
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
    memory_mb: int = 0
    """What a worker must have free for it, as the case states or as follows from its file's size."""
    own_precision: str | None = None
    """The only precision at which it makes sense, if it names one."""


def check_case(case: Case) -> CheckedCase:
    """Checks a case without running it, and works out its expectation and digests."""
    if isinstance(case, ExportedCase) and case.hooks is not None:
        source, program_text, expect_in_file = _read(case.hooks, case.id, "hooks")
        expect = case.expect if case.expect != Expectation() else expect_in_file
        case = case.model_copy(update={"hooks": source, "expect": expect})
        program: object = [
            case.model_dump(mode="json", exclude_defaults=True, exclude={"id", "expect", "hooks"}),
            program_text,
        ]
    elif not isinstance(case, SourceCase):
        program = case.model_dump(mode="json", exclude_defaults=True, exclude={"id", "expect"})
        expect = case.expect
    else:
        source, program, expect_in_file = _read(case.source, case.id, "source")
        expect = case.expect or expect_in_file
        program = [program, case.files.digest] if case.files else program
        case = case.model_copy(update={"source": source, "expect": expect})
    for pattern in expect.fusions:
        if pattern not in (names := [known.name for known in PATTERNS]):
            raise InputError(unknown_value("fusion pattern", pattern, names), "expect.fusions")
    expected = expect.model_dump(mode="json", exclude_defaults=True)
    return CheckedCase(
        case, expect, digest_of([program, expected]), digest_of(program), _needed_mb(case), _own_precision(case)
    )


def _stating(source: str, case_id: str, name: str) -> ast.Assign | ast.AnnAssign | None:
    """Finds the line that tells hexrig a case file's `name`. A variable that the file's code reads states nothing."""
    if name not in source:
        return None
    tree = _parse(source, f"{case_id}.py")
    return None if _reads(tree, name) else _last_assignment(tree, name)


def _own_precision(case: Case) -> str | None:
    statement = _stating(case.source, case.id, OWN_PRECISION) if isinstance(case, SourceCase) else None
    if statement is None or statement.value is None:
        return None
    given = statement.value.value if isinstance(statement.value, ast.Constant) else ast.unparse(statement.value)
    try:
        return parse_precision(str(given))
    except InputError as error:
        raise InputError(error.message, OWN_PRECISION) from error


def _needed_mb(case: Case) -> int:
    if isinstance(case, SourceCase):
        return _stated_mb(case.source, case.id)
    if isinstance(case, ExportedCase):
        return _stated_mb(case.hooks or "", case.id) or need_of_model_file(case.pt2.size)
    return need_of_model_file(case.pte.size) if isinstance(case, ProgramCase) else 0


def _stated_mb(source: str, case_id: str) -> int:
    """Reads a case file's `memory_gb`, or gives 0."""
    if (statement := _stating(source, case_id, MEMORY)) is None:
        return 0
    given = statement.value.value if isinstance(statement.value, ast.Constant) else None
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 < given <= MAX_MEMORY_GB:
        form = f"one plain number of gigabytes up to {MAX_MEMORY_GB:,}, such as 6"
        raise InputError(f"{case_id}.py, line {statement.lineno}: must be {form}", MEMORY)
    return math.ceil(given * MB_IN_GB)


def _read(text: str, case_id: str, field: str) -> tuple[str, str, Expectation]:
    """Gives a case file's clean text, that text without its `expect`, and its expectation."""
    source = clean_source(text)
    if len(source) > MAX_SOURCE_CHARS:
        advice = "put large weights in a file, and name it in `files`"
        raise InputError(f"it has more than the limit of {MAX_SOURCE_CHARS:,} characters; {advice}", field)
    return source, *_split_off_expectation(source, f"{case_id}.py")


def defines_hooks(source: str) -> bool:
    """Tells whether a file defines `metric()` or `quantizer()`. One beside a .pt2 may just be what exported it."""
    try:
        tree = _parse(clean_source(source), "")
    except InputError:
        # The syntax error is then reported.
        return any(f"def {name}(" in source for name in HOOKS_OF_EXPORTED)
    functions = (node.name for node in tree.body if isinstance(node, ast.FunctionDef))
    imported = (each.asname or each.name for n in tree.body if isinstance(n, ast.ImportFrom) for each in n.names)
    return not HOOKS_OF_EXPORTED.isdisjoint(functions) or "metric" in imported


@dataclass(frozen=True)
class DeclaredFiles:
    """What a case file's `files` lists."""

    entries: tuple[str, ...] = ()
    is_read: bool = False
    """The file's own code reads the name, so it may be an ordinary variable that names no file of the project."""


def declared_files(source: str, file_name: str) -> DeclaredFiles:
    """Reads a case file's `files` without running the file. A variable that it computes and reads is its own."""
    tree = _parse(clean_source(source), file_name)
    if not (line := next((node.lineno for node in reversed(tree.body) if _assigns(node, FILES)), None)):
        return DeclaredFiles()
    is_read = _reads(tree, FILES)
    statement = _last_assignment(tree, FILES)
    with suppress(ValueError, TypeError):
        value = ast.literal_eval(statement.value) if statement and statement.value else None
        entries = [value] if isinstance(value, str) else value
        if isinstance(entries, list | tuple | set) and all(isinstance(entry, str) for entry in entries):
            return DeclaredFiles(tuple(entries), is_read)
    if is_read:
        return DeclaredFiles()
    raise InputError(f'{file_name}, line {line}: must be one plain list, such as ["mynet", "weights/*.pt"]', FILES)


def clean_source(text: str) -> str:
    """Makes a case file's text the same however it was saved, so that its digest is too.

    Python itself reads every line ending as a newline.
    """
    return without_mark(text).replace("\r\n", "\n").replace("\r", "\n").rstrip(" \t\n\x1a") + "\n"


def _split_off_expectation(source: str, file_name: str) -> tuple[str, Expectation]:
    tree = _parse(source, file_name)
    source = _without_trailing_spaces(source, tree)
    statement = _last_assignment(tree, EXPECT)
    if statement is None or statement.value is None:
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


def _last_assignment(tree: ast.Module, name: str) -> ast.Assign | ast.AnnAssign | None:
    """Finds the last top-level statement that sets a name. Gives None if there is none, or it is no assignment."""
    statement = next((node for node in reversed(tree.body) if _assigns(node, name)), None)
    return statement if isinstance(statement, ast.Assign | ast.AnnAssign) else None


def _reads(tree: ast.Module, name: str) -> bool:
    return any(isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Load) for n in ast.walk(tree))


def _assigns(node: ast.stmt, name: str) -> bool:
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
    return any(isinstance(target, ast.Name) and target.id == name for target in targets)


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
