"""The fast path on builds that hexrig has never seen, which read the target in new ways or have moved its hooks."""

import sys
import sysconfig
from pathlib import Path, PurePosixPath

import pytest

from hexrig.runtime.settings import load_settings
from hexrig.toolchain import HOST_LIBRARIES, Build, Sdk
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig_workers.toolchains.linked_environments import patched_environment
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.cli.patches.repositories import write
from tests.end_to_end.fixtures import case, running_lab
from tests.end_to_end.test_known_answers import answer

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("fast_path")]

BACKEND = Path(sysconfig.get_path("purelib")) / "executorch/backends/qualcomm"
TARGETS = {"socs": ["SM8450", "SM8650", "SM8750"], "sdks": ["2.47.0", "2.51.0"]}
# Each rule keeps one op on the CPU for some targets.
READS = """
import os
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils.check_qnn_version import is_qnn_sdk_version_greater_than

def _refuses(self, op):
    is_taped = type(self.qnn_managers[0]).__name__ == "Tape"
    if op == "aten.relu.default" and is_taped:
        raise RuntimeError("only on the fast path")
    return (
        (op == "aten.sub.Tensor" and self.soc_info.htp_info.htp_arch < HtpArch.V73)
        or (op == "aten.div.Tensor" and self.soc_info.soc_model in {QcomChipset.SM8650})
        or (op == "aten.tanh.default" and is_qnn_sdk_version_greater_than("2.49"))
        or (op == "aten.sigmoid.default" and "2.47" in os.environ["QNN_SDK_ROOT"])
        or (op == "aten.abs.default" and is_taped)
    )

_usual = QnnOperatorSupport.is_node_supported
QnnOperatorSupport.is_node_supported = lambda self, modules, node: (
    not _refuses(self, getattr(node.target, "__name__", "")) and _usual(self, modules, node)
)
"""
NEW_PARSER = """
_parse = _convert_to_object
def _convert_to_object(*arguments):
    return _parse(*arguments)
"""
TAPED_MUL = """
class OpElementWiseMultiply:
    is_taped = property(lambda _: not isinstance(PyQnnManager.QnnManager, type))
    op_name = property(lambda self: "ElementWiseAdd" if self.is_taped else "ElementWiseMultiply")

OpElementWiseMultiply = OpElementWiseMultiply()
"""
OWN_PARTITIONER = """
class QnnPartitioner(QnnPartitioner):
    partition = QnnPartitioner.partition
"""
# No full SDK is public, so this stands in for its library alone. The compiler and the emulator are real.
OP_INFO = """
HTP = "htp"

class BackendOpInfo:
    def __init__(self, backend, soc):
        self.soc = soc

    def get_all_supported_ops(self):
        if self.soc.name == "SM8450":
            raise ValueError("a constraint of this SoC")
        return []
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("fast-path")) as lab:
        yield lab


def add_build(lab, folder, name, endings):
    files = {
        PurePosixPath("backends/qualcomm", file): (BACKEND / file).read_bytes() + ending.encode()
        for file, ending in endings.items()
    }
    python = patched_environment(Path(sys.executable), folder / name, files)
    lab.client.add_build(Build(name=name, kind="python", source=str(python)))
    return name


@pytest.fixture(scope="module")
def reading(lab, tmp_path_factory):
    endings = {
        "partition/qnn_partitioner.py": READS,
        "serialization/qc_schema_serialize.py": NEW_PARSER,
    }
    return add_build(lab, tmp_path_factory.mktemp("reading"), "reading", endings)


def op_case(op, operands=1):
    return {"id": op.split(".")[0], "op": f"aten.{op}", "args": [{"shape": [4, 8], "range": [1, 2]}] * operands}


def test_targets_part_wherever_a_patch_reads_their_soc_or_sdk(lab, reading):
    cases = [op_case("sub.Tensor", 2), op_case("div.Tensor", 2), op_case("tanh.default"), op_case("sigmoid.default")]
    results = lab.run(*cases, builds=[reading], precisions=["fp16"], **TARGETS)
    on_cpu = {"sub": "SM8450", "div": "SM8650", "tanh": "2.51.0", "sigmoid": "2.47.0"}
    for each in results:
        expected = "fallback" if on_cpu[each.case] in (each.soc, each.sdk) else "pass"
        assert (each.verdict, each.path) == (expected, "fast"), (each.key, each.path_reason)
    (count,) = lab.client.job(results[0].job).paths
    assert (count.cells, "no shortcut for _convert_to_object" in count.reason) == (24, True)


def test_failure_of_the_fast_path_alone_does_not_count(lab, reading):
    results = lab.run(op_case("relu.default"), builds=[reading], precisions=["fp16"], socs=TARGETS["socs"])
    assert {(each.verdict, each.path, each.path_reason) for each in results} == {
        ("pass", "plain", "It failed on the fast path, so it was tried plainly.")
    }


def test_real_failure_is_tried_plainly_once_for_its_batch(lab):
    results = lab.run("op/conv2d/weight-input", "op/add/same-shape", precisions=["fp16"], socs=TARGETS["socs"])
    failed = [each for each in results if each.verdict == "compile_error"]
    assert (sorted(each.path for each in failed), len({each.signature for each in failed})) == (
        ["fast", "fast", "plain"],
        1,
    )


def test_sample_finds_a_difference_and_takes_the_build_off_the_fast_path(lab, reading):
    # Among so many cells in a row, one is of the sample.
    socs = list(HTP_ARCH_BY_SOC)[:25]
    many = {
        "socs": socs,
        "sdks": TARGETS["sdks"],
        "options": {"dlbc": [False, True], "per_channel_conv": [False, True]},
        "run_on": "none",
    }
    results = lab.run(op_case("abs.default"), builds=[reading], **many)
    checked = next(each for each in results if each.id % 199 == 0)
    assert (checked.verdict, checked.path_reason) == (
        "compiled",
        "The fast path gave other results than the plain one.",
    )
    (again,) = lab.run(op_case("abs.default"), builds=[reading], run_on="none")
    assert (again.verdict, again.reused, "gave different results for abs" in again.path_reason) == (
        "compiled",
        False,
        True,
    )


def test_proof_that_differs_keeps_both_builds_of_a_job_plain_and_a_lost_hook_is_told(lab, tmp_path):
    endings = {
        "builders/op_mul.py": TAPED_MUL,
        "utils/utils.py": OWN_PARTITIONER,
    }
    builds = ["1.6.0", add_build(lab, tmp_path, "moved", endings)]
    results = lab.run("op/add/same-shape", "report/conv-leaky-relu-fusion", builds=builds)
    assert {(each.path, "the two paths gave different results" in each.path_reason) for each in results} == {
        ("plain", True)
    }
    assert [each.verdict for each in results] == ["pass", "pass", "pass", "infra_error"]
    assert results[2].notices == ("hexrig can't tell the lowered graph: this ExecuTorch's partition was never called.",)


@pytest.mark.parametrize(("build", "version"), [("1.6.0", "2.50.40"), ("1.4.1", "2.49.40")])
def test_full_sdk_checks_each_soc_and_still_shares(lab, tmp_path, build, version):
    (tmp_path / "lib").mkdir()
    (tmp_path / HOST_LIBRARIES).symlink_to(fetch_sdk(version, load_settings().cache) / HOST_LIBRARIES)
    write(tmp_path, {"lib/python/qti/aisw/converters/common/backend_opinfo.py": OP_INFO})
    lab.client.add_sdk(Sdk(version=f"{version}1", root=str(tmp_path)))
    results = lab.run("op/add/same-shape", "op/relu/rank4", builds=[build], sdks=[f"{version}1"], socs=TARGETS["socs"])
    assert {(each.soc, each.verdict, each.path) for each in results} == {
        ("SM8450", "compile_error", "plain"),
        ("SM8650", "pass", "fast"),
        ("SM8750", "pass", "fast"),
    }
    assert "a constraint of this SoC" in results[0].summary


OWN_QUANTIZER = """
def quantizer(standard):
    if standard.soc_info.htp_info.htp_arch < 73:
        standard.add_discard_ops([torch.ops.aten.tanh.default])
    return standard
"""


@pytest.mark.parametrize(("build", "sdk"), [("1.6.0", "2.51.0"), ("1.4.1", "2.49.40")])
def test_own_quantizer_and_other_release_give_the_plain_answers(lab, build, sdk):
    cases = [case("own", "return torch.tanh(x).sigmoid() + x", after=OWN_QUANTIZER), "op/conv2d/3x3-padded"]
    job = {"builds": [build], "sdks": [sdk], "socs": ["SM8450", "SM8650"], "precisions": ["fp16", "8a8w"]}
    fast, plain = (lab.run(*cases, plain=plain, **job) for plain in (False, True))
    assert [each.path for each in (*fast, *plain)] == ["fast"] * 8 + ["plain"] * 8
    assert [answer(lab, each) for each in fast] == [answer(lab, each) for each in plain]
