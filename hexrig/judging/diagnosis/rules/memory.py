"""The log rules for the HTP's memory limits. The host's are in `process`."""

from hexrig.judging.diagnosis.rule import Area, Kind, Role, Rule
from hexrig.judging.diagnosis.rules.runtime import CONTEXT_CREATION
from hexrig.result import Blame

VTCM_EXCEEDED = Kind(
    "vtcm_exceeded",
    Blame.PROGRAM,
    Area.MEMORY,
    "Split the op along its channels or its spatial dimensions, or use a narrower precision.",
)
GRAPH_TOO_LARGE = Kind(
    "graph_too_large",
    Blame.PROGRAM,
    Area.MEMORY,
    "The limit is the HTP's, not the host's. Shard the model, shorten its sequences or use narrower weights.",
)
DSP_MEMORY = Kind(
    "dsp_memory",
    Blame.PROGRAM,
    Area.MEMORY,
    "Shard the model or use narrower weights. If a small model fails too, reboot the phone to free leaks.",
)

_EARLIER = frozenset({Area.MEMORY, Area.DSP, Area.SETUP})

RULES = (
    Rule(
        VTCM_EXCEEDED,
        ('"{htp_op}" * requires {required_bytes:n} bytes of TCM, * TCM size of {available_bytes:n}',),
        constraint="one op must fit in VTCM, but {htp_op} needs {required_bytes} bytes of {available_bytes}",
    ),
    Rule(
        VTCM_EXCEEDED,
        ("Operator named {htp_op:text} (*) not sufficiently tiled to fit in TCM. Requires {required_bytes:n} bytes",),
        constraint="one op must fit in VTCM, but {htp_op} needs {required_bytes} bytes",
    ),
    Rule(
        VTCM_EXCEEDED,
        (
            "greater than the TCM size",
            "bytes of TCM",
            "not sufficiently tiled to fit in TCM",
            "Insufficient TCM",
            "Insufficient VTCM",
            "does not fit in VTCM",
        ),
        constraint="one op must fit in VTCM",
    ),
    Rule(
        VTCM_EXCEEDED,
        ("required TCM size {required_bytes:n} too big for hardware (only {available_bytes:n} bytes",),
        constraint="the VTCM that the compiler's options ask for ({required_bytes} bytes) must be there",
        advice="Lower the VTCM size in the compiler's options, or compile for the SoC that will run it.",
    ),
    Rule(
        GRAPH_TOO_LARGE,
        ("Overflow computing tensor byte size",),
        constraint="one tensor must be smaller than 4 GB",
    ),
    Rule(
        GRAPH_TOO_LARGE,
        ("graph requires estimated allocation of {required_kb:n} KB, limit is {limit_kb:n} KB",),
        constraint="a graph must fit in {limit_kb} KB, and this one needs {required_kb} KB",
    ),
    Rule(
        GRAPH_TOO_LARGE,
        ("Failed to find available PD * context size estimate {context_bytes:n}",),
        constraint="a context must fit in a process domain (4 GB at most), and needs {context_bytes} bytes",
    ),
    Rule(
        GRAPH_TOO_LARGE,
        (
            "graph requires estimated allocation",
            "memory usage too large",
            "couldn't insert overall len",
            "Failed to find available PD",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        DSP_MEMORY,
        ("fastrpc memory map for fd: * with length: {length_bytes:n} failed",),
        Role.SYMPTOM,
        _EARLIER,
        constraint="a buffer of {length_bytes} bytes must fit in the DSP's address space",
    ),
    Rule(
        DSP_MEMORY,
        (
            "Failed to map * buffer",
            "Failed to map buffer",
            "Mapping buffer * failed",
            "mmap64* failed",
            "fastrpc mmap error",
            "Could not map * buffer",
            "Could not allocate persistent weights buffer",
            "Failed to initialize graph memory",
            "Size Calculation encounter error",
            "fastrpc memory map * failed",
            "fastrpc_mmap failed",
            "Failed to allocate the tensor by RPC memory",
            "rpcmem_alloc* failed",
            "Failed to allocate * spill",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    # 1002 is QNN's MEM_ALLOC.
    Rule(
        DSP_MEMORY,
        (*CONTEXT_CREATION, "Failed to initialize graph with id"),
        Role.SYMPTOM,
        _EARLIER,
        codes=(1002,),
    ),
)
