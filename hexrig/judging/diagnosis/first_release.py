"""Says how release 0.1.0 read logs, so that a fault's signature of that time can still be worked out.

A known issue may name that signature, and must go on matching when a new phrase explains the fault better.
"""

import re

CODE = re.compile(
    r"(?:\berr(?:or)?(?: ?code)?|status|\bfailed)[ :=,(]{1,4}(0x[0-9a-f]{1,8}|\d{1,10})\b(?![.:]\d)"
    r"|(?:: |symbols )(\d{4,5}|0x[0-9a-f]{1,8})\.?$",
    re.IGNORECASE,
)
"""It took the first match for the error code, even a zero."""

LATER_PHRASES = frozenset(
    {
        "Operator named {htp_op:text} (*) not sufficiently tiled to fit in TCM. Requires {required_bytes:n} bytes",
        "required TCM size {required_bytes:n} too big for hardware (only {available_bytes:n} bytes",
        "Overflow computing tensor byte size",
        "Shared weights buffer isn't supported on this platform",
        "Error attempting to load dynamic library {package}",
        "Unable to find the op package initialization function * in op package {package}",
        "Unknown QNN {part:text} version {version:n}",
        "sh: * ./*: inaccessible or not found",
        "sh: ./*: inaccessible or not found",
        "runner: inaccessible or not found",
        "not executable: * ELF file",
        "can't execute: Permission denied",
        "Exec format error",
        "QNN SetupBackend failed",
        "Unable to load op pkg",
        "registerOpPackage* failed",
        "registerOpPackage failed",
        "Failed to get context binary info",
        "No usable temporary directory found",
        "database or disk is full",
        "There is not enough space on the disk",
        "^Unable to generate binary for",
        "Too many open files",
        "[Errno 5] Input/output error",
        "Stale file handle",
        "fork: * Resource temporarily unavailable",
        "fork: Resource temporarily unavailable",
        "has dtype {found} but the method expects {wanted}",
        "has rank {found:n}, but the method expects rank {wanted:n}",
        "Method * takes {wanted:n} inputs, but got {found:n}",
        "In function {kernel}_out(), assert failed",
        "The context binary contains {graphs:n} graphs",
        "exception in QnnContext_createFromBinary",
        "Can't create dlc from binary",
        "Failed to parse QNN Graph Info",
        "Failed to retrieve QNN graph",
        "QNN graph execute error",
        "input * of * is *, which does not fit",
        "setting input * failed with error",
        "loading the program failed",
        "mapping the program failed",
        "the program has no method",
        "loading the method * failed",
        "executing the method * failed",
        "^qnn_executor_runner can't",
    }
)
"""The rules' phrases that it lacked."""
