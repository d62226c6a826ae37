"""The log rules for ExecuTorch's runtime: loading a program and executing it."""

from hexrig.judging.diagnosis.lines import Level
from hexrig.judging.diagnosis.rule import ANY_FAULT, Area, Kind, Role, Rule
from hexrig.result import Blame

KERNEL_MISSING = Kind(
    "kernel_missing",
    Blame.PROGRAM,
    Area.RUNTIME,
    "The op was left on the CPU, where the runner has no kernel for it. Delegate it, or link a kernel.",
)
KERNEL_FAILED = Kind(
    "kernel_failed",
    Blame.PROGRAM,
    Area.RUNTIME,
    "An op that was left on the CPU refused its arguments. Find out why it was not delegated.",
)
INPUT_MISMATCH = Kind(
    "input_mismatch",
    Blame.PROGRAM,
    Area.RUNTIME,
    "The inputs differ from those that the program was exported with, in number, type or shape.",
)
DELEGATE_SIGNATURE = Kind(
    "delegate_signature",
    Blame.PROGRAM,
    Area.RUNTIME,
    "The graph has other inputs and outputs than the program passes. Look for errors in the compile log.",
)
PROGRAM_LOAD = Kind(
    "program_load",
    Blame.UNKNOWN,
    Area.RUNTIME,
    "Check that the whole .pte file arrived, and that the runner is of the ExecuTorch version that wrote it.",
)
DELEGATE_INIT = Kind(
    "delegate_init",
    Blame.UNKNOWN,
    Area.RUNTIME,
    "QNN could not load the compiled graph. Its reason is in an earlier line, or in logcat.",
)
WEIGHT_SHARING = Kind(
    "weight_sharing",
    Blame.PROGRAM,
    Area.RUNTIME,
    "The emulator can't load shared weights. Run it on a phone, or compile it without sharing them.",
)
EXECUTE_FAILED = Kind(
    "execute_failed",
    Blame.UNKNOWN,
    Area.RUNTIME,
    "The graph loaded but did not run. Run it again: if it recurs, reduce the case.",
)

# The error code of these lines says whose fault it was.
CONTEXT_CREATION = ("create context from binary", "create from binary fail", "get context blob")

_EARLIER = ANY_FAULT - {Area.UNKNOWN, Area.PROCESS}

RULES = (
    Rule(WEIGHT_SHARING, ("Shared weights buffer isn't supported on this platform",)),
    Rule(
        KERNEL_MISSING,
        ("Missing operator: [*] {op}", "kernel '{op}' not found"),
        Role.SYMPTOM,
        frozenset({Area.REJECTION, Area.RUNTIME}),
    ),
    Rule(KERNEL_MISSING, ("don't have corresponding operator registered",), Role.SYMPTOM, _EARLIER),
    Rule(
        KERNEL_FAILED,
        ("KernelCall failed at instruction * in operator {op}: {code:n}",),
        Role.SYMPTOM,
        _EARLIER | {Area.REJECTION},
    ),
    Rule(
        INPUT_MISMATCH,
        (
            "has unexpected scalar type: expected {wanted} but was {found}",
            "has dtype {found} but the method expects {wanted}",
            "has rank {found:n}, but the method expects rank {wanted:n}",
            "Method * takes {wanted:n} inputs, but got {found:n}",
            "size mismatch. file bytes: {file_bytes:n}, tensor bytes: {tensor_bytes:n}",
            "Number of inputs (*) mismatch with input",
            "Invalid number of inputs provided",
            "Attempted to resize a static tensor",
            "Attempted to resize a bounded tensor",
            "Attempted to change the tensor rank",
            "input * of * is *, which does not fit",
        ),
    ),
    Rule(
        INPUT_MISMATCH,
        ("Error resizing tensor at input", "Error setting input", "setting input * failed with error"),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        DELEGATE_SIGNATURE,
        ("context binary binds {bound:n} tensors * passed {passed:n} arguments",),
        Role.SYMPTOM,
        _EARLIER,
        constraint="the graph must bind as many tensors ({bound}) as the program passes ({passed})",
    ),
    Rule(
        KERNEL_FAILED,
        (
            "Unhandled dtype {dtype} for {kernel}",
            "Check failed (*): Tensors do not match",
            "Check failed (tensor",
            "Check failed (check_",
            "In function {kernel}_out(), assert failed",
        ),
        Role.SYMPTOM,
        _EARLIER | {Area.REJECTION},
    ),
    Rule(
        PROGRAM_LOAD,
        (
            "Program identifier * != expected",
            "Failed to parse model file",
            "FileDataLoader::from() failed",
            "File size is too small",
            "data may be truncated or corrupt",
            "Program validation failed",
            "Extended header may be corrupt",
            "No method named",
            "Failed to open *.pte",
            "Failed to load program",
            "loading the program failed",
            "mapping the program failed",
            "the program has no method",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        DELEGATE_INIT,
        ("The context binary contains {graphs:n} graphs",),
        level=Level.WARNING,
        constraint="this runner takes one graph in a context binary, and it has {graphs}",
        advice="Use a newer runner, or compile each method by itself.",
    ),
    Rule(
        DELEGATE_INIT,
        (
            *CONTEXT_CREATION,
            "exception in QnnContext_createFromBinary",
            "Can't create dlc from binary",
            "Failed to parse QNN Graph Info",
            "Failed to retrieve QNN graph",
            "Failed to create QNN context",
            "QNN context cache is invalid",
            "Failed to retrieve backend binary info",
            "retrieve graph",
            "Failed to register context to device",
            "Failed to initialize graph with id",
            "Context * failed on pd",
            "Trying context create from binary",
            "PreRegisterMem failed",
            "Skel failed to process context binary",
            "Fail to pre register custom memory",
            "Fail to register to shared memory",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        EXECUTE_FAILED,
        (
            "qnn_graph_execute failed",
            "QNN graph execute error",
            "Failed to execute graph",
            "Graph * failed in execution",
            "Graph Execution failure",
            "DMA execution error",
            "Dma execution failed",
            "skelExecute call failed",
            "Fail to process * Profile",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        DELEGATE_INIT,
        (
            "Fail to configure Qnn",
            "Fail to initialize Qnn Manager",
            "Init failed for backend",
            "Loading of method * failed",
            "Failed to load method",
            "loading method * failed",
            "loading the method * failed",
        ),
        Role.ECHO,
        ANY_FAULT,
    ),
    Rule(
        EXECUTE_FAILED,
        (
            "Fail to execute graph",
            "CALL_DELEGATE execute failed",
            "Execution of method * failed",
            "method->execute() failed",
            "Failed to execute method",
            "executing the method * failed",
        ),
        Role.ECHO,
        ANY_FAULT,
    ),
)
