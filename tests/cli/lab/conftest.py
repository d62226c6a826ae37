import sys

import pytest

from hexrig_cli.main import main


@pytest.fixture
def toolchain(monkeypatch, capsys, tmp_path):
    """Runs `hexrig toolchain` in the test's folder, with a cache there, and gives its status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEXRIG_CACHE", str(tmp_path / "cache"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hexrig", "toolchain", *map(str, arguments)])
        with pytest.raises(SystemExit) as leaving:
            main()
        return leaving.value.code, "".join(capsys.readouterr())

    return run
