"""Picks the cases in a folder, which also holds the modules, weights and scripts that go with them."""

import re
from pathlib import Path

from hexrig.errors import InputError
from hexrig.inputs.documents import read_document
from hexrig.inputs.text import decode_case_file
from hexrig_cli.jobs import job_files
from hexrig_cli.output.terminal import say

MODEL_SUFFIXES = (".pt2", ".pte")
# By its text, so that a case with a syntax error is still picked, and then reported.
_GIVES_INPUTS = re.compile(
    r"^(def (inputs|script)\b|(inputs|script) *[:=]|from \S+ import (.*|\([^)]*)\binputs\b|globals\(\)\.update\()",
    re.MULTILINE,
)


def cases_in(folder: Path, typed: str) -> list[Path]:
    """Lists the case files, models and suite files right in a folder, and says what else there might have been one."""
    from hexrig_catalogue.catalogue import SUITE_PREFIX, suite_named

    if (suite := suite_named(typed)) is not None:
        raise InputError(f"{typed} is both a suite and a folder; write {SUITE_PREFIX}{suite} or ./{typed}")
    try:
        paths = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "__"))]
        cases = [path for path in paths if path.is_file() and _is_case(path)]
        others = [path.name for path in paths if path not in cases and _may_hold_cases(path)]
    except OSError as error:
        raise InputError(f"can't read {error.filename}: {error.strerror}") from error
    if not cases:
        kinds = "a .py with inputs() or script(), a .pt2, a .pte or a suite file"
        raise InputError(f"the folder {folder} has no case, which is {kinds}; its subfolders are not searched")
    if others:
        say(f"Not run as cases, in {folder}: {', '.join(others)}", stderr=True)
    return cases


def _is_case(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".py":
        try:
            return bool(_GIVES_INPUTS.search(decode_case_file(path.read_bytes())))
        except (SyntaxError, UnicodeDecodeError):
            # Reading it as a case then says how to save it.
            return True
    if suffix in job_files.YAML_SUFFIXES:
        # A whole job would set the SDKs and options of all the other cases.
        return isinstance(fields := read_document(path), dict) and fields.keys() - {job_files.SHARED} == {"cases"}
    return suffix in MODEL_SUFFIXES


def _may_hold_cases(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".py", *job_files.SUFFIXES)
