"""Confines this process and all that it starts, for good. It needs no privilege and no namespace, so it works in a
container and where user namespaces are barred.

Landlock decides which files it reaches, and a seccomp filter closes the ways that Landlock does not cover. The
worker's watchdog holds the limits on memory, processes and output from outside.
"""

import ctypes
import os
from pathlib import Path

from hexrig_pipeline.messages.requests import Plan
from hexrig_pipeline.sandbox import landlock, seccomp
from hexrig_pipeline.sandbox.kernel import system_call
from hexrig_pipeline.sandbox.readable import DEVICES, SYSTEM_PATHS, interpreter_paths, without

SYS_CAPSET = 126
SYS_PRCTL = 157
PR_SET_NO_NEW_PRIVS = 38
CAPABILITY_VERSION = 0x20080522


def confine(plan: Plan, may_start_groups: bool = False) -> None:
    """Limits this process to the plan's paths, the system's and its interpreter's.

    Call it with no other thread running: the limits hold only for the calling thread and what it starts.
    """
    packages, hidden = interpreter_paths()
    secrets = [Path(path).resolve() for path in (*hidden, *plan["hidden"])]
    readable = (*SYSTEM_PATHS, *packages, *plan["readable"])
    rules = [rule for path in readable for rule in without(Path(path).resolve(), secrets)]
    rules += [(Path(device), landlock.READ | landlock.WRITE) for device in DEVICES]
    rules += [(Path(plan["work"]), landlock.ANYTHING_BUT_DEVICES), (Path(plan["exchange"]), landlock.PLAIN_FILES)]
    system_call("no_new_privs", SYS_PRCTL, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    landlock.restrict(rules)
    seccomp.restrict(may_start_groups)
    _drop_capabilities()


def _drop_capabilities() -> None:
    """For a worker that runs as root. After no_new_privs, no program that it runs gets them back."""
    header, none = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, os.getpid()), (ctypes.c_uint32 * 6)()
    system_call("capset", SYS_CAPSET, header, none)
