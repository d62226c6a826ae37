from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def captured() -> Callable[[str], str]:
    """The log of a real run, by its name in `logs/`."""
    return lambda name: (Path(__file__).parent / "logs" / f"{name}.log").read_text(encoding="utf-8")
