"""Uses Linux's Landlock to keep a process from all files but those listed, and from processes outside its family."""

import os
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

from hexrig_pipeline.sandbox.kernel import system_call

SYS_CREATE_RULESET, SYS_ADD_RULE, SYS_RESTRICT_SELF = 444, 445, 446
ASK_VERSION = 1
PATH_BENEATH = 1

EXECUTE, WRITE_FILE, READ_FILE, LIST, REMOVE_DIR, REMOVE_FILE, MAKE_CHAR, MAKE_DIR = (1 << bit for bit in range(8))
MAKE_FILE, MAKE_SOCKET, MAKE_PIPE, MAKE_BLOCK, MAKE_LINK, MOVE, TRUNCATE = (1 << bit for bit in range(8, 15))
SIGNALS_AND_ABSTRACT_SOCKETS = 0b11

READ = EXECUTE | READ_FILE | LIST
WRITE = WRITE_FILE | TRUNCATE
PLAIN_FILES = READ_FILE | LIST | WRITE | MAKE_FILE | REMOVE_FILE
ANYTHING_BUT_DEVICES = PLAIN_FILES | EXECUTE | REMOVE_DIR | MAKE_DIR | MAKE_PIPE | MAKE_LINK | MOVE
_FOR_A_FILE = EXECUTE | READ_FILE | WRITE

# The version of Landlock that first knew each.
MOVE_SINCE, TRUNCATE_SINCE, SCOPES_SINCE = 2, 3, 6

Rule = tuple[Path, int]


def version() -> int:
    """Gives the kernel's version of Landlock, or raises OSError if it has none."""
    return system_call("Landlock", SYS_CREATE_RULESET, None, 0, ASK_VERSION)


def restrict(rules: Iterable[Rule]) -> None:
    """Limits this process, for good, to the rules' paths and rights. A path that does not exist is passed over."""
    found = version()
    known = (MOVE - 1) | MOVE * (found >= MOVE_SINCE) | TRUNCATE * (found >= TRUNCATE_SINCE)
    handled = struct.pack("QQQ", known, 0, SIGNALS_AND_ABSTRACT_SOCKETS * (found >= SCOPES_SINCE))
    ruleset = system_call("Landlock", SYS_CREATE_RULESET, handled, len(handled), 0)
    for path, rights in rules:
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            continue
        possible = known if stat.S_ISDIR(os.fstat(descriptor).st_mode) else known & _FOR_A_FILE
        if rights & possible:
            rule = struct.pack("=Qi", rights & possible, descriptor)
            system_call(f"Landlock on {path}", SYS_ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
        os.close(descriptor)
    system_call("Landlock", SYS_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
