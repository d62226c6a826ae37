"""The log rules for how a process ends: signals, exit statuses, timeouts and exceptions."""

from hexrig.judging.diagnosis.rule import ANY_FAULT, UNKNOWN, Area, Kind, Role, Rule
from hexrig.result import Blame

CRASH = Kind(
    "crash",
    Blame.UNKNOWN,
    Area.PROCESS,
    "Native code crashed. Run it again: if it recurs, reduce the case, and try another SDK.",
)
KILLED = Kind("killed", Blame.UNKNOWN, Area.PROCESS, "Something outside killed the process, most often for its memory.")
EXIT_STATUS = Kind("exit_status", Blame.UNKNOWN, Area.PROCESS)
TIMEOUT = Kind("timeout", Blame.UNKNOWN, Area.PROCESS, "Raise the time limit, or reduce the case.")
MEMORY_LIMIT = Kind("memory_limit", Blame.PROGRAM, Area.PROCESS, "Raise the memory limit, or reduce the case.")
RESOURCE_LIMIT = Kind(
    "resource_limit", Blame.PROGRAM, Area.PROCESS, "Reduce the case, or have the worker's limit raised."
)
PYTHON_EXCEPTION = Kind("python_exception", Blame.UNKNOWN, Area.UNKNOWN)
LAB_FAILURE = Kind("lab_failure", Blame.LAB, Area.PROCESS, "This says nothing of the op. Run it again.")

# Rules without phrases are for what no phrase matched.
UNKNOWN_ERROR = Rule(UNKNOWN, ())
UNKNOWN_QNN_ERROR = Rule(UNKNOWN, ())
EXCEPTION = Rule(PYTHON_EXCEPTION, ())
LAB_FAILED = Rule(LAB_FAILURE, ())
OVER_MEMORY_LIMIT = Rule(MEMORY_LIMIT, ())
OVER_OTHER_LIMIT = Rule(RESOURCE_LIMIT, ())

_NATIVE = ANY_FAULT - {Area.UNKNOWN}

CRASHED = Rule(
    CRASH,
    (
        "Fatal signal * ({signal})* in tid * ({process:text})",
        "Fatal signal * ({signal})",
        "^signal * ({signal}), code",
        "killed by SIG",
        "killed by signal {signal:n}",
        "died with <Signals.{signal}:",
        "Segmentation fault",
        "^Bus error",
        "^Illegal instruction",
        "^Floating point exception",
        "(core dumped)",
        "Fatal Python error",
        "double free or corruption",
        "stack smashing detected",
        "^free(): invalid",
        "^malloc(): ",
    ),
    Role.SYMPTOM,
    _NATIVE,
)
EXITED = Rule(
    EXIT_STATUS,
    (
        "returned non-zero exit status {code:n}",
        "Process completed with exit code {code:n}",
        "exited with status {code:n}",
        "exited with {code:n}$",
        "^exit status {code:n}",
    ),
    Role.ECHO,
    ANY_FAULT,
)
TIMED_OUT = Rule(
    TIMEOUT,
    ("^TimeoutError", "TimeoutExpired:", "Timeout >*s", "exceeded the maximum execution time"),
    Role.SYMPTOM,
    frozenset({Area.DSP, Area.ADB, Area.SETUP}),
)

RULES = (
    # The runner aborts on any failed check, so an abort alone does not say whose fault it was.
    Rule(
        CRASH,
        (
            "signal 6 (SIGABRT)* in tid * ({process:text})",
            "signal 6 (SIGABRT)",
            "killed by SIGABRT",
            "Signals.SIGABRT",
            "^Aborted$",
            "Aborted (core dumped)",
            "Fatal Python error: Aborted",
            "Abort message:",
            "terminate called after throwing",
            "terminating due to uncaught exception",
            "terminating with uncaught exception",
        ),
        Role.ECHO,
        ANY_FAULT,
        advice="The process aborted itself. The reason is in an earlier line, or in logcat.",
    ),
    Rule(
        KILLED,
        ("^Killed$", "line *: {pid:n} Killed", "killed by SIGKILL", "Signals.SIGKILL"),
        Role.SYMPTOM,
        frozenset({Area.MEMORY}),
    ),
    CRASHED,
    TIMED_OUT,
    EXITED,
)
