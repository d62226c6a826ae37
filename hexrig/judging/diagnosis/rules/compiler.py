"""The log rules for export, lowering, and the HTP compiler's graph preparation."""

from hexrig.judging.diagnosis.rule import Area, Kind, Role, Rule
from hexrig.judging.diagnosis.rules.runtime import DELEGATE_INIT
from hexrig.observation import Stage
from hexrig.result import Blame

GRAPH_PREPARE = Kind(
    "graph_prepare",
    Blame.PROGRAM,
    Area.COMPILER,
    "The validator accepted the ops, but the HTP compiler could not build their graph. "
    "Reduce the case to the op at fault, and try another precision or SDK.",
)
BAD_QUANTIZATION = Kind(
    "bad_quantization",
    Blame.PROGRAM,
    Area.COMPILER,
    "Calibration saw an infinity, a NaN or no range at all. Use a finite mask value such as -100 for -inf.",
)
OP_PACKAGE = Kind(
    "op_package", Blame.PROGRAM, Area.COMPILER, "Correct the custom op package, and build it with this SDK."
)
CONTEXT_BINARY = Kind(
    "context_binary",
    Blame.PROGRAM,
    Area.COMPILER,
    "QNN gave no context binary. Shard or quantize a large model; otherwise compile with debug=True.",
)
NOT_DELEGATED = Kind(
    "not_delegated",
    Blame.PROGRAM,
    Area.COMPILER,
    "The partitioner kept this op whole for the HTP and then refused it, so it can't fall back to the CPU. "
    "Remove the reason for the refusal.",
)
EXPORT_ERROR = Kind(
    "export_error",
    Blame.PROGRAM,
    Area.COMPILER,
    "torch.export can't trace the module. A common reason is control flow that depends on a tensor's values.",
)
CASE_ERROR = Kind("case_error", Blame.PROGRAM, Area.COMPILER, "Correct the case: it must run in plain PyTorch.")
QUANTIZATION_ERROR = Kind(
    "quantization_error",
    Blame.PROGRAM,
    Area.COMPILER,
    "The traceback shows the annotator or observer that raised.",
)
LOWERING_ERROR = Kind(
    "lowering_error", Blame.PROGRAM, Area.COMPILER, "The traceback shows the pass or builder that raised."
)

# Its reason may be a missing file, which elsewhere is the lab's fault. So it stands before the toolchain's rules.
OP_PACKAGE_NOT_LOADED = Rule(
    OP_PACKAGE,
    (
        "Error attempting to load dynamic library {package}",
        "Unable to find the op package initialization function * in op package {package}",
    ),
    constraint="the op package {package} must load",
    advice="The op package did not load. Check its path, and build it against the SDK that loads it.",
)

# For an attempt's exception that no phrase matches.
RAISED_IN_STAGE = {
    Stage.CASE: Rule(CASE_ERROR, ()),
    Stage.EXPORT: Rule(EXPORT_ERROR, ()),
    Stage.QUANTIZE: Rule(QUANTIZATION_ERROR, ()),
    Stage.LOWER: Rule(LOWERING_ERROR, ()),
}

_EARLIER = frozenset({Area.COMPILER, Area.MEMORY, Area.SETUP, Area.DSP})
_AFTER_REJECTION = frozenset({Area.REJECTION})
_SAME_RANK = "After a convolution the backend moves the channels last. Give all of the op's operands one rank."

RULES = (
    Rule(
        BAD_QUANTIZATION,
        ("has a bad scale", "bad stepsize"),
        constraint="a quantization scale must be finite and not close to zero",
    ),
    Rule(OP_PACKAGE, ("Memory properties specified twice for operator {operator}",)),
    Rule(
        OP_PACKAGE,
        (
            "Failed to register op package",
            "Op package * not found",
            "Unable to load op pkg",
            "registerOpPackage* failed",
            "registerOpPackage failed",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        GRAPH_PREPARE,
        ("could not create op: {htp_op}",),
        constraint="the HTP must have an implementation of {htp_op} for these types and shapes",
    ),
    Rule(
        GRAPH_PREPARE,
        ("no properties registered for {htp_op}",),
        constraint="the HTP must have an implementation of {htp_op} for these types and shapes",
    ),
    # With these two the compiler still gives a program, and its numbers are wrong.
    Rule(
        GRAPH_PREPARE,
        ("elementwise op applied to mismatched shapes",),
        constraint="an elementwise op's operands must broadcast in the layout that they have on the HTP",
        advice=_SAME_RANK,
    ),
    Rule(
        GRAPH_PREPARE,
        ("required_h_before = {padding:n} and filt_h = {kernel:n}",),
        constraint="a convolution's padding ({padding}) must not exceed its kernel's height ({kernel})",
        advice="Pad with an op of its own before the convolution.",
    ),
    Rule(
        LOWERING_ERROR,
        ("permute(sparse_coo): * input.dim() = {rank:n} is not equal to len(dims) = {dims:n}",),
        constraint="a tensor of rank {rank} can't be permuted in {dims} dims",
        advice=_SAME_RANK,
    ),
    Rule(GRAPH_PREPARE, ("has input with id 0",), Role.SYMPTOM, _EARLIER | _AFTER_REJECTION),
    Rule(GRAPH_PREPARE, ("Failed to add node",), Role.SYMPTOM, _EARLIER | _AFTER_REJECTION, codes=(3110, 6005)),
    # Unlike the phrases below, it is printed when a binary is loaded.
    Rule(DELEGATE_INIT, ("Failed to get context binary info",), Role.SYMPTOM, _EARLIER),
    Rule(
        CONTEXT_BINARY,
        (
            "graph binary to be saved to cache",
            "Failed to generate Qnn context binary",
            "Fail to get context binary",
            "error during serialize",
            "Failed to serialize",
            "Failed to get serialized binary",
            "Context binary size calculation failed",
            "Get context binary info failed",
            "Failed to get context binary",
            "Could not get the required binary size",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        GRAPH_PREPARE,
        (
            '"{node}" generated: ',
            "could not create op",
            "graph prepare failed",
            "graphMainFinalizePostPrepare: prepare failed",
            "Failed to finalize",
            "Finalize * failed",
            "Graph Finalize failure",
            "was not finalized",
            "Fail to compile QNN graph",
            "Failed to add node",
            "Failed to append node",
            "Failed to construct common node",
            "preparation failed with err",
            # The compiler's own sources, whatever they say.
            ".cc:*:ERROR:",
            "graph_prepare.cc:",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        NOT_DELEGATED,
        (
            "Node {node} with op <EdgeOpOverload: {op}>* was not decomposed or delegated",
            "Node {node} with op * was not decomposed or delegated",
        ),
        follows=_AFTER_REJECTION,
    ),
    Rule(
        LOWERING_ERROR,
        ("Missing out variants: {'{op}'",),
        follows=_AFTER_REJECTION,
        advice="The op was left on the CPU, where ExecuTorch has no kernel for it.",
    ),
    Rule(
        LOWERING_ERROR,
        (
            "KeyError: '{op:aten}'",
            "is not supported in Qnn",
            "SpecViolationError",
            "QNN graph I/O does not match",
        ),
    ),
    Rule(
        LOWERING_ERROR,
        ("An error occurred when running the '{pass}' pass",),
        Role.SYMPTOM,
        _EARLIER | {Area.UNKNOWN},
    ),
    Rule(
        EXPORT_ERROR,
        ("torch._dynamo.exc.{exception}:", "GuardOnDataDependentSymNode:", "ConstraintViolationError:"),
    ),
)
