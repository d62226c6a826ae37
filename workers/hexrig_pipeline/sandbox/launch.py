"""Runs a command confined from the start: an uploaded wheel's code runs as soon as its interpreter does."""

import json
import os
import sys

from hexrig_pipeline.sandbox import confine


def launch(plan_text: str, *command: str) -> None:
    try:
        confine(json.loads(plan_text), may_start_groups=True)
    except OSError as error:
        sys.exit(error.strerror)
    os.execv(command[0], command)
