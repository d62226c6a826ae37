"""What the runner does with healthy programs."""

import json
import subprocess
import typing

import numpy as np
import pytest

from hexrig import __version__
from hexrig.judging.etdump import op_cycles
from hexrig.latency import PerformanceMode
from tests.runner.building import EXECUTORCH_VERSION, aarch64_emulator, aarch64_runner, host_runner
from tests.runner.running import Runner, call

pytestmark = pytest.mark.real


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path, host_runner())


def on_htp(runner, **fields):
    """Runs relu(x + y) * y on the emulator."""
    ran = runner.run(call("forward", runner.tensor([1, -8, 3]), runner.tensor([4, 5, 6])), **fields)
    assert ran.outputs() == [[pytest.approx([20, 0, 54], rel=1e-3)]]
    return ran


def test_methods_are_picked_by_name_and_the_results_describe_the_run(runner):
    x, y = runner.tensor([1, 2, 3]), runner.tensor([4, 5, 6])
    ran = runner.run(call("forward", x), call("both", x, y))
    assert ran.outputs() == [[[2, 3, 4]], [[5, 7, 9], [4, 10, 18]]]
    output = {"dtype": "float32", "sizes": [3], "dim_order": [0], "file": "output_1_1.raw"}
    assert (ran.results["calls"][1]["method"], ran.results["calls"][1]["outputs"][1]) == ("both", output)
    assert ran.results["methods"].keys() == {"forward", "both"}
    assert ran.results["peak_memory_bytes"] > 1 << 20
    versions = {"format": 1, "runner": __version__, "executorch": EXECUTORCH_VERSION}
    assert ran.results.items() >= versions.items()
    assert json.loads(subprocess.check_output([host_runner(), "--version"])) == versions


def test_tensors_lie_in_the_programs_dim_order(runner):
    image = np.arange(24).reshape(1, 2, 3, 4)
    # A dim of size 1 can go anywhere.
    orders = ([0, 2, 3, 1], [2, 3, 0, 1])
    ran = runner.run(*(call("channels_last", runner.tensor(image, dim_order=order)) for order in orders))
    assert ran.outputs() == [[(2 * image).tolist()]] * 2
    assert ran.results["calls"][0]["outputs"][0]["dim_order"] == [0, 2, 3, 1]


def test_outputs_have_their_sizes_of_the_moment(runner):
    ran = runner.run(
        call("empty", runner.tensor(np.ones((0, 3)))),
        call("rank_0", runner.tensor(4, "int64")),
        *(call("dynamic", runner.tensor(np.ones((rows, 2)))) for rows in (1, 4, 0, 3)),
        *(call("nonzero", runner.tensor(values)) for values in ([0, 5, 0, 5], [0, 0, 0, 0], [5, 5, 5, 5])),
    )
    dynamic = [[[[2, 2]] * rows] for rows in (1, 4, 0, 3)]
    assert ran.outputs() == [[[]], [5], *dynamic, [[[1], [3]]], [[]], [[[0], [1], [2], [3]]]]
    sizes = [each["outputs"][0]["sizes"] for each in ran.results["calls"]]
    assert sizes == [[0, 3], [], [1, 2], [4, 2], [0, 2], [3, 2], [2, 1], [0, 1], [4, 1]]


def test_method_may_take_nothing_or_give_no_tensor(runner):
    assert runner.run(call("no_inputs"), call("number")).outputs() == [[[0, 1, 2]], [None]]


def test_state_lasts_across_calls_and_counts_every_warm_up_and_repeat(runner):
    x = runner.tensor([1, 2, 3])
    ran = runner.run(call("total", x), call("forward", x), call("total", x, warm_up=3, repeats=6))
    assert ran.outputs() == [[[1, 2, 3]], [[2, 3, 4]], [[10, 20, 30]]]
    assert [len(each["times_ms"]) for each in ran.results["calls"]] == [1, 1, 6]


@pytest.mark.parametrize(("program", "method"), [("cpu", "both"), ("unplanned", "forward")])
def test_output_is_fed_to_later_calls_and_written_only_if_saved(runner, program, method):
    first_sum, first_product, second_sum = ({"call": at, "output": index} for at, index in ((0, 0), (0, 1), (1, 0)))
    ran = runner.run(
        call(method, runner.tensor([1, 2, 3]), runner.tensor([2, 2, 2]), save=[]),
        call(method, first_sum, first_product, save=[1], repeats=3),
        call(method, second_sum, first_sum),
        program=program,
    )
    assert ran.outputs() == [[None, None], [None, [6, 16, 30]], [[8, 12, 16], [15, 32, 55]]]
    assert {path.name for path in ran.folder.iterdir()} == {"output_1_1.raw", "output_2_0.raw", "output_2_1.raw"}


def test_unplanned_outputs_may_be_inputs_or_each_other_or_dynamic(runner):
    ran = runner.run(
        call("aliases", runner.tensor([1, 2, 3])),
        *(call("dynamic", runner.tensor(np.ones((rows, 2)))) for rows in (1, 0, 4)),
        program="unplanned",
    )
    assert ran.outputs() == [[[1, 2, 3], [2, 3, 4], [2, 3, 4]], [[[2, 2]]], [[]], [[[2, 2]] * 4]]


@pytest.mark.parametrize("mode", typing.get_args(PerformanceMode))
def test_performance_mode_reaches_the_backend(runner, mode):
    ran = on_htp(runner, program="htp_logging", performance_mode=mode)
    assert f"performance_mode in htp_options: kHtp{mode.title().replace('_', '')}\n" in ran.log


def test_etdump_has_each_ops_cycles_and_is_written_only_on_request(runner):
    plain = on_htp(runner, program="htp")
    assert ("etdump" in plain.results, len(list(plain.folder.iterdir()))) == (False, 1)
    ran = on_htp(runner, program="htp", profile=True)
    assert any("mul" in op.name for op in op_cycles((ran.folder / ran.results["etdump"]).read_bytes()))


def test_intermediate_tensors_are_recorded_in_as_many_bytes_as_the_runner_asks_for(runner):
    x = runner.tensor([1, 2, 3])
    short = runner.run(call("forward", x, x), program="htp_dumping", intermediate_bytes=70)
    assert (short.failure, "etdump" in short.results) == ((2, "manifest", None), False)
    ran = on_htp(runner, program="htp_dumping", intermediate_bytes=int(short.results["error"]["message"].split()[-1]))
    values = np.fromfile(ran.folder / ran.results["intermediates"], "float32")
    # Each tensor starts at a multiple of 64 bytes. Only the partition knows x + y.
    assert pytest.approx([5, -3, 9], rel=1e-3) in [values[at : at + 3].tolist() for at in range(0, len(values), 16)]


def test_runner_for_aarch64_runs_a_program_on_the_cpu_and_refuses_what_needs_qnn(tmp_path):
    runner = Runner(tmp_path, *aarch64_emulator(), aarch64_runner())
    x = runner.tensor([1, 0, 3, 0])
    ran = runner.run(call("nonzero", x), call("no_inputs"), call("both", *[runner.tensor([1, 2, 3])] * 2))
    assert ran.outputs() == [[[[0], [2]]], [[0, 1, 2]], [[2, 4, 6], [1, 4, 9]]]
    assert runner.run(call("forward", x, x), program="unplanned", shared_buffers=True).failure == (2, "manifest", 0)
