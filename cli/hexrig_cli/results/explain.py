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
    logfile: Annotated[Path, typer.Argument(help="A QNN, ExecuTorch, logcat, adb or CI log; - reads stdin.")],
    json: Annotated[
        Path | None, typer.Option("--json", help="Also write the diagnostics to this file; - for stdout.")
    ] = None,
) -> None:
    """Say what went wrong in a log, root cause first."""
    # Imported here so that `hexrig --help` does not wait for Pydantic.
    from hexrig.judging.diagnosis import decode_log, diagnose

    log = decode_log(_read(logfile))
    if not log.strip():
        typer.echo("The log is empty. Was stderr saved too?", err=True)
    diagnostics = diagnose(log)
    if json is not None:
        write_json(json, {"diagnostics": [item.model_dump(mode="json") for item in diagnostics]})
    if json != STDOUT:
        # A log may hold characters that the terminal's encoding lacks.
        encoding = sys.stdout.encoding or "utf-8"
        typer.echo("\n".join(_report(diagnostics)).encode(encoding, errors="replace").decode(encoding))


def _read(logfile: Path) -> bytes:
    try:
        return sys.stdin.buffer.read() if str(logfile) == "-" else logfile.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {logfile}: {error.strerror}") from error


def _report(diagnostics: Sequence["Diagnostic"]) -> Iterator[str]:
    if not diagnostics:
        yield "No faults found."
    for number, diagnostic in enumerate(diagnostics[:MAX_SHOWN], start=1):
        if number > 1:
            yield ""
        colour = "red" if diagnostic.severity == "error" else "yellow"
        title = typer.style(f"{number}. {diagnostic.severity}: {diagnostic.kind}", fg=colour, bold=True)
        yield f"{title} (blame: {diagnostic.blame}, line {diagnostic.line})"
        yield f"   {diagnostic.message}"
        for name in ("op", "node", "code", "constraint", "advice"):
            if (value := getattr(diagnostic, name)) is not None:
                yield f"   {name + ':':<12}{value}"
    if len(diagnostics) > MAX_SHOWN:
        yield f"\n{len(diagnostics) - MAX_SHOWN} more; --json has them all."
