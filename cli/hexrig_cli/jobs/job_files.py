"""Reads job and suite files in YAML or JSON. A suite file is a job file that gives only `cases`."""

from pathlib import Path
from typing import Any

from hexrig.errors import InputError
from hexrig.inputs.documents import read_document
from hexrig.values.memory import refuse_unmarked_gigabytes

YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (*YAML_SUFFIXES, ".json")
# A place for YAML anchors.
SHARED = "shared"
LISTS = ("cases", "precisions", "recipes", "socs", "sdks", "builds")
TEXTS = ("name", "labels", "sdks", "builds", "concurrency_group", "include")


def read_job_file(path: Path) -> dict[str, Any]:
    """Reads a job file as the fields of a request. A bare list is its cases, and a lone value is a list of one."""
    document = read_document(path, as_typed=TEXTS)
    fields = {"cases": document} if isinstance(document, list) else document
    if not isinstance(fields, dict) or not fields.get("cases"):
        raise InputError(f"{path} must hold a list of cases, or a job with `cases`")
    refuse_unmarked_gigabytes(fields.get("memory_mb"), f"{path}: memory_mb")
    return {
        name: [value] if name in LISTS and not isinstance(value, list) else value
        for name, value in fields.items()
        if name != SHARED and value is not None
    }
