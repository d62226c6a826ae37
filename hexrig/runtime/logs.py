"""Logs, as text or as one JSON object a line. A record's `extra`, such as a job and a cell, gives its fields."""

import json
import logging
from datetime import UTC, datetime

PACKAGES = ("hexrig", "hexrig_agent", "hexrig_cli", "hexrig_service", "hexrig_web", "hexrig_workers")
_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def log_to_stderr(form: str, level: str) -> None:
    """The level is hexrig's own. Libraries only warn."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonLines() if form == "json" else TextLines("%(asctime)s %(levelname)s %(name)s: %(message)s")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for package in PACKAGES:
        logging.getLogger(package).setLevel(level.upper())


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _NOT_FIELDS and value is not None}


class TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802 - the standard library's name
        fields = (f" {name}={json.dumps(value, default=str)}" for name, value in _fields(record).items())
        # Users' text must not start a line of its own.
        return "\\n".join(super().formatMessage(record).splitlines()) + "".join(fields)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | _fields(record) | trace, default=str)
