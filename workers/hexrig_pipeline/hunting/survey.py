"""Hashes, for each op, the backend's source that names it. Two builds differ in the ops whose hashes do."""

import ast
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from hexrig_pipeline.qnn import backend

FOLDERS = ("builders", "_passes", "quantizer")
_OP = re.compile(r"\baten\.(\w+)")


def backend_sources() -> list[Path]:
    """Lists the files of the installed backend's builders, passes and annotators."""
    specs = (find_spec(f"{backend.QUALCOMM}.{folder}") for folder in FOLDERS)
    roots = (Path(root) for spec in specs if spec for root in spec.submodule_search_locations or ())
    return sorted(path for root in roots for pattern in ("*.py", "*/*.py", "*/*/*.py") for path in root.glob(pattern))


def digests_by_op(sources: Iterable[Path]) -> dict[str, str]:
    """Hashes the classes and functions that name each op. One that names none counts for all the ops of its file."""
    texts = defaultdict(list)
    for path in sources:
        # Spelled anew, so that comments and layout do not count.
        parts = [ast.unparse(part) for part in ast.parse(path.read_bytes()).body]
        of_file = _OP.findall("\n".join(parts)) or [path.stem.partition("_")[2]]
        for part in parts:
            for op in set(_OP.findall(part) or of_file):
                texts[op].append(part)
    return {op: hashlib.sha256("\n".join(sorted(its)).encode()).hexdigest()[:16] for op, its in texts.items() if op}
