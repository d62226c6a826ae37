"""What the command answers without a service: its version, and a shell's completions."""

import pytest
from typer.testing import CliRunner

from hexrig import __version__
from hexrig_cli.main import app


def completions(line):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_HEXRIG_COMPLETE": "complete_bash"}
    return CliRunner().invoke(app, env=words, prog_name="hexrig").output.split()


def test_version_is_printed():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.output) == (0, f"hexrig {__version__}\n")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("hexrig toolc", ["toolchain"]),
        ("hexrig run smoke --soc sm86", ["sm8635", "sm8650"]),
        ("hexrig results --precision 16a4", ["16a4w", "16a4w_block"]),
        ("hexrig run smo", ["smoke"]),
        ("hexrig run mod", []),
    ],
)
def test_shell_is_offered_values_but_no_suite_in_the_place_of_a_file(line, offered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").touch()
    assert completions(line) == offered
