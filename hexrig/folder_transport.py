"""Celery's filesystem broker, with messages that appear whole.

Its own transport makes a message's file before it writes it, and a worker that reads one in between dies.
"""

import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps


class WholeMessageChannel(filesystem.Channel):  # type: ignore[misc]
    def _put(self, queue: str, payload: Any, **_: Any) -> None:
        partial = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.partial")
        partial.write_text(dumps(payload), encoding="utf-8")
        partial.replace(partial.with_suffix(f".{queue}.msg"))


class FolderTransport(filesystem.Transport):  # type: ignore[misc]
    Channel = WholeMessageChannel
