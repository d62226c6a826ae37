"""The log rules for ops that the validator, a builder or the partitioner leaves on the CPU."""

from hexrig.judging.diagnosis.lines import Level
from hexrig.judging.diagnosis.rule import Area, Kind, Role, Rule
from hexrig.result import Blame

OP_REJECTED = Kind(
    "op_rejected",
    Blame.PROGRAM,
    Area.REJECTION,
    "Compare the node's types, shapes and parameters with the SDK's HTP op definition supplement.",
)
PRECISION_UNSUPPORTED = Kind(
    "precision_unsupported",
    Blame.PROGRAM,
    Area.REJECTION,
    "Quantize the model for this SoC, or pick a SoC that has this precision.",
)
OP_UNSUPPORTED = Kind(
    "op_unsupported",
    Blame.PROGRAM,
    Area.REJECTION,
    "Write the op in terms of ops that the QNN backend has, or accept it on the CPU.",
)

UNEXPLAINED = Rule(OP_REJECTED, (), fatal=False)
ACCEPTED = Rule(OP_REJECTED, ("| True$", "| Forced Passed$"), Role.NOISE, level=Level.INFO)
REQUESTED_DATATYPES = Rule(OP_REJECTED, ("Requested I/O datatype set",), Role.NOISE)
PARTITIONER_REFUSED = Rule(OP_REJECTED, ("{op} | False",), level=Level.INFO, fatal=False)
BUILDER_DECLINED = Rule(
    OP_REJECTED,
    ("[QNN Delegate Op Builder]: {reason:text}$",),
    level=Level.WARNING,
    fatal=False,
    constraint="{reason}",
    advice="ExecuTorch's builder declined the node before QNN saw it. Change the argument that it names.",
)


def _reason(*phrases: str, constraint: str | None = None, advice: str | None = None) -> Rule:
    return Rule(OP_REJECTED, phrases, fatal=False, constraint=constraint, advice=advice)


def _closing(*phrases: str) -> Rule:
    return Rule(OP_REJECTED, phrases, level=Level.WARNING, fatal=False)


# In the order in which they are printed.
CLOSING_LINES = (
    _closing(
        "validateNativeOps {node}:qti.aisw:",
        "validateNativeOps master op validator {node}:qti.aisw:",
        "validateNativeOps",
    ),
    _closing("QnnBackend_validateOpConfig failed"),
    _closing(
        "Failed to validate op {node} with error",
        "Failed to validate op {node:text} with error",
        "Failed to validate op",
    ),
    _closing(
        "Qnn Backend op validation failed",
        "backendValidateOpConfig() failed for node `{node:text}`",
        "QNN op validation failed: '{node:text}'",
    ),
    PARTITIONER_REFUSED,
)

RULES = (
    ACCEPTED,
    REQUESTED_DATATYPES,
    Rule(
        OP_REJECTED,
        ("Supported I/O datatype sets", "Please refer to the 'HTP Backend Op Definition Supplement'"),
        Role.NOISE,
    ),
    Rule(
        PRECISION_UNSUPPORTED,
        ("SocModel doesn't support {precision}", "SocModel does not support {precision}"),
        constraint="the SoC must support {precision}",
    ),
    _reason(
        "has incorrect Rank {rank:n}",
        constraint="a tensor's rank must be one that the op takes on the HTP, and {rank} is not",
        advice="Reshape around the op: most HTP ops take ranks 1 to 4, and a few take 5.",
    ),
    # The validator does not say which value it means. These bounds occur only for one.
    *(
        _reason(
            f"has incorrect Value {{arch:n}}, expected >= {arch}$",
            constraint=f"the op needs HTP v{arch} or later at this precision, and the SoC has v{{arch}}",
            advice="Give this op 8-bit weights or inputs, or pick a newer SoC.",
        )
        for arch in (69, 73, 75, 79, 81)
    ),
    _reason(
        "has incorrect Value {offset:n}, expected equal to -32768",
        constraint="a 16-bit operand must be symmetric (offset -32768), and its offset is {offset}",
        advice="Quantize the op's weight or second input symmetrically, or use 8 bits for it.",
    ),
    _reason(
        "has incorrect {property} {value}, expected {expected:text}$",
        constraint="{property} must be {expected}, and is {value}",
    ),
    _reason(
        "has incorrect Datatype {datatype}",
        constraint="the op must take the tensor's datatype, and does not take {datatype}",
    ),
    _reason(" has incorrect {property} {value}", constraint="the op does not take {property} {value}"),
    _reason(
        "Unsupported input/output datatypes requested for the HTP Op '{qnn_op}' in the node '{node:text}'",
        constraint="the inputs' and outputs' datatypes must be a combination that {qnn_op} takes on the HTP",
        advice="A float among quantized types means that the op or a neighbour was not annotated.",
    ),
    _reason(
        "math invariant, {input} {parameter} ({input_value}) and {output} * ({output_value})",
        constraint="an op that only moves data must keep its input's {parameter}, "
        "but {input} has {input_value} and {output} has {output_value}",
        advice="Annotate the op so that its output shares its input's quantization parameters.",
    ),
    _reason(
        "op is math invariant",
        constraint="an op that only moves data must keep its input's scale and offset",
        advice="Annotate the op so that its output shares its input's quantization parameters.",
    ),
    _reason(
        "dimension {filter_channels:n} at index * not equal to channel_in {channels:n} / groups {groups:n}",
        constraint="the filter's input channels ({filter_channels}) must be the input's ({channels}) "
        "divided by the groups ({groups})",
        advice="The input is probably in the wrong layout (NCHW where QNN expects NHWC).",
    ),
    _reason("OpConfig validation failed for", "Op specific validation failed"),
    BUILDER_DECLINED,
    *CLOSING_LINES,
    Rule(
        OP_UNSUPPORTED,
        ("{op} | No node visitor", "{op} | Skipped, this op can be supported"),
        level=Level.INFO,
        fatal=False,
        constraint="ExecuTorch must have a QNN builder for the op",
    ),
    Rule(
        OP_UNSUPPORTED,
        ("{op} | Skipped, {reason:text}$", "{op} | Skipped: {reason:text}$"),
        level=Level.INFO,
        fatal=False,
    ),
)
