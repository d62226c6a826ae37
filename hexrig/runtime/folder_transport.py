"""Celery's filesystem broker, with messages that appear whole.

Its own transport makes a message's file before it writes it, and a worker that reads one in between dies.
"""

import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps

MAX_WAIT_S = 0.05


class WholeMessageChannel(filesystem.Channel):  # type: ignore[misc]
    """A channel that writes a message under another name, and renames it once it is whole."""

    def _put(self, queue: str, payload: Any, **_: Any) -> None:
        partial = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.partial")
        partial.write_text(dumps(payload), encoding="utf-8")
        partial.replace(partial.with_suffix(f".{queue}.msg"))


class FolderTransport(filesystem.Transport):  # type: ignore[misc]
    """Kombu's filesystem transport, with whole messages and short waits."""

    Channel = WholeMessageChannel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        """Waits for a message, for at most `MAX_WAIT_S`."""
        # Celery acknowledges only between these waits, of 2 s each, and takes no further message until it has.
        super().drain_events(connection, min(timeout or MAX_WAIT_S, MAX_WAIT_S))
