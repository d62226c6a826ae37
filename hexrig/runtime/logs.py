"""Logs, as text or as one JSON object a line. A record's `extra`, such as a job and a cell, gives its fields."""

import json
import logging
from datetime import UTC, datetime

PACKAGES = ("hexrig", "hexrig_agent", "hexrig_cli", "hexrig_service", "hexrig_web", "hexrig_workers")
_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def log_to_stderr(form: str, level: str) -> None:
    """Sends logs to stderr as `text` or `json`. The level is for hexrig's own loggers; libraries only warn."""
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
    """Formats a record as one line of text, with its fields after it."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802 - the standard library's name
        """Writes the message with its line breaks escaped, then each field as NAME=VALUE."""
        fields = (f" {name}={json.dumps(value, default=str)}" for name, value in _fields(record).items())
        # Users' text must not start a line of its own.
        return "\\n".join(super().formatMessage(record).splitlines()) + "".join(fields)


class JsonLines(logging.Formatter):
    """Formats a record as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        """Writes the time, level, logger, message, fields and any traceback."""
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | _fields(record) | trace, default=str)
