"""Runs a command confined from its start, since an uploaded wheel's code runs as soon as its interpreter does."""

import json
import os
import sys

from hexrig_pipeline.sandbox import confine


def launch(plan_text: str, *command: str) -> None:
    """Confines this process by a plan given as JSON, then replaces it with the command."""
    try:
        confine(json.loads(plan_text), may_start_groups=True)
    except OSError as error:
        sys.exit(error.strerror)
    os.execv(command[0], command)
