"""Filters the system calls that Landlock leaves open: sockets, file attributes, keys, and hiding from the watchdog."""

import ctypes
import errno
import os
import socket
import struct
from typing import NamedTuple

from hexrig_pipeline.sandbox.kernel import system_call

SYS_SECCOMP = 317
SET_MODE_FILTER = 1
X86_64 = 0xC000003E
# The table below was written against these. A later call may be a new way out, and programs fall back on older ones.
LAST_KNOWN_CALL = 450
ALLOW, FAIL_WITH, KILL = 0x7FFF0000, 0x00050000, 0x80000000
LOAD, AND, IF_EQUAL, IF_ABOVE, RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
NUMBER_AT, ARCH_AT, ARGUMENTS_AT = 0, 4, 16
ALL_BITS = 0xFFFFFFFF
PR_SET_DUMPABLE = 4
CLONE_NEWUSER = 0x10000000
PRETEND_SUCCESS = 0


class Only(NamedTuple):
    """Narrows a refusal to the calls in which these bits of an argument have, or lack, a value."""

    argument: int
    bits: int
    value: int
    has: bool = True


class Refusal(NamedTuple):
    """System calls to refuse, by name and number, with the error that they get."""

    calls: dict[str, int]
    error: int = errno.EPERM
    only: Only | None = None


_READS_AND_TRUNCATES = (os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC)

REFUSALS = (
    Refusal({"socket": 41, "connect": 42, "bind": 49}, errno.ENETDOWN),
    # A datagram socket can send to any address.
    Refusal({"socketpair": 53}, errno.ENETDOWN, Only(1, 0xF, socket.SOCK_STREAM, has=False)),
    # Their arguments are out of a filter's sight.
    Refusal({"io_uring_setup": 425, "clone3": 435, "openat2": 437}, errno.ENOSYS),
    # Copying a file in the scratch folder sets its attributes, and should not fail for it.
    Refusal({"chmod": 90, "fchmod": 91, "fchmodat": 268}, PRETEND_SUCCESS),
    Refusal({"utime": 132, "utimes": 235, "futimesat": 261, "utimensat": 280}, PRETEND_SUCCESS),
    Refusal({"chown": 92, "fchown": 93, "lchown": 94, "fchownat": 260}),
    Refusal({"setxattr": 188, "lsetxattr": 189, "fsetxattr": 190}),
    Refusal({"removexattr": 197, "lremovexattr": 198, "fremovexattr": 199}),
    # Landlock knows of truncating only from Linux 6.2 on.
    Refusal({"truncate": 76}),
    Refusal({"open": 2}, errno.EACCES, Only(1, *_READS_AND_TRUNCATES)),
    Refusal({"openat": 257}, errno.EACCES, Only(2, *_READS_AND_TRUNCATES)),
    Refusal({"add_key": 248, "request_key": 249, "keyctl": 250, "syslog": 103}),
    Refusal({"shmget": 29, "shmat": 30, "shmctl": 31, "semget": 64, "semop": 65, "semctl": 66, "semtimedop": 220}),
    Refusal({"msgget": 68, "msgsnd": 69, "msgrcv": 70, "msgctl": 71, "mq_open": 240, "mq_unlink": 241}),
    Refusal({"ptrace": 101, "perf_event_open": 298, "bpf": 321, "userfaultfd": 323, "unshare": 272, "setns": 308}),
    Refusal({"clone": 56}, only=Only(0, CLONE_NEWUSER, CLONE_NEWUSER)),
    Refusal({"prlimit64": 302}, only=Only(0, ALL_BITS, 0, has=False)),
    # The watchdog finds a batch by its session and group, and reads its open files.
    Refusal({"setsid": 112}),
    Refusal({"prctl": 157}, only=Only(0, ALL_BITS, PR_SET_DUMPABLE)),
)
NEW_GROUPS = Refusal({"setpgid": 109})


def restrict(may_start_groups: bool) -> None:
    """Installs the filter for good. Only a warm process needs `may_start_groups`, to give each batch its group."""
    program = [
        _step(LOAD, ARCH_AT),
        _step(IF_EQUAL, X86_64, skip_if_true=1),
        _step(RETURN, KILL),
        _step(LOAD, NUMBER_AT),
        _step(IF_ABOVE, LAST_KNOWN_CALL, skip_if_false=1),
        _step(RETURN, FAIL_WITH | errno.ENOSYS),
    ]
    for refusal in REFUSALS if may_start_groups else (*REFUSALS, NEW_GROUPS):
        answer = _answer(refusal)
        for number in refusal.calls.values():
            program += [_step(IF_EQUAL, number, skip_if_false=len(answer)), *answer]
    program.append(_step(RETURN, ALLOW))
    code = ctypes.create_string_buffer(b"".join(program))
    system_call("seccomp", SYS_SECCOMP, SET_MODE_FILTER, 0, struct.pack("HP", len(program), ctypes.addressof(code)))


def _answer(refusal: Refusal) -> list[bytes]:
    refuse = _step(RETURN, FAIL_WITH | refusal.error)
    if (only := refusal.only) is None:
        return [refuse]
    return [
        _step(LOAD, ARGUMENTS_AT + 8 * only.argument),
        _step(AND, only.bits),
        _step(IF_EQUAL, only.value, skip_if_true=int(not only.has), skip_if_false=int(only.has)),
        refuse,
        _step(RETURN, ALLOW),
    ]


def _step(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)
