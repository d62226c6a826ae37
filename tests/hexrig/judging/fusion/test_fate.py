import pytest

from hexrig.judging.fusion import parse_schematic
from hexrig.judging.fusion.fate import fate
from tests.hexrig.judging.fusion.sketches import optimized, schematic

LAYER, ACTIVATION, SLICE, LATER_ACTIVATION = 1, 2, 3, 4
CONV = "ConvLayer_s1.opt"


@pytest.mark.parametrize(
    ("chain", "fused", "evidence"),
    [
        pytest.param([(CONV, ACTIVATION)], True, f"inside {CONV}", id="layer takes the activation's id"),
        pytest.param([(CONV, LAYER)], True, f"inside {CONV}", id="layer keeps its id"),
        pytest.param([(CONV, SLICE)], True, f"inside {CONV}", id="both melt into a slice"),
        pytest.param(
            [("Padzap.tcm", LAYER), ("genHMXPreluControls", ACTIVATION), (CONV, ACTIVATION)],
            True,
            f"inside {CONV}",
            id="a fused PReLU's controls are no kernel",
        ),
        pytest.param(
            [("Decimate.tcm", ACTIVATION), (CONV, ACTIVATION), ("Transpose_impl", ACTIVATION)],
            True,
            f"inside {CONV}",
            id="layout ops under the activation's id",
        ),
        pytest.param(
            [(CONV, LAYER), ("TableLookup", LATER_ACTIVATION)],
            True,
            f"inside {CONV}",
            id="another node's kernel is not this one's",
        ),
        pytest.param(
            [(CONV, LAYER), ("TableLookup", ACTIVATION)],
            False,
            "separate TableLookup",
            id="no prelu.opt, yet not fused",
        ),
        pytest.param(
            [(CONV, ACTIVATION), ("prelu.opt.scaled", ACTIVATION)],
            False,
            "separate prelu.opt.scaled",
            id="two kernels under one id",
        ),
        pytest.param(
            [(CONV, LAYER), ("Concat", LAYER), (CONV, ACTIVATION)],
            False,
            f"separate {CONV}",
            id="the activation runs as a convolution of its own",
        ),
        pytest.param(
            [(CONV, LAYER), ("NewKernel", ACTIVATION)],
            False,
            "separate NewKernel",
            id="an unknown kernel after the layer",
        ),
        pytest.param(
            [(CONV, LAYER), ("Reshape", LAYER), ("TableLookup", SLICE)],
            False,
            "separate TableLookup",
            id="the activation runs under a slice's id",
        ),
        pytest.param(
            [(CONV, ACTIVATION), ("NewKernel", ACTIVATION)],
            None,
            "became NewKernel, an unknown op",
            id="an unknown op may be layout or the activation",
        ),
        pytest.param(
            [(CONV, LAYER), ("NewKernel", SLICE)],
            None,
            "may have become NewKernel, an unknown op",
            id="an unknown op under a slice's id",
        ),
        pytest.param(
            [(CONV, LATER_ACTIVATION)],
            None,
            "neither node is left in the optimized graph",
            id="absence alone proves nothing",
        ),
    ],
)
def test_fate(chain: list[tuple[str, int]], fused: bool | None, evidence: str) -> None:
    assert fate(parse_schematic(optimized(*chain)), "layer", "act") == (fused, evidence)


def test_layer_computed_twice_for_its_two_users_is_fused() -> None:
    text = schematic(
        before=[(1, "QNN_Conv2d", []), (2, "QNN_Relu", [1])],
        after=[(1 << 32 | 1, CONV, []), (2 << 32 | 2, CONV, [])],
        names={1: "layer", 2: "act"},
    )
    assert fate(parse_schematic(text), "layer", "act") == (True, f"inside a second copy of {CONV}")
