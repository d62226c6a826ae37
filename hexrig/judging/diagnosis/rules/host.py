"""The log rules for the machine that compiles or drives the phone."""

from hexrig.judging.diagnosis.rule import Area, Kind, Rule
from hexrig.result import Blame

DISK_FULL = Kind("disk_full", Blame.LAB, Area.SETUP, "Free space on the disk that the message names.")
HOST_FAILURE = Kind(
    "host_failure",
    Blame.LAB,
    Area.SETUP,
    "Raise the host's limits on open files and processes, or check the disk that failed.",
)
MISSING_MODULE = Kind("module_missing", Blame.LAB, Area.SETUP, "Install the module into the environment that compiles.")
HOST_MEMORY = Kind(
    "host_memory",
    Blame.UNKNOWN,
    Area.MEMORY,
    "The process ran out of memory. Use a smaller model, or run fewer at once.",
)

RULES = (
    Rule(
        DISK_FULL,
        (
            "No space left on device",
            "Disk quota exceeded",
            "No usable temporary directory found",
            "database or disk is full",
            "There is not enough space on the disk",
        ),
    ),
    Rule(
        DISK_FULL,
        ("^Unable to generate binary for",),
        advice="flatc could not write its output. Free space in the temporary folder (TMPDIR).",
    ),
    Rule(
        HOST_FAILURE,
        (
            "Too many open files",
            "[Errno 5] Input/output error",
            "Stale file handle",
            "fork: * Resource temporarily unavailable",
            "fork: Resource temporarily unavailable",
        ),
    ),
    Rule(
        MISSING_MODULE,
        (
            "No module named 'executorch.backends.qualcomm.python",
            "cannot import name 'PyQnn",
            "No module named 'PyQnn",
        ),
        advice="ExecuTorch's QNN bindings are missing. Build them with backends/qualcomm/scripts/build.sh.",
    ),
    Rule(MISSING_MODULE, ("ModuleNotFoundError: No module named '{module}'", "^No module named '{module}'")),
    Rule(
        HOST_MEMORY,
        (
            "^MemoryError",
            "std::bad_alloc",
            "DefaultCPUAllocator: * allocate",
            "Cannot allocate memory",
            "Out of memory: Killed process",
            "OutOfMemoryError",
        ),
    ),
)
