import os

import pytest
from hypothesis import settings

from tests.adb_lab.fixtures import *  # noqa: F403
from tests.end_to_end.fixtures import *  # noqa: F403
from tests.service.fixtures import *  # noqa: F403

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# A developer's own service and home must never be touched. The cache is shared on purpose.
for name in [name for name in os.environ if name.startswith("HEXRIG_") and name != "HEXRIG_CACHE"]:
    del os.environ[name]


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HEXRIG_HOME", str(tmp_path / "home"))
