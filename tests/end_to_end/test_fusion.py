import pytest

from tests.end_to_end.fixtures import case

pytestmark = pytest.mark.real

OLD = ["SM8350", "SM8450"]
NEW = ["SM8550", "SM8650", "SM8750", "SM8850"]
IMAGE = "(torch.randn(1, 32, 16, 16),)"


def pair(name, layer, activation, inputs=IMAGE):
    init = f"self.layers = torch.nn.Sequential(torch.nn.{layer}, torch.nn.{activation})"
    return case(name, "return self.layers(x)", inputs, init)


def leaky(kernel):
    return pair(f"leaky-{kernel}", f"Conv2d(32, 32, {kernel})", "LeakyReLU()")


# Each case, with what is left of its activation on v68 and v69, and from v73 on; None where it is fused.
TABLE = [
    (leaky(3), "TableLookup", None),
    (leaky(7), "TableLookup", None),
    (leaky(8), "TableLookup", None),
    (pair("linear", "Linear(32, 32)", "LeakyReLU()", "(torch.randn(4, 32),)"), "TableLookup", None),
    (leaky(9), "TableLookup", "TableLookup"),
    (pair("prelu", "Conv2d(32, 32, 3)", "PReLU(32)"), "prelu.opt.scaled", None),
    (pair("relu", "Conv2d(32, 32, 3)", "ReLU()"), None, None),
]


@pytest.fixture(scope="module")
def table(lab):
    results = lab.run(*(row[0] for row in TABLE), socs=OLD + NEW, run_on="none")
    return {(result.case, result.soc): result for result in results}


@pytest.mark.parametrize(("definition", "on_old", "on_new"), TABLE, ids=[row[0]["id"] for row in TABLE])
def test_fusion_table_comes_out_of_real_compiles(table, definition, on_old, on_new):
    for soc in OLD + NEW:
        result, left = table[definition["id"], soc], on_old if soc in OLD else on_new
        (fusion,) = result.fusions
        assert fusion.fused is (left is None), (soc, fusion)
        assert left is None or left in fusion.evidence
        assert (result.verdict, result.executor, result.accuracy) == ("compiled", "none", None)


def test_expectation_follows_qualcomms_rule_and_names_what_breaks_it(table):
    cells = [("leaky-7", "SM8650"), ("leaky-7", "SM8550"), ("leaky-8", "SM8650")]
    within, old_arch, wide = (table[cell].fusions[0] for cell in cells)
    assert (within.expected, within.constraint) == (True, None)
    assert (old_arch.expected, "73" in old_arch.constraint) == (False, True)
    assert (wide.expected, "8" in wide.constraint) == (False, True)


def test_leaky_relu_also_fuses_at_16_bits(lab):
    results = lab.run(leaky(3), precisions=["16a8w", "fp16"], socs=["SM8550", "SM8650"], run_on="none")
    assert [result.fusions[0].fused for result in results] == [True] * 4


def test_each_partition_is_read_from_its_own_schematic(lab):
    init = "self.narrow, self.wide = torch.nn.Conv2d(32, 32, 3), torch.nn.Conv2d(32, 32, 9)"
    forward = (
        "x = torch.nn.functional.leaky_relu(self.narrow(x))\n"
        "x = x.view(1, 2, 16, 2, 7, 14).permute(0, 2, 1, 3, 4, 5).reshape(1, 32, 14, 14)\n"
        "return torch.nn.functional.leaky_relu(self.wide(x))"
    )
    (result,) = lab.run(case("two-partitions", forward, IMAGE, init), run_on="none")
    assert (result.delegation.partitions, [fusion.fused for fusion in result.fusions]) == (2, [True, False])
