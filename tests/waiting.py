"""Waits for what another process does."""

import time
from collections.abc import Callable
from typing import TypeVar

# Only so that a hang ends; a first run also downloads SDKs.
PATIENCE_S = 1200

T = TypeVar("T")


def wait_for(probe: Callable[[], T], what: str, patience_s: float = PATIENCE_S) -> T:
    deadline, pause_s = time.monotonic() + patience_s, 0.01
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting: {what}"
        time.sleep(pause_s := min(1.3 * pause_s, 0.2))
    return found
