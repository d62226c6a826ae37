"""Builds the folder of reports for an owner: a repro for each fault, and a README that lists them."""

import re
from collections.abc import Sequence
from typing import IO

from hexrig.errors import NotFoundError
from hexrig.fault import RegisteredFault
from hexrig.reports import markdown
from hexrig.reports.fault_report import faults_markdown, op_names
from hexrig_service import triage
from hexrig_service.service import Service
from hexrig_service.triage.repro import archive_of, repro_files

MAX_NAME_CHARS = 40
OPENING = """# Faults of the QNN backend

Each folder has a REPORT.md, and a `repro.py` that needs only torch and ExecuTorch. Where it has a folder `onnx/`, that
shows the fault without ExecuTorch.

"""


def reports_archive(service: Service, faults: Sequence[RegisteredFault]) -> IO[bytes]:
    """Writes the zip archive to a temporary file, which the caller closes."""
    files, readme = [], OPENING + faults_markdown(faults, lambda fault: f"{_folder(fault)}/REPORT.md")
    with service.database.read() as tx:
        for fault in faults:
            found = triage.read(tx, fault.triage) if fault.triage else None
            try:
                its = repro_files(tx, service.artifacts, fault.result, found)
            except NotFoundError as error:
                its = [
                    (
                        "REPORT.md",
                        f"{markdown.escape(fault.summary)}\n\nIt has no repro: {markdown.escape(str(error))}.\n",
                    )
                ]
            files += [(f"{_folder(fault)}/{name}", content) for name, content in its]
    return archive_of(service.artifacts, [("README.md", readme), *files])


def _folder(fault: RegisteredFault) -> str:
    return f"fault-{fault.id}-{re.sub(r'[^A-Za-z0-9_]+', '-', op_names(fault))[:MAX_NAME_CHARS]}".rstrip("-")
