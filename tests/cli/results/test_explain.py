import gzip
import json
import zipfile
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from hexrig.errors import InputError
from hexrig_cli.results.explain import MAX_SHOWN, explain

LOG = "<E> [4294967295] has incorrect Rank 6.\r\n<E> Failed to validate op aten_add_tensor with error 0xc26\r\n"

app = typer.Typer()
app.command()(explain)


def run(*arguments: object, stdin: str | None = None) -> str:
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_log_saved_by_powershell_is_explained_on_the_terminal_and_as_json(tmp_path: Path) -> None:
    (tmp_path / "run.log").write_bytes(LOG.encode("utf-16"))
    output = run(tmp_path / "run.log", "--json", tmp_path / "new" / "out.json")
    [found] = json.loads((tmp_path / "new" / "out.json").read_text())["diagnostics"]
    assert (found["kind"], found["blame"], found["op"], found["code"]) == (
        "op_rejected",
        "program",
        "aten.add.Tensor",
        3110,
    )
    assert output.startswith(
        "1. warning: op_rejected (blame: program, line 1)\n   [4294967295] has incorrect Rank 6.\n"
    )


def test_json_on_stdout_has_nothing_around_it() -> None:
    assert json.loads(run("-", "--json", "-", stdin="all is well\n")) == {"diagnostics": []}


def test_empty_log_is_refused() -> None:
    with pytest.raises(InputError, match="empty"):
        run("-", stdin="")


def test_gzipped_log_is_explained_as_the_plain_one(tmp_path: Path) -> None:
    (tmp_path / "run.log.gz").write_bytes(gzip.compress(LOG.encode()))
    assert run(tmp_path / "run.log.gz") == run("-", stdin=LOG)


def test_archives_failed_log_comes_first_and_is_named(tmp_path: Path) -> None:
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("1_compile.txt", LOG)
        archive.writestr("2_run.txt", "adb: device offline")
    assert run(tmp_path / "logs.zip").startswith("1. error: device_lost (blame: lab, line 1 of '2_run.txt')")
    found = json.loads(run(tmp_path / "logs.zip", "--json", "-"))["diagnostics"]
    assert [each["file"] for each in found] == ["2_run.txt", "1_compile.txt"]


def test_log_text_is_neither_markup_nor_control_codes() -> None:
    output = run("-", stdin="<E> odd [bold]thing[/red] \x1b]0;title\x07\x1b[2J\x08here")
    assert "   odd [bold]thing[/red] here\n" in output


def test_long_report_is_cut_and_says_so() -> None:
    log = "".join(f"<E> Failed to validate op node_{n} with error 0xc26\n" for n in range(MAX_SHOWN + 3))
    assert run("-", stdin=log).endswith("3 more; --json has them all.\n")


@pytest.mark.parametrize("name", ["missing.log", "."])
def test_unreadable_log_is_the_users_error(tmp_path: Path, name: str) -> None:
    with pytest.raises(InputError, match="can't read"):
        run(tmp_path / name)


def test_unwritable_json_is_the_users_error(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="can't write"):
        run("-", "--json", tmp_path, stdin=LOG)
