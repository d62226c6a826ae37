"""Runs a command confined from the start: an uploaded wheel's code runs as soon as its interpreter does."""

import json
import os
import sys

from hexrig_pipeline.sandbox import confine
from hexrig_pipeline.sandbox.readable import interpreter_paths


def launch(plan_text: str, *command: str) -> None:
    plan = json.loads(plan_text)
    packages, hidden = interpreter_paths()
    try:
        confine(
            [*packages, *plan["readable"]],
            [*hidden, *plan["hidden"]],
            plan["work"],
            plan["exchange"],
            may_start_groups=True,
        )
    except OSError as error:
        sys.exit(error.strerror)
    os.execv(command[0], command)
