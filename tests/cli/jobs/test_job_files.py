import json

import numpy as np
import pytest

from hexrig.errors import InputError
from hexrig_cli.jobs.case_arguments import case_arguments
from hexrig_cli.jobs.job_arguments import job_request

YAML = "name: 1234\nlabels: {pr: 7.10}\ncases: [op/relu/rank4]\nsocs: sm8650\nsdks: [2.50, 2.51]\nprecisions: [FP16]\n"
JSON = (
    '{"name": 1234, "labels": {"pr": 7.10}, "cases": ["op/relu/rank4"],\n'
    '"socs": "sm8650", "sdks": [2.50, 2.51], "precisions": ["FP16"]}\n'
)


def request_of(*paths, options=None, **typed):
    given = case_arguments(map(str, paths))
    return job_request(given.job_fields, {"cases": given.entries} | typed, options)


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


@pytest.mark.parametrize(("name", "text"), [("job.yaml", YAML), ("JOB.YML", YAML), ("job.json", JSON)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_job_is_read_as_people_save_it(tmp_path, name, text, encoding):
    request = request_of(written(tmp_path / name, text.replace("\n", "\r\n").encode(encoding)))
    assert (request.name, request.labels, request.cases) == ("1234", {"pr": "7.10"}, ["op/relu/rank4"])
    assert (request.socs, request.sdks, request.precisions) == (["SM8650"], ["2.50", "2.51"], ["fp16"])


def test_what_is_typed_outranks_the_file(tmp_path):
    job = written(tmp_path / "job.yaml", YAML + "fresh: true\nrecipes: [{precision: 16a8w}]\n")
    request = request_of(job, precisions=["8a8w"], labels={"ci": "yes"}, fresh=False, options=["dlbc=true"])
    assert [recipe.key for recipe in request.all_recipes()] == ["8a8w[dlbc=true]"]
    assert (request.labels, request.fresh) == ({"pr": "7.10", "ci": "yes"}, True)


def test_option_that_is_typed_twice_is_swept_with_those_of_the_file(tmp_path):
    job = written(tmp_path / "job.yaml", YAML + "options: {observer: histogram, dlbc: [false, true]}\n")
    request = request_of(job, precisions=["8a8w"], options=["observer=minmax", "observer=default"])
    assert "options" not in request.model_dump()
    assert [recipe.key for recipe in request.recipes] == [
        *("8a8w[observer=minmax]", "8a8w[dlbc=true;observer=minmax]"),
        *("8a8w", "8a8w[dlbc=true]"),
    ]


def test_paths_start_at_the_file_that_names_them(tmp_path):
    written(tmp_path / "npu/block.py", "# a case\n")
    written(tmp_path / "npu/suite.yaml", "- '*.py'\n- suite:smoke\n")
    request = request_of(written(tmp_path / "job.json", json.dumps({"cases": ["npu/suite.yaml"]})))
    assert (request.cases[0].id, request.cases[0].source, request.cases[1]) == ("block", "# a case\n", "suite:smoke")


def test_yaml_has_anchors_exponents_and_labels_that_look_like_numbers(tmp_path):
    text = "shared: [&x {shape: [4]}]\ncases:\n- {id: a, op: aten.add, args: [*x, $e], grid: {e: {1: 1e-5, on: 2}}}\n"
    (case,) = request_of(written(tmp_path / "suite.yaml", text)).cases
    assert (case.args[0], case.grid) == ({"shape": [4]}, {"e": {"1": 1e-5, "on": 2}})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "", "must hold a list of cases"),
        ("a.yaml", "cases: [a]\nsdks: [1]\nsdks: [2]\n", "sdks is given twice at line 3"),
        ("a.json", '{"cases": ["a"], "cases": ["b"]}', "cases is given twice"),
        ("a.json", '{"cases": ["a",]}', "malformed.*line 1 column 16"),
        ("a.yaml", "cases:\n\t- a\n", "malformed.*line 2"),
        ("a.yaml", "name: caf\xe9".encode("latin-1"), "not plain text in UTF-8"),
        ("a.yaml", "cases: [a]\nsoc: SM8650\n", "unknown field 'soc'; nearest: socs"),
        ("a.yaml", "- a.yaml\n", "includes itself"),
        ("a.yaml", "cases: &a [*a]\n", "recursive node"),
        ("a.yaml", "- missing.py\n", "can't read the case file"),
        ("a.yaml", "- &a0 [1]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "more than 1,000,000"),
        ("a.pt2", "text", "not a whole .pt2 archive"),
        ("a.pte", "text", "not an ExecuTorch program"),
        ("a.pte", "....ET12", "inputs: there is no file .*a.inputs.npz"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        request_of(written(tmp_path / name, text))


def test_two_job_files_must_agree(tmp_path):
    jobs = [written(tmp_path / f"{soc}.yaml", f"cases: [a]\nsocs: [{soc}]\n") for soc in ("SM8550", "SM8650")]
    with pytest.raises(InputError, match=r"socs: .* give different values"):
        request_of(*jobs)


def test_a_job_file_names_a_programs_arrays(tmp_path):
    written(tmp_path / "net.pte", "....ET12")
    np.savez(tmp_path / "x.npz", np.ones(2))
    np.savez(tmp_path / "net.outputs.npz", np.ones(3))
    given = case_arguments([str(written(tmp_path / "job.yaml", "- {pte: net.pte, inputs: x.npz}\n"))])
    assert [path.name for path in given.uploads.contents.values()] == ["net.pte", "x.npz", "net.outputs.npz"]
    assert (given.entries[0]["id"], given.entries[0]["pte"].size) == ("net", 8)
