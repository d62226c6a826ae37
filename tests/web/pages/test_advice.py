import re
from pathlib import Path

from typer.main import get_command

import hexrig_web
from hexrig_cli.main import app


def exists(words):
    command = get_command(app)
    for word in words:
        if hasattr(command, "commands"):
            command = command.commands.get(word)
    return command is not None


def test_every_command_that_a_page_advises_exists():
    text = "\n".join(path.read_text(encoding="utf-8") for path in Path(hexrig_web.__file__).parent.rglob("*.html"))
    advised = set(re.findall(r"(?:<code[^>]*>|`)hexrig ((?:[a-z][a-z-]* ?){1,2})", text))
    assert len(advised) > 3
    assert [each for each in advised if not exists(each.split())] == []
