"""`hexrig explain`: what went wrong in a log."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hexrig.errors import InputError
from hexrig_cli.output.files import STDOUT, write_json

if TYPE_CHECKING:
    from hexrig.result import Diagnostic

MAX_SHOWN = 20


def explain(
    logfile: Annotated[
        Path, typer.Argument(help="A QNN, ExecuTorch, logcat, adb or CI log, or an archive of logs; - reads stdin.")
    ],
    json: Annotated[
        Path | None, typer.Option("--json", help="Also write the diagnostics to this file; - for stdout.")
    ] = None,
) -> None:
    """Say what went wrong in a log, root cause first."""
    # Imported here so that `hexrig --help` does not wait for Pydantic.
    from hexrig.inputs.log_file import read_logs
    from hexrig.judging.diagnosis import diagnose

    logs = read_logs(_read(logfile), "the input" if str(logfile) == "-" else str(logfile))
    found = [(log.member if len(logs) > 1 else None, item) for log in logs for item in diagnose(log.text)]
    # One log's warnings must not bury another's error.
    failed = {member for member, item in found if item.severity == "error"}
    diagnostics = sorted(found, key=lambda each: each[0] not in failed)
    if json is not None:
        dumped = [item.model_dump(mode="json") | ({"file": member} if member else {}) for member, item in diagnostics]
        write_json(json, {"diagnostics": dumped})
    if json != STDOUT:
        # A log may hold characters that the terminal's encoding lacks.
        encoding = sys.stdout.encoding or "utf-8"
        typer.echo("\n".join(_report(diagnostics)).encode(encoding, errors="replace").decode(encoding))


def _read(logfile: Path) -> bytes:
    try:
        return sys.stdin.buffer.read() if str(logfile) == "-" else logfile.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {logfile}: {error.strerror}") from error


def _report(diagnostics: Sequence[tuple[str | None, "Diagnostic"]]) -> Iterator[str]:
    if not diagnostics:
        yield "No faults found."
    for number, (member, diagnostic) in enumerate(diagnostics[:MAX_SHOWN], start=1):
        if number > 1:
            yield ""
        colour = "red" if diagnostic.severity == "error" else "yellow"
        title = typer.style(f"{number}. {diagnostic.severity}: {diagnostic.kind}", fg=colour, bold=True)
        place = f"line {diagnostic.line} of {member!r}" if member else f"line {diagnostic.line}"
        yield f"{title} (blame: {diagnostic.blame}, {place})"
        yield f"   {diagnostic.message}"
        for name in ("op", "node", "code", "constraint", "advice"):
            if (value := getattr(diagnostic, name)) is not None:
                yield f"   {name + ':':<12}{value}"
    if len(diagnostics) > MAX_SHOWN:
        yield f"\n{len(diagnostics) - MAX_SHOWN} more; --json has them all."
