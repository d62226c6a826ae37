"""Decides which failures are one fault. Each gets a key, and those with one key have one cause.

The keys err towards merging: two wrong answers of one op are one fault, unless they differ in what is wrong, in the
kind of their operands, or in needing a neighbour.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hexrig.graph import Graph, Node
from hexrig.judging.diagnosis.signature import mask
from hexrig.judging.wrong_numbers import MAX_NAMED_OPS, computes
from hexrig.reports.matrix import op_of
from hexrig.result import Diagnostic, Result, Verdict

WITH_NEIGHBOURS = ":with neighbours"
# Many builders take a dim modulo the rank.
RANK_0 = "op_*.py:dim % rank of a scalar"
MAX_CONDITIONS = 4
MESSAGE_CHARS = 60
# Ops that share a builder, a pass or a kernel, so that their faults go together.
_FAMILIES = {
    "comparison": "eq ne ge gt le lt greater greater_equal less less_equal not_equal isclose",
    "amax": "amax amin aminmax",
    "argmax": "argmax argmin",
    "max": "max min",
    "maximum": "maximum minimum fmax fmin",
    "clamp": "clamp clamp_min clamp_max clip hardtanh relu6",
    "topk": "topk sort argsort msort",
    "elu": "elu selu celu",
    "view": "view reshape view_as reshape_as flatten unflatten ravel",
    "permute": "permute transpose t movedim mT mH numpy_T matrix_H",
    "cat": "cat hstack vstack dstack column_stack",
    "split": "split split_with_sizes chunk tensor_split hsplit vsplit dsplit",
    "matmul": "matmul mm bmm",
    "pad": "pad constant_pad_nd",
    "div": "div true_divide",
    "var": "var std var_mean std_mean",
    "flip": "flip fliplr flipud",
    "repeat": "repeat tile",
    "expand": "expand expand_as broadcast_to",
    "grid_sampler": "grid_sampler grid_sampler_2d grid_sampler_3d",
    "upsample_nearest2d": "upsample_nearest1d",
    "upsample_bilinear2d": "upsample_linear1d",
    "adaptive_max_pool2d": "adaptive_max_pool1d",
    "max_pool2d": "max_pool1d",
    "avg_pool2d": "avg_pool1d",
    "batch_norm": "batch_norm_legit batch_norm_legit_functional batch_norm_legit_no_training batch_norm_with_update",
}
_FAMILY_OF = {op: family for family, ops in _FAMILIES.items() for op in ops.split()}
_BACKEND_FRAME = re.compile(r'backends/qualcomm/(?:builders|_passes|quantizer)/(?:\w+/)*(\w+\.py)", line .*\n +(.*)')
_PASS = re.compile(r"An error occurred when running the '(\w+)' pass")
_ANY_OP = re.compile(r"aten(?:::|\.)[\w.]+")
# The HTP's compiler numbers its nodes in hexadecimal.
_NODE = re.compile(r"\bnode [0-9a-f]+\b")
_SUBJECT = re.compile(r"mismatch:(clipped|float64_input|input_layout):")
# Passes over the whole graph cause these, whichever op gives the output.
_OF_ANY_OP = ("its dtype is int32, not int64", "its shape is [1], not []")
# Their messages say nothing of the cause.
_BY_OP = ("crash", "timeout", "memory_limit", "exit_status", "killed", "execute_failed")


def plain_name(op: str) -> str:
    """Names an op without its overload and variant, such as `select` for `aten.select_copy.int`."""
    stem = (op.split(".")[1] if "." in op else op).strip("_")
    return stem.removeprefix("native_").removesuffix("_copy").removesuffix("_with_indices")


def family_of(op: str) -> str:
    """Names the group of ops that one belongs to, such as `comparison` for `aten.gt.Tensor`."""
    return _FAMILY_OF.get(name := plain_name(op), name)


class Symptom(NamedTuple):
    """A failing result with what is known of its case, from which its fault's key follows."""

    result: Result
    graph: Graph | None
    """As it was exported. None for a ready program, and once its file has been freed."""
    bad_op: str | None = None
    """The op that a triage found wrong by itself."""
    is_quantizers: bool = False
    """The quantizer's loss is all that is wrong."""

    @property
    def calls(self) -> list[Node]:
        """Lists the nodes that compute something."""
        return (
            [node for node in self.graph.nodes if "." in node.op and computes(node) and "._assert" not in node.op]
            if self.graph
            else []
        )

    @property
    def subject(self) -> Node | None:
        """Picks the node to blame: of the op that is known to be wrong or that the case is named after, or the last."""
        named = [self.bad_op, op_of(self.result.case).removeprefix("op/")]
        families = [family_of(op) for op in named if op]
        found = (node for family in families for node in reversed(self.calls) if family_of(node.op) == family)
        return next(found, self.calls[-1] if self.calls else None)

    @property
    def is_whole_model(self) -> bool:
        """Tells whether it has too many ops to blame any without a triage."""
        return self.graph is None or len({node.op for node in self.calls}) > MAX_NAMED_OPS

    @property
    def ops(self) -> tuple[str, ...]:
        """Lists the op at fault, if one is known, and then the others of a small case."""
        delegation, root = self.result.delegation, self._root
        named: Sequence[str | None] = [self.bad_op, root.op if root else None]
        if self.result.verdict is Verdict.FALLBACK and delegation:
            named = [node.op for node in delegation.cpu_nodes if not node.allowed][:1]
        if self.is_whole_model and not self.bad_op:
            return tuple(filter(None, named))[:1]
        return tuple(dict.fromkeys(node.op for node in (self.subject, *self.calls) if node))

    @property
    def conditions(self) -> tuple[str, ...]:
        """Spells the calls of a small case."""
        graph = self.graph
        return (
            tuple(_spelled(node, graph) for node in self.calls) if graph and len(self.calls) <= MAX_CONDITIONS else ()
        )

    @property
    def _root(self) -> Diagnostic | None:
        is_error = self.result.verdict in (Verdict.COMPILE_ERROR, Verdict.RUN_ERROR)
        # An op without a builder is at most a bystander of an error.
        found = sorted(
            self.result.diagnostics, key=lambda each: each.kind == "op_unsupported" or each.severity != "error"
        )
        return found[0] if is_error and found else None

    @property
    def has_key_of_an_op(self) -> bool:
        """Tells whether its key rests on which op is blamed, which only a triage can tell of several."""
        return self.result.verdict is Verdict.MISMATCH or (self._root is not None and self._root.kind in _BY_OP)

    @property
    def key(self) -> str:
        """Names its fault."""
        result = self.result
        if result.verdict is Verdict.MISMATCH:
            return f"mismatch:{self._wrong_answer()}"
        if root := self._root:
            return f"error:{self._error(root)}"
        left = [node for node in result.delegation.cpu_nodes if not node.allowed] if result.delegation else []
        if result.verdict is Verdict.FALLBACK and left:
            first = min(left, key=lambda node: node.cause == "partitioner")
            return f"fallback:{family_of(first.op)}:{first.cause}"
        return result.signature or result.verdict

    def _blamed(self) -> str:
        subject = self.subject
        if subject is None or (self.is_whole_model and not self.bad_op):
            return f"model({self.result.case}, {self.result.recipe})"
        return family_of(subject.op)

    def _wrong_answer(self) -> str:
        checks, subject = self.result.failed_checks, self.subject
        if match := _SUBJECT.match(self.result.signature or ""):
            return match[1]
        if self.is_quantizers:
            return f"{self._blamed()}:quantizer"
        if len(checks) == 1 and (common := next((each for each in _OF_ANY_OP if each in self.result.summary), None)):
            return common
        what = next((check for check in ("shape", "dtype", "graph", "matching_scales") if check in checks), "numbers")
        operand = self.graph.by_name[subject.inputs[0]] if self.graph and subject and subject.inputs else None
        # The first operand of `where` only chooses among the others.
        is_of_integers = operand and "float" not in (operand.dtype or "float") and self._blamed() != "where"
        kind = " of integers" if is_of_integers else ""
        return f"{self._blamed()}:{what}{kind}{WITH_NEIGHBOURS * (len(self.calls) > 1)}"

    def _error(self, root: Diagnostic) -> str:
        diagnostics, traceback = self.result.diagnostics, self.result.traceback or ""
        if root.kind == "kernel_missing" or any("Missing out variants" in each.message for each in diagnostics):
            return "no kernel on the CPU"
        if any(each.kind == "not_delegated" for each in diagnostics):
            return "kept whole and then refused"
        if root.kind in _BY_OP:
            return f"{root.kind}:{self._blamed()}"
        if "ZeroDivisionError: integer modulo by zero" in root.message and "/builders/" in traceback:
            return RANK_0
        # The line that raised is the cause, whatever sizes and names its message holds.
        for raised in traceback.split("\nThe above exception"):
            if frames := [each for each in _BACKEND_FRAME.findall(raised) if each[0] != "qnn_pass_manager.py"]:
                # A pass ends by tracing the graph again, which finds what any earlier one broke.
                file, line = frames[-1]
                return f"{file}:{_masked(root) if 'super().call(' in line else line}"
        if root.kind in ("op_rejected", "kernel_failed") and root.op:
            return f"{root.kind}:{family_of(root.op)}"
        if failed_pass := _PASS.search(traceback):
            return f"pass:{failed_pass[1]}"
        return f"{root.kind}:{_masked(root)}"


def _masked(root: Diagnostic) -> str:
    message = _NODE.sub("node 0", root.message.rpartition("ERROR:")[2])
    return mask(_ANY_OP.sub("OP", message))[:MESSAGE_CHARS]


def is_in_python(key: str) -> bool:
    """Tells whether a fault is an exception in the backend's own source, which no SDK has a part in."""
    return key.split(":")[0] == "error" and key.split(":")[1].endswith(".py")


def keys_to_merge_with(key: str) -> Sequence[str]:
    """Lists the keys under which a fault may be known already. An op that is wrong alone is so among others too."""
    return list(dict.fromkeys([key.removesuffix(WITH_NEIGHBOURS), key]))


def _spelled(node: Node, graph: Graph) -> str:
    def tensor(source: Node) -> str:
        return f"{'constant ' * (source.op == 'constant')}{source.dtype}{list(source.shape or ())}"

    operands = (tensor(graph.by_name[name]) for name in node.inputs)
    arguments = (f"{name}={value}" for name, value in node.args.items() if value is not None)
    return f"{node.op}({', '.join([*operands, *arguments])})"
