"""The log rules for libraries that are missing, or don't fit each other, the program or the phone."""

from hexrig.judging.diagnosis.lines import Level
from hexrig.judging.diagnosis.rule import Area, Kind, Role, Rule
from hexrig.judging.diagnosis.rules.runtime import CONTEXT_CREATION
from hexrig.result import Blame

TOOLCHAIN_MISMATCH = Kind(
    "toolchain_mismatch",
    Blame.LAB,
    Area.SETUP,
    "This ExecuTorch build does not work with this QNN SDK. Use an SDK that it was built for, "
    "or rebuild ExecuTorch against this one.",
)
VERSION_MISMATCH = Kind(
    "version_mismatch",
    Blame.LAB,
    Area.SETUP,
    "Run with the SDK that compiled the program or a newer one, and take every QNN library from that SDK.",
)
SOC_MISMATCH = Kind(
    "soc_mismatch",
    Blame.LAB,
    Area.SETUP,
    "The program was compiled for another SoC than it ran on. Compile it for this phone's SoC.",
)
SOC_UNKNOWN = Kind(
    "soc_unknown",
    Blame.LAB,
    Area.SETUP,
    "The SDK does not know this SoC. Use a newer SDK, and check that the device is a Snapdragon.",
)
LIBRARY_MISSING = Kind(
    "library_missing",
    Blame.LAB,
    Area.SETUP,
    "Install the library that the message names, or put its folder on LD_LIBRARY_PATH.",
)
BACKEND_SETUP = Kind(
    "backend_setup",
    Blame.LAB,
    Area.SETUP,
    "QNN did not start, so the model was never tried. Check the toolchain or phone with a one-op case.",
)
RUNNER_LIMIT = Kind(
    "runner_limit",
    Blame.LAB,
    Area.SETUP,
    "ExecuTorch's runner can't run this program on any phone. Add hexrig's runner to the build, or use the emulator.",
)

_EARLIER = frozenset({Area.SETUP, Area.DSP, Area.MEMORY})

RULES = (
    Rule(RUNNER_LIMIT, ("^qnn_executor_runner can't",)),
    Rule(
        TOOLCHAIN_MISMATCH,
        ("unknown custom config socModel 0$",),
        constraint="ExecuTorch and the SDK must agree on the layout of the device's configuration",
    ),
    Rule(
        TOOLCHAIN_MISMATCH,
        ("version {found} is not supported. The minimum supported version is {minimum}",),
        constraint="the QNN library must be version {minimum} or later, and is {found}",
    ),
    Rule(
        TOOLCHAIN_MISMATCH,
        (
            "is not supported for Qnn IR backend",
            "Interface Num Providers is",
            "Interface failed to get providers",
            "Unable to find a valid interface",
            "Cannot load symbol Qnn",
        ),
    ),
    Rule(
        TOOLCHAIN_MISMATCH,
        ("duplicate op key",),
        advice="Two QNN SDKs were loaded into one process. Use one process for each SDK.",
    ),
    Rule(
        TOOLCHAIN_MISMATCH,
        ("Backend QnnBackend is not registered", "Backend QnnBackend is not available"),
        advice="The runner was built without the QNN backend. Build it with EXECUTORCH_BUILD_QNN=ON.",
    ),
    Rule(
        TOOLCHAIN_MISMATCH,
        ("cannot import name '{name}' from 'torch", "cannot import name '{name}' from 'executorch"),
        advice="Install the versions of torch and torchao that this ExecuTorch requires.",
    ),
    Rule(
        VERSION_MISMATCH,
        ("{library} lib id mismatch: expected ({wanted}), detected ({found})",),
        constraint="the {library} library must be {wanted}, and is {found}",
        advice="A library of another SDK was loaded, often the phone's own. Push all from one SDK, and "
        "put that folder first on LD_LIBRARY_PATH and ADSP_LIBRARY_PATH.",
    ),
    Rule(
        VERSION_MISMATCH,
        (
            "lib id mismatch",
            "Using newer context binary on old SDK",
            "Can't read future blob",
            "Unable to determine Context Blob format",
            "context binary version * not supported",
            "Skel * version mismatch",
        ),
    ),
    # ExecuTorch only warns of it, and then fails with errors that give no reason.
    Rule(
        VERSION_MISMATCH,
        ("Unknown QNN {part:text} version {version:n}",),
        level=Level.WARNING,
        constraint="the runner must know version {version} of the context binary's {part}",
        advice="The runner is too old for this binary. Rebuild it with the SDK that compiled the program.",
    ),
    Rule(VERSION_MISMATCH, CONTEXT_CREATION, Role.SYMPTOM, _EARLIER, codes=(5000,)),
    Rule(
        SOC_MISMATCH,
        ("Request feature {feature:text} with value {value:n} unsupported",),
        constraint="the phone must offer the {feature} that the program was compiled for ({value})",
    ),
    Rule(SOC_MISMATCH, ("Unsupported HTP arch {arch:n}",), constraint="the phone must have HTP v{arch}"),
    Rule(SOC_MISMATCH, CONTEXT_CREATION, Role.SYMPTOM, _EARLIER, codes=(5005,)),
    Rule(
        SOC_UNKNOWN,
        (
            "No Snapdragon SOC detected",
            "Unsupported SnapdragonModel",
            "Unsupported SoC model",
            "SoC model * is unknown",
            "unknown custom config socModel",
            "Failed to detect the platform",
        ),
    ),
    Rule(
        LIBRARY_MISSING,
        (
            "{library}: cannot open shared object file",
            'library "{library}" not found',
            'library "{library}" needed or dlopened by',
            "version `{version}' not found",
            "Cannot Open QNN library {library}",
            "Unable to load shared buffer. dlerror",
            "CANNOT LINK EXECUTABLE",
            "error while loading shared libraries",
            "UnsatisfiedLinkError",
            "ImportError: * undefined symbol",
            "symbol lookup error",
            "Unable to load backend",
            "Failed to load * libQnn",
            "Failed to load libQnn",
            "Failed to load libcdsprpc",
            "PrepareLibLoader Failed",
            "HTP Prepare backend loading failed",
        ),
    ),
    Rule(
        LIBRARY_MISSING,
        (
            "QNN_SDK_ROOT * not set",
            "QNN_SDK_ROOT not set",
            "Please set * QNN_SDK_ROOT",
            "QNN_SDK_ROOT must be",
        ),
        advice="Set QNN_SDK_ROOT to the SDK's folder.",
    ),
    Rule(
        LIBRARY_MISSING,
        (
            "sh: * ./*: inaccessible or not found",
            "sh: ./*: inaccessible or not found",
            "runner: inaccessible or not found",
            "not executable: * ELF file",
            "can't execute: Permission denied",
            "Exec format error",
        ),
        advice="The shell could not start the program. Push it, make it executable, and build it for this CPU.",
    ),
    Rule(
        BACKEND_SETUP,
        (
            "Failed to create device",
            "Failed to create backend_handle",
            "Device Creation failure",
            "Failed to init router",
            "QNN_DEVICE_ERROR_",
            "Failed to parse * config: 14001",
            "default platform info",
            "Fail to configure Qnn device",
            "Fail to configure Qnn backend$",
            "Fail to get or create shared Qnn backend bundle",
            "Fail to load Qnn * library",
            "Fail to load Qnn library",
            "Fail to start backend",
            "Fail to setup Dlc environment",
            "Failed to load Qnn backend",
            "Failed to initialize QNN backend",
            "QNN SetupBackend failed",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
)
