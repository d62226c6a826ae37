"""What is refused before any service is needed."""

import os
import subprocess
import sys

import pytest

from hexrig.errors import InputError
from hexrig_cli.jobs.case_arguments import case_arguments
from hexrig_cli.lab.toolchain_files import SdkFolder
from hexrig_cli.main import main

SOURCE = "# größer\nimport torch\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run suite:smoke --soc SM8655", "socs[0]: unknown SoC 'SM8655'; nearest: SM8650"),
        ("run suite:smoke --precision int8", "precisions[0]: unknown precision"),
        ("run suite:smoke --run-on phone", "run_on"),
        ("run suite:smoke --option per_chanel_conv=false", "nearest: per_channel_conv"),
        ("run suite:smoke --label branch", "--label: 'branch' is not KEY=VALUE"),
        ("run smoke --memory 8", "--memory: the unit is MB, and no cell runs in 8 MB; for gigabytes write 8G"),
        ("run missing.py", "missing.py: No such file"),
        ("run suite:smoke --json .", "can't write"),
        ("toolchain add", "say what to add"),
        ("toolchain add --sdk-root .", "lacks lib/x86_64-linux-clang/libQnnHtp.so"),
        ("toolchain add --python .", "no Python interpreter"),
        ("toolchain add --executorch main", "neither a version"),
        ("toolchain add --android-build .", "qnn_executor_runner"),
        ("worker", "HEXRIG_URL"),
    ],
)
def test_bad_usage_exits_2_and_starts_nothing(arguments, words, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["hexrig", *arguments.split()])
    with pytest.raises(SystemExit) as leaving:
        main()
    assert (leaving.value.code, words in capsys.readouterr().err) == (2, True)
    assert not list(tmp_path.glob("home/*.db"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_case_file_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "my case.py").write_bytes(SOURCE.encode(encoding))
    assert case_arguments([f"{tmp_path}/*.py"]).entries == [{"id": "my case", "source": SOURCE}]


def test_sdk_folder_states_its_own_version(tmp_path):
    (tmp_path / "lib/x86_64-linux-clang").mkdir(parents=True)
    (tmp_path / "lib/x86_64-linux-clang/libQnnHtp.so").touch()
    assert SdkFolder.at(tmp_path, "2.37.0").version == "2.37.0"
    (tmp_path / "sdk.yaml").write_bytes(b"\xef\xbb\xbfversion: 2.37.1\r\nbuild_id: 250807093845\r\n")
    assert {SdkFolder.at(tmp_path, typed).version for typed in (None, "v2.37.1.250807")} == {"2.37.1"}
    with pytest.raises(InputError, match=r"says that it is SDK 2\.37\.1"):
        SdkFolder.at(tmp_path, "2.38.0")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "hexrig_cli", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert modules.isdisjoint({"pydantic", "numpy", "sqlalchemy", "celery", "httpx", "torch"})
