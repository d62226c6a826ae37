from collections import Counter

import pytest
import yaml
from typer.testing import CliRunner

from hexrig.errors import InputError
from hexrig.inputs.case_file import check_case
from hexrig.job import JobRequest
from hexrig_catalogue.catalogue import FOLDER, find_cases, known_reach, own_cases
from hexrig_catalogue.upstream import upstream_cases
from hexrig_cli.jobs.case_arguments import case_arguments
from hexrig_cli.main import app

UPSTREAM_FILE = """
class Abs:
    def test_abs_shapes(self, flow):
        self._test_op(1)
        for mode in ["a", "b"]:
            self._test_op(2)

    @unittest.skip("not enforced")
    def test_abs_edge_cases(self, flow):
        self._test_op(3)

def test_abs_plain(test_runner):
    test_runner.lower_and_run_model(4)
"""


def test_no_two_cases_share_an_id_and_no_two_op_cases_a_definition():
    assert [case for case, count in Counter(case.id for case in own_cases()).items() if count > 1] == []
    ops = find_cases("suite:ops")
    assert len({case.digest for case in ops}) == len(ops) >= 1000


@pytest.mark.parametrize("suite", yaml.safe_load((FOLDER / "suites.yaml").read_text()))
def test_every_suite_names_cases_that_exist(suite):
    assert find_cases(f"suite:{suite}")


@pytest.mark.parametrize("which", ["op/cat/*", "op/isinf/mixed", "fusion/conv/batch_norm-relu", "model/resnet18"])
def test_what_show_prints_is_the_same_case_again(tmp_path, which):
    path = tmp_path / ("case.py" if which.startswith("model/") else "cases.yaml")
    path.write_text(CliRunner().invoke(app, ["cases", "show", which]).output)
    shown = JobRequest(cases=case_arguments([str(path)]).entries).cases
    assert [check_case(case).digest for case in shown] == [case.digest for case in find_cases(which)]


def test_list_gives_each_case_its_suites():
    lines = CliRunner().invoke(app, ["cases", "list", "block/attention"]).output.splitlines()
    assert lines[-1].split() == ["block/attention", "blocks,", "nightly"]


def test_each_module_that_an_enabled_upstream_test_tries_is_a_case(tmp_path):
    (tmp_path / "test_abs.py").write_text(UPSTREAM_FILE)
    before = {case.id: case.source for case in upstream_cases(tmp_path)}
    assert sorted(before) == [f"upstream/abs/{name}" for name in ("plain", "shapes-1", "shapes-2", "shapes-3")]
    (tmp_path / "test_abs.py").write_text(UPSTREAM_FILE.replace("(4)", "(5)"))
    assert not {case.source for case in upstream_cases(tmp_path)} & set(before.values())


@pytest.mark.parametrize("name", ["aten.elu.default", "aten.elu", "aten::elu", " torch.ops.aten.elu.default"])
def test_op_names_the_cases_that_have_it_in_any_graph(name):
    ids = {case.definition.id for case in find_cases(name)}
    assert ids >= {case.definition.id for case in find_cases("op/elu/*")}
    assert {each.split("/")[1] for each in ids if each.startswith("op/")} <= {"elu", "selu", "celu"}


def test_op_of_the_lowered_graph_names_cases_too_and_an_unknown_one_the_nearest():
    assert "op/conv2d/3x3-padded" in {case.definition.id for case in find_cases("aten.convolution.default")}
    with pytest.raises(InputError, match=r"aten\.elu\.default"):
        find_cases("aten.eluu.default")


def test_every_case_that_is_known_to_reach_the_backend_exists():
    assert len(known_reach().cases) > 1000
    assert all(map(find_cases, known_reach().cases))
