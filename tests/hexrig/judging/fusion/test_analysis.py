from pathlib import Path
from typing import Any

import pytest

from hexrig.graph import Graph, Node
from hexrig.judging.fusion import PASS_THROUGH_OPS, PATTERNS, PROFILE_PAIRS, fusions
from hexrig.result import Fusion
from tests.hexrig.judging.fusion.sketches import graph, node, optimized

CAPTURED = Path(__file__).parent / "captured"
FUSED = optimized(("ConvLayer_s1.opt", 2))
SEPARATE = optimized(("ConvLayer_s1.opt", 1), ("TableLookup", 2))
LOWERED_OPS = {"leaky_relu": "prelu", "leaky_relu_": "prelu", "relu_": "relu", "relu6": "hardtanh"}
CONV = node("conv", "conv2d", "x", "w")
LAYER = node("layer", "convolution", "x", "w")
NORM = "_native_batch_norm_legit_no_training"


def pair(
    activation: str = "relu",
    *,
    op: str = "conv2d",
    weight: tuple[int, ...] = (32, 32, 3, 3),
    arch: int = 75,
    precision: str = "8a8w",
    **args: Any,
) -> Fusion:
    """A layer with these arguments and an activation, which the compiler left separate."""
    shape = args.pop("shape", (1, 32, 16, 16))
    exported = graph(node("a", op, "x", "w", shape=shape, **args), node("b", activation, "a"), weight=weight)
    lowered = graph(
        node("layer", "linear" if op == "linear" else "convolution", "x", "w", shape=shape),
        node("act", LOWERED_OPS.get(activation, activation), "layer"),
    )
    (found,) = fusions(exported, lowered, [SEPARATE], arch, precision)
    return found


def outcomes(exported: Graph, lowered: Graph, *schematics: str | None) -> list[tuple[str, bool | None, bool]]:
    return [(f.pattern, f.fused, f.expected) for f in fusions(exported, lowered, schematics, 75, "8a8w")]


@pytest.mark.parametrize(
    ("arch", "fused", "constraint", "evidence"),
    [
        (75, True, None, "inside ConvLayer_s1.opt"),
        (69, False, "the HTP arch must be above v73, but is v69", "separate TableLookup"),
    ],
)
def test_real_compile(arch: int, fused: bool, constraint: str | None, evidence: str) -> None:
    """Conv2d(8, 8, 1), BatchNorm2d and LeakyReLU at 8a8w, from ExecuTorch 1.6.0 and SDK 2.51.0."""
    exported = Graph.model_validate_json((CAPTURED / "exported.json").read_text())
    lowered = Graph.model_validate_json((CAPTURED / "lowered.json").read_text())

    assert fusions(exported, lowered, [(CAPTURED / f"v{arch}.schematic").read_text()], arch, "8a8w") == [
        Fusion(
            pattern="conv+batch_norm",
            fused=True,
            expected=True,
            nodes=("conv2d", "batch_norm"),
            evidence="folded into the weights by ExecuTorch",
        ),
        Fusion(
            pattern="conv+leaky_relu",
            fused=fused,
            expected=constraint is None,
            constraint=constraint,
            nodes=("conv2d", "batch_norm", "leaky_relu"),
            evidence=evidence,
        ),
    ]


@pytest.mark.parametrize(
    ("activation", "patterns"),
    [
        (node("b", "relu_", "conv"), ["conv+relu"]),
        (node("b", "relu6", "conv"), ["conv+relu6"]),
        (node("b", "hardtanh_", "conv", min_val=0.0, max_val=6.0), ["conv+relu6"]),
        (node("b", "hardtanh", "conv", min_val=-1.0, max_val=1.0), ["conv+clamp"]),
        (node("b", "clamp", "conv", min=0, max=None), ["conv+clamp"]),
        (node("b", "leaky_relu_", "conv"), ["conv+leaky_relu"]),
        (node("b", "prelu", "conv", "w"), ["conv+prelu"]),
        (node("b", "hardswish_", "conv"), ["conv+hardswish"]),
        (node("b", "prelu", "x", "conv"), []),
        (node("b", "batch_norm", "conv", training=True), []),
        (node("b", "sigmoid", "conv"), []),
    ],
)
def test_spellings(activation: Node, patterns: list[str]) -> None:
    assert [name for name, _, _ in outcomes(graph(CONV, activation), graph())] == patterns


@pytest.mark.parametrize(
    ("activation", "options"),
    [
        ("leaky_relu", {"weight": (32, 32, 7, 7)}),
        ("leaky_relu", {"dilation": [2, 2]}),
        ("leaky_relu", {"op": "linear", "weight": (32, 32), "shape": (128, 32)}),
        ("relu", {"arch": 68}),
        ("relu", {"precision": "16a16w"}),
        ("relu6", {"precision": "fp16", "stride": [2, 2], "groups": 32}),
    ],
)
def test_missing_fusion_within_the_rule_is_expected(activation: str, options: dict[str, Any]) -> None:
    found = pair(activation, **options)
    assert (found.fused, found.expected, found.constraint) == (False, True, None)


@pytest.mark.parametrize(
    ("activation", "options", "ending"),
    [
        ("leaky_relu", {"arch": 73}, "above v73, but is v73"),
        ("leaky_relu", {"weight": (32, 32, 3, 8)}, "under 8, but are 3×8"),
        ("leaky_relu", {"precision": "16a16w"}, "but is 16a16w"),
        ("relu", {"op": "aten.conv_transpose2d.input"}, "transposed, but is aten.conv_transpose2d.input"),
        ("relu", {"op": "conv1d", "weight": (32, 32, 3)}, "2-d, but is 1-d"),
        ("relu", {"precision": "fp16", "arch": 69}, "v73 or later, but is v69"),
        ("relu", {"precision": "fp16", "weight": (32, 32, 1, 3)}, "square, but is 1×3"),
        ("relu", {"precision": "fp16", "stride": [3, 3]}, "but is 3×3"),
        ("relu", {"precision": "fp16", "dilation": [2, 2]}, "but is 2×2"),
        ("relu", {"precision": "fp16", "groups": 16}, "16 groups for 32 channels and a 3×3 kernel"),
        ("relu", {"precision": "fp16", "shape": (1, 32, 1, 1024)}, "but is 1×1024"),
        ("relu", {"precision": "fp16", "op": "linear", "weight": (32, 32), "shape": (32, 32)}, "but has 32"),
    ],
)
def test_violated_constraint_is_named(activation: str, options: dict[str, Any], ending: str) -> None:
    found = pair(activation, **options)
    assert not found.expected
    assert (found.constraint or "").endswith(ending)


@pytest.mark.parametrize(("slopes", "expected"), [(1, True), (8, False)])
def test_prelu_after_a_linear_of_rank_3_needs_a_scalar_slope(slopes: int, expected: bool) -> None:
    shape = (2, 8, 32)
    exported = graph(
        node("a", "linear", "x", "w", shape=shape),
        node("slope", "constant", shape=(slopes,)),
        node("b", "prelu", "a", "slope", shape=shape),
        weight=(32, 32),
    )
    lowered = graph(
        node("layer", "linear", "x", "w", shape=(16, 32)),
        node("view", "view_copy", "layer", shape=shape),
        node("act", "prelu", "view", shape=shape),
    )
    assert outcomes(exported, lowered, FUSED) == [("linear+prelu", True, expected)]


def test_layer_with_another_user_is_not_expected_to_fuse() -> None:
    exported = graph(CONV, node("relu", "relu", "conv"), node("add", "aten.add.Tensor", "relu", "conv"))
    (found,) = fusions(exported, graph(LAYER, node("act", "relu", "layer")), [SEPARATE], 75, "8a8w")
    assert found.constraint == "the layer's output must have one user, but also goes to add"


def test_computed_weight_is_not_expected_to_fuse() -> None:
    exported = graph(node("v", "neg", "w"), node("conv", "conv2d", "x", "v"), node("relu", "relu", "conv"))
    assert outcomes(exported, graph(LAYER, node("act", "relu", "layer")), SEPARATE) == [("conv+relu", False, False)]


@pytest.mark.parametrize(
    ("first", "second", "evidence"),
    [(None, 0, "layer is on the CPU"), (0, None, "act is on the CPU"), (0, 1, "in another partition")],
)
def test_nodes_that_are_apart_are_not_fused(first: int | None, second: int | None, evidence: str) -> None:
    lowered = graph(
        node("layer", "convolution", "x", "w", partition=first),
        node("act", "relu", "layer", partition=second),
    )
    (found,) = fusions(graph(CONV, node("relu", "relu", "conv")), lowered, [FUSED], 75, "8a8w")
    assert (found.fused, found.expected, found.evidence) == (False, False, evidence)


@pytest.mark.parametrize(
    "schematics",
    [[], [None], [""], ["\x00{]"], [FUSED[:-1]], [optimized(("ConvLayer_s1.opt", 2), layer="other")]],
    ids=["none", "missing", "empty", "garbage", "truncated", "another partition's"],
)
def test_no_evidence_is_none(schematics: list[str | None]) -> None:
    exported, lowered = graph(CONV, node("relu", "relu", "conv")), graph(LAYER, node("act", "relu", "layer"))
    assert outcomes(exported, lowered, *schematics) == [("conv+relu", None, True)]


def test_activation_that_lowering_dropped_is_not_called_fused() -> None:
    assert outcomes(graph(CONV, node("relu", "relu", "conv")), graph(LAYER), FUSED) == [("conv+relu", None, True)]


def test_schematics_are_tied_by_name_and_not_by_order() -> None:
    exported = graph(
        CONV, node("relu", "relu", "conv"), node("conv_1", "conv2d", "relu", "w"), node("r", "relu", "conv_1")
    )
    lowered = graph(
        LAYER,
        node("act", "relu", "layer"),
        node("layer_1", "convolution", "act", "w", partition=1),
        node("act_1", "relu", "layer_1", partition=1),
    )
    second = optimized(("ConvLayer_s1.opt", 1), ("TableLookup", 2), layer="layer_1", activation="act_1")
    assert outcomes(exported, lowered, second, FUSED) == [
        ("conv+relu", True, True),
        ("conv+relu", False, True),
    ]


@pytest.mark.parametrize(("extra_user", "fused"), [("sigmoid", True), ("relu", None)])
def test_layer_that_lowering_added_is_not_mistaken_for_ours(extra_user: str, fused: bool | None) -> None:
    lowered = graph(
        node("extra", "linear", "x", "w"),
        node("user", extra_user, "extra"),
        LAYER,
        node("act", "relu", "layer"),
    )
    assert outcomes(graph(CONV, node("relu", "relu", "conv")), lowered, FUSED) == [("conv+relu", fused, True)]


@pytest.mark.parametrize(("args", "expected"), [({}, True), ({"weight": None}, False)])
def test_unfolded_batch_norm_is_blamed_and_not_the_relu_behind_it(args: dict[str, Any], expected: bool) -> None:
    exported = graph(CONV, node("norm", "batch_norm", "conv", **args), node("relu", "relu_", "norm"))
    lowered = graph(LAYER, node("act", NORM, "layer"), node("item", "getitem", "act"), node("r", "relu", "item"))
    text = optimized(("ConvLayer.fp16.s1.tcm", 1), ("Batchnorm.fp16.tcm", 2))

    norm, relu = fusions(exported, lowered, [text], 75, "fp16")

    assert (norm.fused, norm.expected, norm.evidence) == (False, expected, "separate Batchnorm.fp16.tcm")
    assert (relu.pattern, relu.expected) == ("conv+relu", False)


def test_residual_add_is_reported_but_never_expected() -> None:
    exported = graph(CONV, node("add", "aten.add_.Tensor", "conv", "x"), node("relu", "relu_", "add"))
    lowered = graph(
        node("conv", "convolution", "x", "w"),
        node("layer", "aten.add.Tensor", "conv", "x"),
        node("act", "relu", "layer"),
    )
    assert outcomes(exported, lowered, optimized(("Add.fp16.relu", 2))) == [("add+relu", True, False)]


def test_pattern_names_are_unique() -> None:
    assert len({pattern.name for pattern in PATTERNS}) == len(PATTERNS)


def test_profile_pairs_are_in_lowered_names() -> None:
    pairs = {(a, b) for producers, consumers in PROFILE_PAIRS for a in producers for b in consumers}
    assert ("aten.convolution.default", "aten.prelu.default") in pairs
    assert not {op for both in pairs for op in both} & {"aten.leaky_relu.default", *PASS_THROUGH_OPS}
