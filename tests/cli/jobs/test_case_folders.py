from pathlib import Path

import pytest

from hexrig.errors import InputError
from hexrig_catalogue.catalogue import FOLDER
from hexrig_cli.jobs.case_arguments import case_arguments
from hexrig_cli.jobs.case_folders import cases_in

CASE = "def inputs():\n    return ()\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_folder_gives_its_cases_and_names_what_it_leaves_out(capsys):
    write({"mine/b.py": CASE, "mine/a.py": "from nets import Model, inputs\n", "mine/ops.yaml": "cases: [smoke]"})
    write({"mine/train.py": "print()", "mine/job.yaml": "{cases: [.], sdks: latest}", "mine/old/c.py": CASE})
    write({"mine/README.md": "", "mine/.hidden.py": CASE})
    for typed in ("mine", "mine/job.yaml"):
        entries = case_arguments([typed]).entries
        assert [entry if isinstance(entry, str) else entry["id"] for entry in entries] == ["a", "b", "smoke"]
        assert capsys.readouterr().err == "Not run as cases, in mine: job.yaml, old, train.py\n"


def test_each_form_of_case_file_in_the_catalogue_is_known_as_one():
    files = sorted(FOLDER.glob("files/**/*.py"))
    assert sorted(case for folder in {each.parent for each in files} for case in cases_in(folder, str(folder))) == files


def test_folder_without_cases_or_with_a_suites_name_is_refused():
    write({"empty/train.py": "", "models/a.py": CASE})
    with pytest.raises(InputError, match="the folder empty has no case"):
        case_arguments(["empty"])
    with pytest.raises(InputError, match=r"write suite:models or \./models"):
        case_arguments(["models"])
    assert [len(case_arguments([typed]).entries) for typed in ("./models", "models/")] == [1, 1]


def test_job_file_whose_memory_lacks_its_unit_is_refused():
    write({"job.yaml": "{cases: smoke, memory_mb: 8}"})
    with pytest.raises(InputError, match=r"job\.yaml: memory_mb: the unit is MB"):
        case_arguments(["job.yaml"])
